import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn
from mxnet.gluon.contrib import nn as contrib


class Pair(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.first = nn.Dense(3)
            self.rest = nn.HybridSequential(prefix="")
            with self.rest.name_scope():
                self.rest.add(nn.Dense(2, use_bias=False))

    def hybrid_forward(self, F, x):
        return self.rest(F.relu(self.first(x)) * 2)


def called(net):
    net.initialize()
    net(mx.nd.ones((1, 4)))
    return net


def test_automatic_names_are_mxnets():
    assert list(Pair().collect_params()) == ["pair0_dense0_weight", "pair0_dense0_bias", "pair0_dense1_weight"]
    internals = Pair()(mx.sym.var("x")).get_internals().list_outputs()
    assert [name for name in internals if name.endswith("_output")] == [
        "pair1_dense0_fwd_output",
        "pair1_relu0_output",
        "pair1__mulscalar0_output",
        "pair1_dense1_fwd_output",
    ]


def test_parameters_are_selected_by_pattern_and_shared_by_dictionary():
    net = Pair(prefix="a_")
    twin = Pair(prefix="b_", params=net.collect_params())
    assert list(net.collect_params(".*weight")) == ["a_dense0_weight", "a_dense1_weight"]
    assert twin.rest[0].weight is net.rest[0].weight
    assert twin.first.name == "b_dense0"


def test_attributes_keep_their_kind():
    net = Pair()
    with pytest.raises(TypeError, match="first"):
        net.first = None
    with pytest.raises(ValueError, match="HybridSequential"):
        net.plain = nn.Sequential()


def test_blocks_hidden_in_a_list_are_reported():
    net = gluon.Block()
    net.layers = {"a": [nn.Dense(1)]}
    with pytest.warns(UserWarning, match="layers"):
        net.collect_params()


@pytest.mark.parametrize("write", ["save_parameters", "save_params"])
@pytest.mark.filterwarnings("ignore:save_params")
def test_saved_parameters_load_into_a_block_of_another_name(tmp_path, write):
    net, other, x = called(Pair()), Pair(), mx.nd.ones((1, 4))
    getattr(net, write)(tmp_path / "p")
    other.load_parameters(tmp_path / "p")
    assert_array_equal(other(x).asnumpy(), net(x).asnumpy())


def test_missing_and_extra_parameters_are_named(tmp_path):
    called(Pair()).save_parameters(tmp_path / "p")
    bigger = Pair()
    bigger.rest.add(nn.Dense(1))
    with pytest.raises(AssertionError, match=r"rest\.1\.weight"):
        bigger.load_parameters(tmp_path / "p")
    called(bigger).save_parameters(tmp_path / "p")
    with pytest.raises(ValueError, match=r"rest\.1\.weight"):
        Pair().load_parameters(tmp_path / "p")


def test_a_shared_parameter_can_be_saved_once(tmp_path):
    def build():
        net = nn.Sequential()
        net.add(nn.Dense(4, use_bias=False))
        net.add(nn.Dense(4, use_bias=False, params=net[0].params))
        return net

    net, other = called(build()), build()
    net.save_parameters(tmp_path / "p", deduplicate=True)
    other.load_parameters(tmp_path / "p")
    assert len(mx.nd.load(str(tmp_path / "p"))) == 1
    assert_array_equal(other[0].weight.data().asnumpy(), net[1].weight.data().asnumpy())


def test_save_and_load_restore_child_keys_and_hybridizing(tmp_path):
    def build():
        net, child = nn.Sequential(), Pair()
        net.register_child(child, child.name)
        return net

    net, other, x = build(), build(), mx.nd.ones((1, 4))
    net[0].hybridize()
    called(net).save(tmp_path / "m")
    other.load(tmp_path / "m")
    assert other[0]._active
    assert_array_equal(other(x).asnumpy(), net(x).asnumpy())
    with pytest.raises(ValueError, match="another network"):
        Pair().load(tmp_path / "m")


def test_hooks_run_until_detached():
    net, seen = called(Pair()), []
    with net.first.register_forward_pre_hook(lambda block, inputs: seen.append(inputs[0].shape)):
        handle = net.first.register_forward_hook(lambda block, inputs, output: seen.append(output.shape))
        net(mx.nd.ones((5, 4)))
    handle.detach()
    net(mx.nd.ones((6, 4)))
    assert seen == [(5, 4), (5, 3)]


def test_summary_counts_parameters(capsys):
    net = Pair()
    net.initialize()
    net.summary(mx.nd.ones((5, 4)))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Dense-1", "(5,", "3)", "15"] in lines
    assert ["Total", "params:", "21"] in lines
    assert not net.first._forward_hooks


def test_a_slice_of_a_container_shares_children_and_settings():
    net = nn.HybridConcatenate(axis=0)
    net.add(contrib.Identity(), nn.Activation("relu"), contrib.Identity())
    part = net[:2]
    assert list(part) == [net[0], net[1]]
    assert part(mx.nd.array([[-1, 2]])).asnumpy().tolist() == [[-1, 2], [0, 2]]


@pytest.mark.parametrize("factors", [(2,), (2, 3), (2, 1, 3)])
def test_pixel_shuffle_interleaves_channels(factors):
    rank, space = len(factors), (2, 3, 4)[: len(factors)]
    x = np.random.rand(2, 2, *factors, *space).astype("float32")
    order = [axis for index in range(rank) for axis in (2 + rank + index, 2 + index)]
    expected = x.transpose(0, 1, *order).reshape(2, 2, *np.multiply(space, factors))
    layer = getattr(contrib, f"PixelShuffle{rank}D")(factors)
    layer.hybridize()
    assert_array_equal(layer(mx.nd.array(x.reshape(2, -1, *space))).asnumpy(), expected)


@pytest.mark.parametrize("kind", ["hybridized", "row-sparse table"])
def test_an_embedding_trains_only_the_rows_that_it_used(kind):
    layer = nn.Embedding(5, 2, sparse_grad=True) if kind == "hybridized" else contrib.SparseEmbedding(5, 2)
    layer.initialize(mx.init.One())
    layer.hybridize()
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.25})
    with mx.autograd.record():
        y = layer(mx.nd.array([3, 1, 3]))
    y.backward()
    assert layer.weight.grad().indices.asnumpy().tolist() == [1, 3]
    trainer.step(1)
    assert layer(mx.nd.array([0, 1, 3])).asnumpy()[:, 0].tolist() == [1, 0.75, 0.5]
    layer.weight.zero_grad()
    assert not layer.weight.grad().asnumpy().any()


def test_sync_batch_norm_on_one_device_is_batch_norm():
    x, results = mx.nd.array(np.random.randn(4, 3, 2)), []
    for layer in (nn.BatchNorm(), contrib.SyncBatchNorm()):
        layer.initialize()
        with mx.autograd.train_mode():
            results.append(layer(x).asnumpy())
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("active", [False, True])
def test_numpy_mode_refuses_results_of_both_kinds(active):
    mx.util.set_np()
    net = nn.HybridLambda(lambda F, x: [x, x.as_nd_ndarray() * 2])
    net.hybridize(active)
    with pytest.raises(TypeError, match="both"):
        net(mx.np.ones(2))
