"""What `scaling.py` measures. A story takes a size, and yields the name of each stage as that ends.

A stage named "" only prepares the next. Files go to the current folder.
"""

import copy
import pickle

import numpy as np

import glueball
import mxnet as mx
from mxnet import autograd, gluon
from mxnet.contrib.quantization import quantize_model
from mxnet.gluon import nn

STORIES = {}
UNITS, BATCH = 16, 8


def story(usual_size):
    def register(function):
        STORIES[function.__name__] = function, usual_size
        return function

    return register


@glueball.register_partitioner("all_but_dense_layers")
class AllButDenseLayers:
    def supports(self, node):
        return node.op != "FullyConnected"


def symbol_stages(symbol):
    shape = (BATCH, UNITS)
    symbol.list_arguments(), symbol.get_internals().list_outputs(), symbol.attr_dict()
    symbol.infer_shape(data=shape), symbol.infer_type(data="float32")
    yield "list and infer"
    mx.sym.load_json(symbol.tojson()), copy.deepcopy(symbol), pickle.loads(pickle.dumps(symbol))
    yield "JSON, copy and pickle"
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", shape)])
    module.init_params()
    module.init_optimizer()
    yield "bind a Module"
    module.forward(mx.io.DataBatch([mx.nd.ones(shape)]), is_train=True)
    module.backward([mx.nd.ones_like(output) for output in module.get_outputs()])
    module.update()
    yield "its first step"
    parameters = module.get_params()[0]
    symbol.optimize_for("all_but_dense_layers", parameters)
    yield "partition"
    samples = mx.io.NDArrayIter(np.random.rand(*shape), batch_size=BATCH)
    quantize_model(symbol, parameters, {}, label_names=None, calib_mode="naive", calib_data=samples)
    yield "calibrate and quantize"
    mx.onnx.export_model(symbol, parameters, [shape], np.float32, "model.onnx")
    yield "export to ONNX"
    mx.onnx.import_model("model.onnx")
    yield "import from ONNX"


@story(50)
def symbol_depth(layers):
    """depth of a Symbol ({} residual layers)"""
    x = mx.sym.var("data")
    for _ in range(layers):
        x = x + mx.sym.tanh(mx.sym.FullyConnected(x, num_hidden=UNITS))
    yield "compose"
    yield from symbol_stages(x)


@story(50)
def symbol_width(branches):
    """width of a Symbol ({} branches, each an output, and also joined)"""
    x = mx.sym.var("data")
    ends = [mx.sym.tanh(mx.sym.FullyConnected(x, num_hidden=UNITS)) for _ in range(branches)]
    symbol = mx.sym.Group([mx.sym.concat(*ends), mx.sym.add_n(*ends), *ends])
    yield "compose"
    yield from symbol_stages(symbol)


def train_once(net, trainer, x):
    with autograd.record():
        outputs = net(x)
    autograd.backward(outputs)
    trainer.step(len(x))


def block_stages(net):
    x = mx.nd.ones((BATCH, UNITS))
    net.initialize()
    net(x)
    yield "build and initialize"
    net.hybridize()
    with autograd.record():
        outputs = net(x)
    autograd.backward(outputs)
    yield "hybridize, and first backward"
    trainer = gluon.Trainer(net.collect_params(), "adam")
    trainer.step(BATCH)
    yield "first Trainer step"
    for _ in range(20):
        train_once(net, trainer, x)
    yield "20 more steps"
    net.save_parameters("net.params"), net.load_parameters("net.params")
    trainer.save_states("net.states"), trainer.load_states("net.states")
    yield "save and load"
    graph, parameters = net.export("net")
    gluon.SymbolBlock.imports(graph, ["data"], parameters)(x)
    yield "export, import and predict"


@story(30)
def block_depth(layers):
    """depth of a Gluon 1 block ({} layers with BatchNorm)"""
    net = nn.HybridSequential()
    for _ in range(layers):
        net.add(nn.Dense(UNITS, activation="tanh"), nn.BatchNorm())
    yield from block_stages(net)


class Heads(gluon.HybridBlock):
    def __init__(self, count):
        super().__init__()
        self.heads = nn.HybridSequential()
        self.heads.add(*[nn.Dense(UNITS, activation="tanh") for _ in range(count)])

    def forward(self, x):
        return [head(x) for head in self.heads]


@story(50)
def block_width(heads):
    """parameters and outputs of a Gluon 2 block ({} heads)"""
    yield from block_stages(Heads(heads))


class Unrolled(gluon.HybridBlock):
    def __init__(self, steps):
        super().__init__()
        self.steps, self.cell = steps, gluon.rnn.LSTMCell(UNITS)

    def hybrid_forward(self, F, x):
        states = [F.zeros_like(F.slice_axis(x, 1, 0, 1)).reshape((0, -1))] * 2
        return self.cell.unroll(self.steps, x, states, merge_outputs=True)[0]


@story(20)
def unrolled(steps):
    """steps of an unrolled LSTM ({})"""
    net, x = Unrolled(steps), mx.nd.ones((BATCH, steps, UNITS))
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    train_once(net, trainer, x)
    yield "imperative step"
    net.hybridize()
    train_once(net, trainer, x)
    yield "first hybridized step"
    for _ in range(20):
        train_once(net, trainer, x)
    yield "20 more steps"


class Chain(gluon.HybridBlock):
    def __init__(self, links):
        super().__init__()
        self.links = links

    def hybrid_forward(self, F, x):
        y = x
        for _ in range(self.links):
            y = F.tanh(y * 0.5 + x)
        return y


@story(200)
def fusible(links):
    """length of an element-wise chain ({} links)"""
    net, x = Chain(links), mx.nd.ones((BATCH, UNITS))
    x.attach_grad()
    net.hybridize()
    with autograd.record():
        y = net(x)
    y.backward()
    yield "hybridize, and first backward"


@story(1000)
def tape(links):
    """length of the tape ({} links)"""
    x = mx.nd.ones((BATCH, UNITS))
    x.attach_grad()
    with autograd.record():
        y = Chain(links)(x)
    yield "record"
    y.backward(retain_graph=True)
    yield "backward"
    with autograd.record():
        [slope] = autograd.grad(y, [x], create_graph=True)
    slope.backward()
    yield "second derivative"


@story(16)
def batch(size):
    """batch ({} images or sequences)"""
    images = nn.HybridSequential()
    for _ in range(3):
        images.add(nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
    images.add(nn.Dense(10))
    words = nn.HybridSequential()
    words.add(nn.Embedding(1000, 64), gluon.rnn.LSTM(64, layout="NTC"), nn.Dense(1000, flatten=False))
    inputs = mx.nd.random.uniform(shape=(size, 3, 32, 32)), mx.nd.random.randint(0, 1000, (size, 30))
    for name, net, x in zip(("a convolutional network", "an LSTM"), (images, words), inputs):
        net.initialize()
        net.hybridize()
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        train_once(net, trainer, x)
        yield ""
        for _ in range(5):
            train_once(net, trainer, x)
        yield f"5 steps of {name}"


def exhaust(batches):
    for _ in batches:
        pass


@story(2000)
def records(count):
    """records ({})"""
    image = mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), np.zeros((16, 16, 3), np.uint8)))[1]
    with mx.recordio.MXIndexedRecordIO("set.idx", "set.rec", "w") as writer:
        for key in range(count):
            writer.write_idx(key, mx.recordio.pack((0, key % 10, key, 0), image))
    yield "write with an index"
    exhaust(iter(mx.recordio.MXRecordIO("set.rec", "r").read, None))
    exhaust(gluon.data.RecordFileDataset("set.rec"))
    yield "read in order and by index"
    settings = {"path_imgrec": "set.rec", "path_imgidx": "set.idx", "data_shape": (3, 16, 16), "shuffle": True}
    exhaust(mx.io.ImageRecordIter(batch_size=32, **settings))
    yield "ImageRecordIter"
    exhaust(mx.image.ImageIter(32, **settings))
    yield "ImageIter"


@story(20_000)
def tables(rows):
    """rows ({})"""
    data, labels = np.random.rand(rows, 8).astype("float32"), np.arange(rows, dtype="float32") % 2
    with open("rows.csv", "w") as dense, open("rows.libsvm", "w") as sparse:
        dense.writelines(f"{row},1,2,3,4,5,6,7\n" for row in range(rows))
        sparse.writelines(f"1 {row % 50}:0.5 {50 + row % 7}:2\n" for row in range(rows))
    yield ""
    exhaust(mx.io.NDArrayIter(data, labels, 32, shuffle=True))
    yield "NDArrayIter"
    exhaust(mx.io.NDArrayIter(mx.nd.array(data).tostype("csr"), labels, 32, True, "discard"))
    yield "NDArrayIter, sparse"
    exhaust(mx.io.CSVIter(data_csv="rows.csv", data_shape=(8,), batch_size=32))
    yield "CSVIter"
    exhaust(mx.io.LibSVMIter(data_libsvm="rows.libsvm", data_shape=(64,), batch_size=32))
    yield "LibSVMIter"
    dataset = gluon.data.ArrayDataset(data, labels).filter(lambda sample: True).transform_first(abs)
    exhaust(gluon.data.DataLoader(dataset, 32, shuffle=True))
    yield "DataLoader"
    exhaust(gluon.data.DataLoader(dataset, 128, shuffle=True, num_workers=2))
    yield "DataLoader with workers (the parent's share)"
    metric = mx.metric.create(["acc", "f1", "pcc"])
    for one in mx.io.NDArrayIter(data[:, :2], labels, 128):
        metric.update(one.label, one.data)
        metric.get()
    yield "metrics"
