import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn


class Gate(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.weight = gluon.Parameter(shape=(1, 3))
        self.offset = mx.nd.array([[1, 2, 3]])

    def forward(self, x):
        return x * self.weight.data() * (7 if autograd.is_training() else 1) + self.offset


def network(*extra):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(3), nn.BatchNorm(), *extra)
    net.initialize(mx.init.Normal(1))
    net.hybridize()
    return net


@pytest.fixture
def x():
    return mx.nd.array(np.random.randn(4, 5))


def reimported(net, folder, inputs="data"):
    graph, arrays = net.export(folder / "m", epoch=7)
    assert (graph, arrays) == (f"{folder}/m-symbol.json", f"{folder}/m-0007.params")
    return gluon.SymbolBlock.imports(graph, inputs, arrays)


@pytest.mark.parametrize("gates", [0, 2])
def test_an_export_predicts_the_same_also_right_after_training(tmp_path, x, gates):
    net = network(*[Gate() for _ in range(gates)])
    with autograd.record():
        y = net(x)
    y.backward()
    again = reimported(net, tmp_path)
    assert_allclose(again(x).asnumpy(), net(x).asnumpy(), rtol=1e-5)
    assert_allclose(reimported(again, tmp_path)(x).asnumpy(), net(x).asnumpy(), rtol=1e-5)
    stored = mx.nd.load(str(tmp_path / "m-0007.params"))
    assert len(stored) == 6 + 2 * gates
    assert [name for name in stored if name.startswith("aux:")] == [
        "aux:net_batchnorm0_running_mean",
        "aux:net_batchnorm0_running_var",
    ]


def test_an_export_loads_back_into_the_block(tmp_path, x):
    net, other = network(), network()
    net(x)
    other.load_parameters(net.export(tmp_path / "m")[1])
    assert_allclose(other(x).asnumpy(), net(x).asnumpy())


def test_export_says_what_it_needs(tmp_path, x):
    class Reading(gluon.HybridBlock):
        def forward(self, x):
            return x * x.asnumpy().max()

    net = network(Reading())
    with pytest.raises(AssertionError, match="once"):
        net.export(tmp_path / "m")
    with pytest.warns(UserWarning):
        net(x)
    with pytest.raises(RuntimeError, match="asnumpy"):
        net.export(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_several_inputs_and_no_parameters(tmp_path, x):
    net = nn.HybridLambda(lambda F, a, b: [a - b, a * b])
    net.hybridize()
    net(x, x)
    difference, product = reimported(net, tmp_path, ["data0", "data1"])(x * 3, x)
    assert_allclose(difference.asnumpy(), 2 * x.asnumpy(), rtol=1e-5)
    assert_allclose(product.asnumpy(), 3 * x.asnumpy() ** 2, rtol=1e-5)


@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize("gates", [0, 1])
def test_a_symbol_block_of_inner_outputs_trains_inside_another_block(x, gates, active):
    backbone, data = network(), mx.sym.var("data")
    inner = backbone(data).get_internals()["net_dense0_fwd_output"]
    net = nn.HybridSequential()
    net.add(gluon.SymbolBlock(inner, data, backbone.collect_params()), *[Gate() for _ in range(gates)])
    net[1:].initialize(mx.init.Constant(1 / 7))
    net.hybridize(active)
    with autograd.record():
        y = net(x)
    y.backward()
    assert_allclose(backbone[0].weight.grad().asnumpy(), np.tile(x.asnumpy().sum(0), (3, 1)), rtol=1e-4)


def test_a_graph_without_parameters_file_takes_declared_shapes_and_dtypes():
    data = mx.sym.var("data")
    net = gluon.SymbolBlock(mx.sym.broadcast_mul(data, mx.sym.var("w", shape=(1, 2), dtype="float64")), data)
    net.initialize(mx.init.Constant(3))
    assert net(mx.nd.ones((1, 1), dtype="float64")).asnumpy().tolist() == [[3, 3]]


def test_half_precision_spares_batch_norm(tmp_path, x):
    net = network()
    net(x)
    again = reimported(net, tmp_path)
    again.cast("float16")
    assert [np.dtype(one.dtype).itemsize for one in again.collect_params().values()] == [2, 2, 4, 4, 4, 4]
    assert_allclose(again(x.astype("float16")).asnumpy(), net(x).asnumpy(), atol=0.02)


def test_numpy_arrays_come_back_as_numpy_arrays(tmp_path, x):
    mx.util.set_np()
    net, x = network(), x.as_np_ndarray()
    expected = net(x)
    found = reimported(net, tmp_path)(x)
    assert type(found) is type(expected) is type(net[0].weight.data()) is mx.np.ndarray
    assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-5)


def test_the_usual_mistakes_in_serving_are_explained(tmp_path):
    net = network()
    net(mx.nd.ones((2, 3)))
    symbol_file, params_file = net.export(str(tmp_path / "net"))
    with pytest.raises(AssertionError, match=r"(?s)lacks the parameters 'data'.*outside input_names=\['image'\]"):
        gluon.SymbolBlock.imports(symbol_file, "image", params_file)
    for block in (net, gluon.SymbolBlock.imports(symbol_file, "data", params_file)):
        with pytest.raises(ValueError, match="numpy.ndarray; mx.nd.array converts"):
            block(np.ones((2, 3), "float32"))
