"""What a Gluon 2 program sees. Run by MXNet 2.0 it makes the fixtures; run here, it must find the same.

    reference 2.0 tests/support/gluon2_facts.py tests/gluon/fixtures/gluon2
    MXNET_API=2 python tests/support/gluon2_facts.py OUTPUT_FOLDER tests/gluon/fixtures/gluon2

The second folder, by default the first, has the files to load.
"""

import json
import os
import re
import sys
import tempfile
import warnings

import numpy as onp

import mxnet as mx
from mxnet import gluon, np, npx
from mxnet.gluon import metric, nn, rnn

OUTPUT, INPUT = sys.argv[1], sys.argv[-1]

OPTIMIZERS = [
    *(
        (name, {})
        for name in [
            "adabelief",
            "adadelta",
            "adagrad",
            "adam",
            "adamax",
            "adamw",
            "ftml",
            "ftrl",
            "lamb",
            "lans",
            "nadam",
            "nag",
        ]
    ),
    *((name, {"momentum": 0.5}) for name in ("dcasgd", "lars", "sgd", "signum")),
    ("rmsprop", {"rho": 0.5}),
    ("rmsprop", {"centered": True, "momentum": 0.5}),
]
RESUMED = [("adam", "float32"), ("adamw", "float16"), ("lars", "float32"), ("rmsprop", "float32"), ("nag", "float16")]


def values(*shape, seed=0):
    return np.array(onp.random.RandomState(seed).uniform(-1, 1, shape))


def plain(value):
    if isinstance(value, (list, tuple)):
        return [plain(part) for part in value]
    return value.asnumpy().astype(float).round(7).tolist() if hasattr(value, "asnumpy") else onp.asarray(value).tolist()


def filled(block, *inputs):
    block.initialize()
    block(*inputs)
    for seed, (_, parameter) in enumerate(sorted(block.collect_params().items())):
        parameter.set_data(np.abs(values(*parameter.shape, seed=seed)) / 2)
    return block


def trainer_for(name, options, dtype="float32"):
    weight = gluon.Parameter("weight", shape=(4,), dtype=dtype)
    weight.initialize()
    weight.set_data(values(4).astype(dtype))
    return weight, gluon.Trainer([weight], name, {"wd": 0.3, "clip_gradient": 0.4, **options})


def train(weight, trainer, steps):
    for seed in range(steps):
        with mx.autograd.record():
            loss = (weight.data() * values(4, seed=seed + 1).astype(weight.dtype)).sum()
        loss.backward()
        trainer.step(0.5)
    return weight.data()


def optimizers():
    return {f"{name} {options}": train(*trainer_for(name, options), 3) for name, options in OPTIMIZERS}


def saved_states():
    found = {}
    for name, dtype in RESUMED:
        weight, trainer = trainer_for(name, {"multi_precision": dtype == "float16", "learning_rate": 0.1}, dtype)
        train(weight, trainer, 2)
        trainer.save_states(os.path.join(OUTPUT, f"{name}.states"))
        weight, trainer = trainer_for("sgd", {}, dtype)
        trainer.load_states(os.path.join(INPUT, f"{name}.states"))
        found[name] = train(weight, trainer, 2)
    return found


def own_optimizer():
    class Halving(mx.optimizer.Optimizer):
        def step(self, indices, weights, grads, states):
            for index, weight, grad in zip(indices, weights, grads):
                self._update_count(index)
                weight[:] = weight / 2 - self._get_lr(index) * grad

    class Unfused(mx.optimizer.SGD):
        def fused_step(self, *lists):
            super().step(*lists)

    found = {}
    for optimizer in (Halving(learning_rate=0.5), Unfused(momentum=0.5, wd=0.1)):
        weight, _ = trainer_for("sgd", {})
        found[type(optimizer).__name__] = train(weight, gluon.Trainer([weight], optimizer), 2)
    return found


def metrics():
    def score(name, label, pred, **options):
        measure = metric.create(name, **options)
        for part in (slice(0, 2), slice(2, None)):
            measure.update(label[part], pred[part])
        return measure.get()[1]

    scores, classes, marks = np.abs(values(7, 3)), np.array([0, 2, 1, 1, 0, 2, 2]), values(7, 3, seed=1) > 0
    return {
        **{name: score(name, values(7, 3, seed=1), scores) for name in ("mae", "mse", "rmse", "pearsonr")},
        **{name: score(name, classes > 0, scores[:, :2]) for name in ("f1", "mcc")},
        "ce": score("ce", classes, scores, from_logits=True, ignore_label=1),
        "perplexity": score("perplexity", classes, scores),
        "multiclass": score("fbeta", classes, scores, class_type="multiclass", beta=2, average="macro"),
        "multilabel": score("fbeta", marks, scores, class_type="multilabel", beta=0.5, threshold=0.6),
        "each class": score("f1", classes, scores, class_type="multiclass", average=None),
    }


def network():
    net = nn.HybridSequential()
    net.add(nn.GroupNorm(2), rnn.LSTM(3, 2, bidirectional=True), nn.HybridLambda(lambda x: x[:, 0]), nn.SiLU())
    net.add(nn.Dense(2), nn.Identity())
    return net


def blocks():
    x, again = values(2, 4, 3), network()
    net = filled(network(), x)
    found = {"paths": list(net.collect_params()), "plain": net(x), "name": net[4].weight.name}
    found["shapes"] = [list(one.shape) for one in net.collect_params().values()]
    net.hybridize()
    net.save_parameters(os.path.join(OUTPUT, "network.params"))
    again.load_parameters(os.path.join(INPUT, "network.params"))
    return found | {"hybridized": net(x), "loaded": again(x)}


class Backwards(gluon.Block):
    """A container as Gluon 2's programs write them."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = layers
        for layer in layers:
            self.register_child(layer)

    def forward(self, x):
        for reference in reversed(self._children.values()):
            x = reference()(x)
        return x


def graphs():
    net, x, seen = nn.HybridSequential(), values(3, 4), []
    net.add(nn.Dense(2, "relu"), nn.BatchNorm(), nn.Dense(2))
    filled(net, x).hybridize()
    net.register_op_hook(lambda name, operator, array: seen.append(re.sub(r"\d+", "N", name)))
    net(x)
    graph, arrays = net.export(None)
    twin = nn.HybridSequential()
    twin.add(nn.Dense(2, "relu"), nn.BatchNorm(), nn.Dense(2))
    with tempfile.TemporaryDirectory() as folder:
        twin.load_parameters(net.export(os.path.join(folder, "net"))[1])
    weight, trainer = trainer_for("sgd", {})
    return {
        "hook's name": seen,
        "node's name": graph.name.rstrip("0123456789"),
        "exported paths": sorted(arrays),
        "loaded export": twin(x),
        "own container": filled(Backwards(nn.Dense(2), nn.Dense(5)), x)(x),
        "weak trainer": weight._trainer() is trainer,
    }


def fault(call):
    try:
        call()
    except (AssertionError, TypeError) as error:
        return "AssertionError" if isinstance(error, AssertionError) else "TypeError"


def faults():
    x = values(3, 4)
    return {
        "channel error's name": fault(lambda: filled(nn.LayerNorm(in_channels=5), x)),
        "symbol error's name": fault(lambda: gluon.loss.L1Loss()(x, mx.sym.var("x"))),
    }


def functions():
    x, mask, places = values(3, 4), values(3, 4, seed=1) > 0.3, np.array([[0, 2, 0]], dtype="int32")
    return {
        "masked": [npx.masked_softmax(x, mask, temperature=2.0), np.exp(npx.masked_log_softmax(x, mask, axis=0))],
        "index_add": npx.index_add(x, places, values(4)),
        "index_update": npx.index_update(x, places[:, :2], values(2, 1)),
        "poisson": gluon.loss.PoissonNLLLoss()(x, np.abs(x)),
        "divergence": gluon.loss.KLDivLoss(from_logits=False)(x, np.abs(x)),
        "sdml": gluon.loss.SDMLLoss()(x, x * x),
        "activations": [nn.Activation(name)(x * 4) for name in ("log_sigmoid", "mish")],
        "cosine": gluon.loss.CosineEmbeddingLoss()(x, x * x, np.array([1, -1, 1])),
        "padded": gluon.data.batchify.Pad(-1, round_to=2)([[1, 2, 3], [4]]),
        "defaults": [mx.__version__[:3], mx.is_np_array(), mx.is_np_shape(), str(np.array(onp.arange(2)).dtype)],
    }


def arguments():
    x, maps, kernel, pair = values(3, 4), values(1, 2, 4, 4), values(2, 2, 1, 1), values(2)
    return {
        "sum": np.sum(x, 0, None, None, True),
        "max": np.max(x, 1, np.zeros((3, 1)), True),
        "clipped norm's name": type(gluon.utils.clip_global_norm([x.copy()], 1, False)).__name__,
        "bound shapes": mx.sym.var("a")._simple_bind(mx.cpu(), a=(2,)).arg_dict["a"].shape,
        "activation": npx.activation(x),
        "batch_dot": npx.batch_dot(a=maps[0, :, :1], b=maps[0]),
        "batch_norm": npx.batch_norm(x=x[:, :2], gamma=-pair, beta=pair, running_mean=pair, running_var=pair + 2),
        "deconvolution": npx.deconvolution(maps[:, :, :1], kernel, pair, (1, 1), num_filter=2),
        "fully_connected": npx.fully_connected(x=x, weight=x, num_hidden=3),
        "group_norm": npx.group_norm(maps[:, :, :1] / 50, pair, pair),
        "log_softmax": npx.log_softmax(x, 0, None, 2.0),
        "one_hot": npx.one_hot(data=np.array([1, 0]), depth=2),
        "pick": npx.pick(x, np.array([5, 1, 7]), 1, "wrap", True),
        "pooling": npx.pooling(maps, (2, 2), (3, 3), (1, 1), "avg"),
        "rnn": npx.rnn(maps[0], values(7), np.zeros((1, 4, 1)), None, None, "rnn_tanh", 1, 1),
        "softmax": npx.softmax(x, np.array([1, 2, 3], dtype="int32"), 1, None, True),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    topics = optimizers, saved_states, own_optimizer, metrics, blocks, functions, arguments, graphs, faults
    facts = {f"{topic.__name__}: {key}": plain(value) for topic in topics for key, value in topic().items()}
    with open(os.path.join(OUTPUT, "facts.json"), "w") as file:
        file.write("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(facts[key])}" for key in facts) + "\n}\n")
