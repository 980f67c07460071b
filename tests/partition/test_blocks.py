import pickle

import numpy as np
import pytest

import glueball
import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from support.partitioners import Outside, operators_of


class Recorded(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Dense(4), nn.BatchNorm(), nn.Dense(2)
        self.weight = gluon.Parameter("weight", shape=(1, 2))

    def forward(self, x):
        return self.last(self.norm(self.first(x)).tanh()) * self.weight.data()


def traced():
    net = nn.HybridSequential()
    net.add(nn.Dense(4), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(2))
    return net


def imported():
    graph = traced()(mx.sym.var("data"))
    return gluon.SymbolBlock(graph, mx.sym.var("data"))


@pytest.fixture(params=[traced, Recorded, imported])
def make(request):
    def initialized():
        mx.random.seed(3)
        net = request.param()
        net.initialize(mx.init.Normal(0.5))
        return net

    return initialized


@pytest.fixture
def x():
    return mx.nd.array(np.random.normal(size=(5, 3)))


def assert_close(got, expected):
    np.testing.assert_allclose(got.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("backend", ["gather", "outside", "fold_norms", "MKLDNN", "ONEDNN"])
def test_a_block_predicts_exports_and_loads(make, x, backend, tmp_path):
    expected, net = make()(x), make()
    net.optimize_for(x, backend=backend, static_alloc=True)
    graph_file, params_file = net.export(tmp_path / "net")
    assert_close(net(x), expected)
    assert_close(net(x[:2]), expected[:2])
    assert_close(gluon.SymbolBlock.imports(graph_file, "data", params_file)(x), expected)
    graph = mx.sym.load(graph_file)
    assert ("BatchNorm" in operators_of(graph)) == (backend in ("MKLDNN", "ONEDNN"))
    assert sorted(name[4:] for name in mx.nd.load(params_file)) == sorted(set(graph.list_inputs()) - {"data"})


@pytest.mark.parametrize("backend", ["gather", "outside"])
def test_a_partitioned_block_trains_alike(make, x, backend):
    results = []
    for name in (None, backend):
        net = make()
        net.hybridize(backend=name)
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
        for _ in range(3):
            with autograd.record():
                loss = net(x).square().sum()
            loss.backward()
            trainer.step(5)
        results.append(net(x))
    assert_close(*results)


def test_folded_parameters_follow_their_sources(make, x):
    net = make()
    net.optimize_for(x, backend="fold_norms")
    before = net(x)
    for parameter in net.collect_params().values():
        parameter.set_data(parameter.data() + 0.25)
    after = net(x)
    net.hybridize()
    assert_close(after, net(x))
    assert not np.allclose(before.asnumpy(), after.asnumpy())


def test_backends_run_once_for_each_shape(make, x):
    net, runs = make(), []
    glueball.register_pass("count")(lambda graph: runs.append(graph.nodes[0].input_shapes[0]))
    net.hybridize(backend="count")
    for batch in (x, x, x[:2], x):
        net(batch)
    assert runs == [(5, 3), (2, 3)]


def test_backends_add_up_until_they_are_cleared(x):
    net = traced()
    net.initialize()
    net.optimize_for(x, backend="fold_norms")
    net.optimize_for(x, backend="gather", names=["FullyConnected"])
    assert operators_of(net.export(None)[0]) == [["FullyConnected"], "Activation", ["FullyConnected"]]
    net.optimize_for(x, backend="gather", clear=True, names=["Activation"])
    assert operators_of(net.export(None)[0]) == ["FullyConnected", "BatchNorm", ["Activation"], "FullyConnected"]


def test_a_backend_outlasts_casts_and_pickling(x):
    net = traced()
    net.initialize()
    expected = net(x) + 10
    net.hybridize(backend="outside", offset=10)
    net.cast("float64")
    assert_close(pickle.loads(pickle.dumps(net))(x.astype("float64")), expected)
    assert Outside.compiled[-1]["data"] == (5, 3)


def test_a_block_is_unharmed_by_a_backend_that_fails(make, x):
    glueball.register_pass("broken")(lambda graph: 1 / 0)
    expected, net = make()(x), make()
    with pytest.raises(ZeroDivisionError):
        net.optimize_for(x, backend="broken")
    with pytest.raises(TypeError, match="colour"):
        net.hybridize(backend="gather", colour=1)
    assert_close(net(x), expected)


def test_a_backend_inside_a_hybridized_block_is_reported(x):
    net = traced()
    net.initialize()
    net.hybridize()
    net(x)
    net[0].hybridize(backend="gather")
    with pytest.warns(UserWarning, match="'gather' of .* has no effect"):
        net(x)


def test_a_backend_needs_a_whole_graph(x):
    class Peeking(nn.HybridBlock):
        def forward(self, x):
            return x * x.sum().asscalar()

    net = Peeking()
    net.hybridize(backend="gather")
    with pytest.raises(mx.MXNetError, match=r"'gather' needs a whole graph.*asscalar"):
        net(x)


def test_surplus_arguments_of_a_block_that_has_run_are_reported(x):
    net = Recorded()
    net.initialize()
    net.hybridize()
    expected = net(x)
    with pytest.warns(UserWarning, match="not used"):
        net.optimize_for(x, x, backend="ONEDNN")
    assert_close(net(x), expected)
