"""Programs that run alike here and on MXNet 1.9.1. Run there as a script, this writes tests/module/fixtures."""

import json
import warnings
import zlib
from pathlib import Path

import numpy as np

import mxnet as mx

FIXTURES = Path(__file__).parent.parent / "module" / "fixtures"
MOMENTUM = {"learning_rate": 0.3, "momentum": 0.9, "wd": 0.1}
# The number of contexts, and the kvstore. MXNet keys the states of each in another way.
SETUPS = {"single": (1, "local"), "summed": (2, "local"), "separate": (2, None)}


def values_for(name, shape):
    return mx.nd.array(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape))


def fill(name, array):
    array[:] = values_for(name, array.shape).abs() if name.endswith("var") else values_for(name, array.shape)


def classifier(normalized=False):
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="hidden", lr_mult=0.5)
    if normalized:
        hidden = mx.sym.BatchNorm(hidden, fix_gamma=False, name="norm")
    scores = mx.sym.FullyConnected(mx.sym.tanh(hidden), num_hidden=2, name="scores")
    return mx.sym.SoftmaxOutput(scores, name="softmax")


def examples(count=20, batch_size=10):
    data = values_for("data", (count, 4)).asnumpy()
    return mx.io.NDArrayIter(data, (data[:, 0] > data[:, 1]).astype("float32"), batch_size)


def flat(module):
    arrays = dict(module.get_params()[0], **module.get_params()[1])
    return np.concatenate([arrays[name].asnumpy().ravel() for name in sorted(arrays)]).tolist()


def contexts(count):
    return [mx.cpu(number) for number in range(count)]


def train(module, kvstore, begin_epoch, num_epoch, **options):
    schedule = {"begin_epoch": begin_epoch, "num_epoch": num_epoch}
    module.fit(examples(), kvstore=kvstore, optimizer_params=MOMENTUM, initializer=fill, **schedule, **options)
    return flat(module)


def train_with_checkpoint(setup, folder):
    """The parameters after three epochs. The second is saved."""
    count, kvstore = SETUPS[setup]
    module = mx.mod.Module(classifier(normalized=True), context=contexts(count), work_load_list=[3, 2][:count])
    saving = mx.callback.module_checkpoint(module, str(folder / setup), 2, save_optimizer_states=True)
    return train(module, kvstore, 0, 3, epoch_end_callback=saving)


def resume(setup, folder):
    count, kvstore = SETUPS[setup]
    options = {"context": contexts(count), "work_load_list": [3, 2][:count]}
    return train(mx.mod.Module.load(str(folder / setup), 2, load_optimizer_states=True, **options), kvstore, 2, 3)


def stack(*cells):
    stacked = mx.rnn.SequentialRNNCell()
    for cell in cells:
        stacked.add(cell)
    return stacked


def both_ways():
    return mx.rnn.BidirectionalCell(mx.rnn.LSTMCell(2, prefix="l_"), mx.rnn.GRUCell(1, prefix="r_"))


SEQUENCE, VIDEO = (2, 2, 3), (1, 2, 1, 3, 3)
CELLS = {
    "relu": (SEQUENCE, lambda: mx.rnn.RNNCell(2, "relu")),
    "lstm": (SEQUENCE, lambda: mx.rnn.LSTMCell(2)),
    "gru": (SEQUENCE, lambda: mx.rnn.GRUCell(2)),
    "residual": (SEQUENCE, lambda: mx.rnn.ResidualCell(both_ways())),
    "stack": (SEQUENCE, lambda: stack(both_ways(), mx.rnn.DropoutCell(0.5), mx.rnn.RNNCell(2))),
    "zoneout": (SEQUENCE, lambda: mx.rnn.ZoneoutCell(mx.rnn.GRUCell(2), 0.5, 0.5)),
    "fused": (SEQUENCE, lambda: mx.rnn.FusedRNNCell(2, 2, "gru", bidirectional=True)),
    "unfused": (SEQUENCE, lambda: mx.rnn.FusedRNNCell(1, 2, "lstm", bidirectional=True, dropout=0.2).unfuse()),
    "conv": (VIDEO, lambda: mx.rnn.ConvRNNCell((1, 1, 3, 3), 1, h2h_dilate=(2, 2))),
    "conv lstm": (VIDEO, lambda: mx.rnn.ConvLSTMCell((1, 1, 3, 3), 2, i2h_stride=(2, 2))),
    "conv gru": (VIDEO, lambda: mx.rnn.ConvGRUCell((1, 1, 3, 3), 1, activation="tanh")),
}


def unrolled(name):
    """The names of a cell's arguments in order, its outputs, and the sum of each of its gates' weights."""
    shape, make = CELLS[name]
    cell = make()
    graph, _ = cell.unroll(2, mx.sym.var("data"), merge_outputs=True)
    executor = graph.simple_bind(mx.cpu(), "null", data=shape)
    for argument, array in executor.arg_dict.items():
        fill(argument, array)
    gates = {} if name in ("stack", "unfused") else cell.unpack_weights(executor.arg_dict)  # MXNet fails on dropout
    return {
        "arguments": graph.list_arguments(),
        "outputs": executor.forward()[0].asnumpy().ravel().tolist(),
        "gates": {gate: float(array.asnumpy().sum()) for gate, array in gates.items()},
    }


def language_model(length):
    words = mx.sym.Embedding(mx.sym.var("data"), input_dim=5, output_dim=3)
    outputs, _ = mx.rnn.LSTMCell(4).unroll(length, words, merge_outputs=True)
    scores = mx.sym.FullyConnected(outputs.reshape((-1, 4)), num_hidden=5)
    following = mx.sym.var("softmax_label").reshape((-1,))
    return mx.sym.SoftmaxOutput(scores, following, name="softmax"), ["data"], ["softmax_label"]


def sentences(length):
    words = mx.nd.array(np.arange(2 * length).reshape(2, length) % 4)
    described = [mx.io.DataDesc("data", words.shape)], [mx.io.DataDesc("softmax_label", words.shape)]
    return mx.io.DataBatch([words], [words + 1], 0, None, length, *described)


def train_buckets():
    module = mx.mod.BucketingModule(language_model, 3)
    module.bind(sentences(3).provide_data, sentences(3).provide_label)
    module.init_params(fill)
    module.init_optimizer(optimizer_params=MOMENTUM)
    for length in (2, 3, 2):
        module.forward_backward(sentences(length))
        module.update()
    return module


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {setup: train_with_checkpoint(setup, FIXTURES) for setup in SETUPS}
    results["buckets"] = flat(train_buckets())
    results.update((name, unrolled(name)) for name in CELLS)
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in results.items())
    (FIXTURES / "mxnet_results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
