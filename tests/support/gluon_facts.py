"""Observations of layers, losses, cells, transforms, metrics and models that any MXNet can make.

The tests make them with Glueball and compare with `tests/gluon/fixtures/mxnet_facts.json`. To write that file again,
run this one with Apache MXNet 1.9.1.
"""

import hashlib
import json
import random
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.data.vision import transforms
from mxnet.gluon.model_zoo import vision

FIXTURE = Path(__file__).parents[1] / "gluon" / "fixtures" / "mxnet_facts.json"


def wave(*shape, phase=0):
    """Numbers between -1 and 1 without ties, the same everywhere."""
    return np.sin(np.arange(1, np.prod(shape) + 1) ** 1.3 * 1.7 + phase).reshape(shape).astype("float32")


def share(*shape, phase=0):
    return wave(*shape, phase=phase) * 0.45 + 0.5


def classes(count, *shape):
    return np.floor(share(*shape, phase=3) * count)


def signs(*shape):
    return np.sign(wave(*shape, phase=2))


def stack(*cells, kind=None):
    container = (kind or gluon.rnn.HybridSequentialRNNCell)()
    for cell in cells:
        container.add(cell)
    return container


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell, length, **options):
        super().__init__()
        self.cell, self.length, self.options = cell, length, options

    def hybrid_forward(self, F, x, valid_length=None):
        return self.cell.unroll(self.length, x, valid_length=valid_length, **self.options)


def build(expression):
    modules = (gluon.nn, gluon.loss, gluon.rnn, gluon.contrib.rnn, gluon.contrib.cnn, transforms, mx.metric)
    names = {name: value for module in modules for name, value in vars(module).items()}
    return eval(expression, {**names, **globals()})


SEQUENCE, IMAGE, VOLUME = "wave(2, 4, 9)", "wave(2, 4, 7, 6)", "wave(1, 2, 5, 4, 6)"
PAIR, STEPS, PHOTO = "wave(4, 5) * 3, wave(20, phase=1)", "wave(3, 4, 5)", "classes(256, 9, 12, 3).astype('uint8')"
LENGTHS = f"{STEPS}, np.float32([2, 4, 1])"

# Each block, with the arguments of one call.
BLOCKS = {
    "Dense(3)": IMAGE,
    "Dense(3, 'tanh', use_bias=False, flatten=False)": IMAGE,
    "Dropout(0)": IMAGE,
    "Embedding(5, 3)": "classes(5, 2, 4)",
    "Flatten()": IMAGE,
    "HybridLambda('tanh')": IMAGE,
    "BatchNorm()": IMAGE,
    "BatchNorm(axis=2, epsilon=0.1, momentum=0.5, scale=False, center=False)": IMAGE,
    "BatchNorm(use_global_stats=True)": SEQUENCE,
    "BatchNormReLU()": IMAGE,
    "InstanceNorm(epsilon=0.1)": IMAGE,
    "InstanceNorm(axis=-1, scale=True)": IMAGE,
    "LayerNorm(axis=1, epsilon=0.1)": IMAGE,
    "GroupNorm(2, epsilon=0.1)": IMAGE,
    "Activation('softrelu')": IMAGE,
    "LeakyReLU(0.1)": IMAGE,
    "PReLU(in_channels=4)": IMAGE,
    "ELU(0.5)": IMAGE,
    "GELU()": IMAGE,
    "Swish(2)": IMAGE,
    "Conv1D(3, 2, 2, 1, 3)": SEQUENCE,
    "Conv2D(6, (3, 2), (1, 2), (1, 0), groups=2, activation='relu')": IMAGE,
    "Conv3D(2, 2, use_bias=False)": VOLUME,
    "Conv1DTranspose(3, 3, 2, 1, 1)": SEQUENCE,
    "Conv2DTranspose(6, (3, 2), 2, (1, 0), (0, 1), 2, groups=2, in_channels=4)": IMAGE,
    "Conv3DTranspose(2, 2, use_bias=False)": VOLUME,
    "MaxPool1D(2, ceil_mode=True)": SEQUENCE,
    "MaxPool2D(3, 2, 1)": IMAGE,
    "MaxPool3D()": VOLUME,
    "AvgPool1D(3, 2, 1)": SEQUENCE,
    "AvgPool2D(3, (1, 2), 1, count_include_pad=False)": IMAGE,
    "AvgPool3D(2, 1)": VOLUME,
    "GlobalMaxPool1D()": SEQUENCE,
    "GlobalMaxPool2D('NHWC')": IMAGE,
    "GlobalMaxPool3D()": VOLUME,
    "GlobalAvgPool1D()": SEQUENCE,
    "GlobalAvgPool2D()": IMAGE,
    "GlobalAvgPool3D()": VOLUME,
    "ReflectionPad2D(2)": IMAGE,
    "L2Loss()": PAIR,
    "L2Loss(3, batch_axis=1)": f"{PAIR}, share(4, 1)",
    "L1Loss(0.5)": f"{PAIR}, share(1, 5)",
    "HuberLoss(1.5)": PAIR,
    "SigmoidBCELoss()": "wave(4, 5) * 9, share(4, 5)",
    "SigmoidBCELoss(weight=2)": "wave(4, 5), share(4, 5, phase=1), share(4, 1), share(1, 5) * 3",
    "SigmoidBCELoss(True)": "share(4, 5), share(4, 5, phase=1), share(4, 1), share(1, 5) * 3",
    "LogisticLoss()": "wave(4, 5) * 5, signs(4, 5)",
    "LogisticLoss(label_format='binary')": "wave(4, 5), classes(2, 4, 5)",
    "SoftmaxCELoss()": "wave(4, 5), classes(5, 4), share(4, 1)",
    "SoftmaxCELoss(axis=1)": "wave(2, 3, 4), classes(3, 2, 4)",
    "SoftmaxCELoss(sparse_label=False, from_logits=True)": "-share(4, 5), share(4, 5, phase=1)",
    "KLDivLoss()": "-share(4, 5), share(4, 5, phase=1)",
    "KLDivLoss(False, 0)": "wave(4, 5), share(4, 5, phase=1)",
    "CTCLoss()": "wave(2, 6, 4), np.float32([[1, 0, -1], [2, 2, 1]])",
    "CTCLoss('TNC', 'TN', 2)": "wave(6, 2, 4), classes(3, 3, 2), np.float32([6, 5]), np.float32([2, 3])",
    "HingeLoss(2)": "wave(4, 5) * 3, signs(4, 5)",
    "SquaredHingeLoss()": "wave(4, 5) * 3, signs(4, 5)",
    "TripletLoss(0.5, 2)": "wave(4, 5), wave(4, 5, phase=1), wave(4, 5, phase=-1)",
    "PoissonNLLLoss()": "wave(4, 5), classes(4, 4, 5)",
    "PoissonNLLLoss(2, False)": "share(4, 5), classes(4, 4, 5) + 1",
    "CosineEmbeddingLoss(margin=0.1)": "wave(6, 5), share(6, 5, phase=1), signs(6)",
    "SDMLLoss(0.2)": "wave(4, 3), wave(4, 3, phase=1)",
    "Unrolled(RNNCell(3, 'relu'), 4)": STEPS,
    "Unrolled(LSTMCell(3, activation='softsign'), 3, layout='TNC', merge_outputs=True)": STEPS,
    "Unrolled(GRUCell(3), 4)": LENGTHS,
    "Unrolled(BidirectionalCell(LSTMCell(3), GRUCell(2)), 4)": STEPS,
    "Unrolled(BidirectionalCell(LSTMCell(3), GRUCell(2)), 4, merge_outputs=False)": LENGTHS,
    "Unrolled(stack(ResidualCell(GRUCell(5)), DropoutCell(0), ZoneoutCell(LSTMCell(2))), 4)": STEPS,
    "Unrolled(stack(ResidualCell(RNNCell(5)), LSTMCell(2)), 4, merge_outputs=True)": LENGTHS,
    "Unrolled(LSTMPCell(4, 2), 4)": LENGTHS,
    "Unrolled(VariationalDropoutCell(GRUCell(2)), 4)": LENGTHS,
    "Unrolled(Conv1DRNNCell((2, 6), 2, 3, 3, activation='relu'), 2)": "wave(1, 2, 2, 6)",
    "Unrolled(Conv2DLSTMCell((2, 4, 5), 2, 2, (3, 1), (1, 0), 2, 2), 2)": "wave(1, 2, 2, 4, 5)",
    "Unrolled(Conv3DGRUCell((1, 2, 3, 2), 2, 1, (1, 3, 1), activation='softsign'), 2)": "wave(1, 2, 1, 2, 3, 2)",
    "DeformableConvolution(2, (2, 3), 2, 1, num_deformable_group=2, activation='relu')": "wave(1, 2, 5, 4)",
    "RNN(3, 2, 'tanh')": STEPS,
    "GRU(3, layout='NTC', bidirectional=True)": f"{STEPS}, wave(2, 3, 3)",
    "LSTM(3, 2, bidirectional=True)": f"{STEPS}, [wave(4, 4, 3), wave(4, 4, 3, phase=1)]",
}

TRANSFORMS = {
    "Compose([ToTensor(), Normalize((0.1, 0.2, 0.3), (1, 2, 3)), Cast('float64')])": PHOTO,
    "Resize((5, 7))": PHOTO,
    "Resize(6, keep_ratio=True, interpolation=0)": PHOTO,
    "CropResize(1, 2, 5, 4)": PHOTO,
    "CropResize(1, 2, 5, 4, (3, 6), 0)": PHOTO,
    "CenterCrop((5, 4))": PHOTO,
    "CenterCrop((20, 11), 0)": PHOTO,
    "RandomResizedCrop(4, interpolation=0)": PHOTO,
    "Rotate(30)": "wave(3, 7, 10)",
    "Rotate(-70, zoom_in=True)": "wave(2, 3, 7, 10)",
    "Rotate(110, zoom_out=True)": "wave(3, 7, 10)",
}

SCORES, NUMBERS = "classes({0}, 12), share(12, {0}, phase=phase)", "wave(6, 2), wave(6, 2, phase=phase)"
METRICS = {
    "Accuracy()": SCORES.format(3),
    "TopKAccuracy(2)": SCORES.format(5),
    "F1()": SCORES.format(2),
    "F1(average='micro')": SCORES.format(2),
    "MCC()": SCORES.format(2),
    "MCC(average='micro')": SCORES.format(2),
    "PCC()": SCORES.format(4),
    "CrossEntropy()": SCORES.format(3),
    "NegativeLogLikelihood(0.1)": SCORES.format(3),
    "Perplexity(1)": SCORES.format(3),
    "MAE()": NUMBERS,
    "MSE()": NUMBERS,
    "RMSE()": NUMBERS,
    "PearsonCorrelation()": NUMBERS,
    "create('loss')": NUMBERS,
    "create(['mse', lambda label, pred: (label.sum() + pred.max(), 3)])": NUMBERS,
}

MODELS = [
    *(f"resnet{depth}_v{version}" for depth in (18, 34, 50, 101, 152) for version in (1, 2)),
    *(f"mobilenet{kind}{width}" for kind in ("", "v2_") for width in (0.25, 0.5, 0.75, 1.0)),
    *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
    *("alexnet", "inceptionv3", "squeezenet1.0", "squeezenet1.1"),
]


def leaves(nested):
    return [leaf for part in nested for leaf in leaves(part)] if isinstance(nested, (list, tuple)) else [nested]


def arguments(expression, make, **names):
    def convert(value):
        return [convert(part) for part in value] if isinstance(value, list) else make(value, dtype=value.dtype)

    return convert(eval(f"[{expression}]", {**globals(), **names}))


def fingerprint(array):
    """An array's shape and two weighted means, which any changed or moved element would alter."""
    values = array.asnumpy().astype("float64").ravel()
    weights = np.cos(np.arange(values.size) ** 1.5 * np.array([[0.3], [1.1]]))
    return [*(array.shape or [1]), *(float(f"{mean:.6g}") for mean in weights @ values / np.sqrt(values.size))]


@mx.init.register
class Waves(mx.init.Initializer):
    def _init_weight(self, name, arr):
        values = share(*arr.shape) if name.endswith("var") else wave(*arr.shape, phase=len(name)) / 2
        arr[:] = values


def observe_block(expression, hybridize=False, make=mx.nd.array):
    """Names, outputs and gradients of one training call."""
    with mx.name.NameManager():
        block = build(expression)
    parameters = block.collect_params()
    parameters.setattr("init", Waves())
    block.initialize()
    block.hybridize(hybridize)
    inputs = arguments(BLOCKS[expression], make)
    differentiated = [] if isinstance(block, gluon.nn.Embedding) else inputs[:1]
    for array in differentiated:
        array.attach_grad()
    with mx.autograd.record():
        # Copies, since MXNet drops a gradient when one array is differentiated twice, as a cell's last output is.
        outputs = [output * 1 for output in leaves(block(*inputs))]
    assert {type(output) for output in outputs} == {type(inputs[0])}
    mx.autograd.backward(outputs, [make(share(output.size).reshape(output.shape)) for output in outputs])
    kept = [one.grad() for one in parameters.values() if one.grad_req != "null"]
    kept += [one.data() for name, one in parameters.items() if "running" in name]
    names = [block.name, *parameters, *block._collect_params_with_prefix()]
    return {
        "names": names,
        "arrays": [fingerprint(array) for array in (*outputs, *(x.grad for x in differentiated), *kept)],
    }


def observe_transform(expression, make=mx.nd.array):
    random.seed(1)
    result = build(expression)(*arguments(TRANSFORMS[expression], make))
    return {"names": [np.dtype(result.dtype).name], "arrays": [fingerprint(result)]}


def observe_metric(expression):
    metric = build(expression)
    for phase in (1, 2, 3):
        if phase == 2:
            metric.reset_local()
        metric.update(*([array] for array in arguments(METRICS[expression], mx.nd.array, phase=phase)))
    found = metric.get_name_value() + metric.get_global_name_value()
    return {"names": [name for name, _ in found], "arrays": [[float(value) for _, value in found]]}


def observe_model(name):
    """Digests of the parameters' two kinds of names with their shapes, and of the whole graph."""
    with mx.name.NameManager():
        model = vision.get_model(name)
    graph = model(mx.sym.var("data"))
    side = 299 if name == "inceptionv3" else 224
    inputs, outputs, auxiliary = graph.infer_shape(data=(1, 3, side, side))
    shapes = dict(zip(graph.list_arguments() + graph.list_auxiliary_states(), inputs + auxiliary))
    parameters = [
        (path, one.name, shapes[one.name], one.grad_req) for path, one in model._collect_params_with_prefix().items()
    ]
    nodes = [
        (node["op"], node["name"], node.get("attrs", {}), [entry[:2] for entry in node["inputs"]])
        for node in json.loads(graph.tojson())["nodes"]
        if node["op"] != "null"
    ]
    digests = (hashlib.sha1(json.dumps(part, sort_keys=True).encode()).hexdigest()[:12] for part in (parameters, nodes))
    size = sum(int(np.prod(shape)) for _, _, shape, _ in parameters)
    return {"output": list(outputs[0]), "size": size, **dict(zip(("parameters", "graph"), digests))}


def assert_as_recorded(key, observed):
    recorded = json.loads(FIXTURE.read_text())[key]
    assert observed["names"] == recorded["names"]
    assert [len(array) for array in observed["arrays"]] == [len(array) for array in recorded["arrays"]]
    np.testing.assert_allclose(leaves(observed["arrays"]), leaves(recorded["arrays"]), rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    kinds = (
        (BLOCKS, observe_block),
        (TRANSFORMS, observe_transform),
        (METRICS, observe_metric),
        (MODELS, observe_model),
    )
    lines = [f"{json.dumps(key)}: {json.dumps(observe(key))}" for keys, observe in kinds for key in keys]
    FIXTURE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
