import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from support.partitioners import nodes_of, operators_of

onnxruntime = pytest.importorskip("onnxruntime")
S = mx.sym


@pytest.fixture
def runs(monkeypatch):
    """One item for each time that a session runs."""
    found, run = [], onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *args: found.append(1) or run(*args))
    return found


def assert_close(got, expected):
    np.testing.assert_allclose(got.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-5)


@pytest.fixture
def net():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dropout(0.1), nn.Dense(3))
    net.initialize(mx.init.Normal(0.3))
    return net


def test_a_network_runs_in_it_at_any_batch_size_and_after_loading(net, runs, route, tmp_path):
    x = mx.nd.random.normal(shape=(3, 2, 8, 8))
    expected = net(x)
    net.optimize_for(x, backend="onnxruntime", excluded=["Pooling"], threads=1)
    graph_file, params_file = net.export(tmp_path / "net")
    parts = [["Convolution", "BatchNorm", "Activation"], "Pooling", ["Dropout", "FullyConnected"]]
    assert operators_of(S.load(graph_file)) == parts
    loaded = gluon.SymbolBlock.imports(graph_file, "data", params_file)
    assert_close(net(x), expected)
    assert_close(loaded(x), expected)
    assert_close(loaded(x[:1]), expected[:1])
    assert len(runs) == 6


def test_it_predicts_with_what_was_trained(net, runs):
    x = mx.nd.random.normal(shape=(3, 2, 8, 8))
    net.hybridize(backend="onnxruntime")
    before, trainer = net(x), gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})
    with autograd.record():
        loss = net(x).square().sum()
    loss.backward()
    trainer.step(3)
    after = net(x)
    net.hybridize(False)
    assert_close(after, net(x))
    assert len(runs) == 2 and not np.allclose(before.asnumpy(), after.asnumpy())


def test_it_leaves_what_it_has_no_kernel_for_and_what_is_random():
    graph = S.exp(S.Convolution(S.relu(S.var("x")), S.var("w"), kernel=(1,), num_filter=1, no_bias=True))
    args = {"x": mx.nd.ones((1, 1, 2), dtype="float64"), "w": mx.nd.ones((1, 1, 1), dtype="float64")}
    parted = graph.optimize_for("onnxruntime", args)
    assert operators_of(parted) == [["relu"], "Convolution", ["exp"]]
    assert_close(parted.eval(**args)[0], graph.eval(**args)[0])
    noisy = S.exp(S.Dropout(S.var("x"), mode="always")).optimize_for("onnxruntime", shape_dict={"x": (2,)})
    assert operators_of(noisy) == ["Dropout", ["exp"]]


def test_a_module_with_a_loss_head_predicts_in_it(monkeypatch, runs):
    graph = S.SoftmaxOutput(S.FullyConnected(S.var("data"), num_hidden=2), name="softmax")
    data, results = mx.io.NDArrayIter(np.random.normal(size=(4, 3)), np.zeros(4), 4), []
    for name in ("NONE", "onnxruntime"):
        monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", name)
        mx.random.seed(1)
        module = mx.mod.Module(graph)
        module.fit(data, num_epoch=1)
        results.append(module.predict(data))
        data.reset()
    assert_close(*results)
    assert len(runs) == 1


def test_what_it_lacks_is_named(monkeypatch):
    graph = S.exp(S.var("x"))
    with pytest.raises(mx.MXNetError, match="needs the shape of 'x'"):
        graph.get_backend_symbol("onnxruntime")
    with pytest.raises(mx.MXNetError, match=r"no provider 'Abacus'.*CPUExecutionProvider"):
        graph.optimize_for("onnxruntime", providers=["Abacus"])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"glueball\[onnx\]"):
        graph.get_backend_symbol("onnxruntime")


def test_what_would_be_slower_or_round_otherwise_stays():
    image = mx.sym.image.resize(mx.sym.var("image"), size=4, name="resize")
    net = mx.sym.linalg.syevd(image.astype("float32").sum(axis=2), name="values")
    result = net.optimize_for("onnxruntime", shape_dict={"image": (6, 6, 3)}, type_dict={"image": "uint8"})
    assert [node["op"] for node in nodes_of(result)] == ["_image_resize", "_delegated", "_linalg_syevd"]


@pytest.mark.filterwarnings("error")
def test_names_that_match_nothing_get_a_warning():
    graph, shapes = S.exp(S.var("x"), name="grow"), {"x": (2,)}
    assert operators_of(graph.optimize_for("onnxruntime", shape_dict=shapes, excluded=["grow", "Pooling"])) == ["exp"]
    with pytest.warns(UserWarning, match=r"excluded has no effect for \['Exp'\]"):
        graph.optimize_for("onnxruntime", shape_dict=shapes, excluded=["Exp"])
    with pytest.warns(UserWarning, match=r"type_dict has no effect for \['y'\]"):
        graph.optimize_for("onnxruntime", shape_dict=shapes, type_dict={"y": "float64"})
