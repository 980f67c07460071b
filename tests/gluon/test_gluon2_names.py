"""What Gluon 2 added: devices, `share_parameters` and `gluon.metric`."""

import pickle

import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

SECOND = mx.Device("cpu", 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda **place: mx.nd.zeros(2, **place),
        lambda **place: mx.nd.random.normal(shape=2, **place),
        lambda **place: mx.np.array([1], **place),
        lambda **place: mx.np.random.uniform(size=2, **place),
        lambda **place: mx.nd.np.ones(2, **place),
        lambda **place: mx.npx.random.bernoulli(0.5, size=2, **place),
        lambda **place: gluon.rnn.GRUCell(2).begin_state(1, **place)[0],
    ],
)
def test_device_is_another_name_for_ctx(make):
    assert make(device=SECOND).device == SECOND
    assert make().to_device(SECOND).context == SECOND
    with pytest.raises(TypeError, match="give only one"):
        make(device=SECOND, ctx=SECOND)


def test_blocks_and_parameters_take_devices(tmp_path):
    net = nn.Dense(2, in_units=3)
    net.initialize(device=SECOND)
    assert net.weight.data(device=SECOND).device == SECOND
    net.save_parameters(tmp_path / "net")
    net.reset_device([mx.cpu(), SECOND])
    assert net.bias.list_device() == net.collect_params().list_device() == [mx.device.current_device(), SECOND]
    parts = gluon.utils.split_and_load(mx.nd.ones((2, 3)), device_list=net.bias.list_device())
    assert [net(part).device for part in parts] == [mx.cpu(), SECOND]
    loaded = nn.Dense(2)
    loaded.load_parameters(tmp_path / "net", device=SECOND)
    assert loaded.weight.list_ctx() == [SECOND]
    assert gluon.model_zoo.vision.get_model("squeezenet1.1", device=SECOND).name == "squeezenet0"
    assert pickle.loads(pickle.dumps(mx.nd.zeros)) is mx.nd.zeros


def two_layers(last=2):
    net = nn.HybridSequential()
    net.add(nn.Dense(3), nn.Dense(last))
    net.initialize()
    net.hybridize()
    return net


def test_parameters_are_shared_by_path_even_after_compiling():
    first, second, x = two_layers(), two_layers(), mx.nd.ones((1, 4))
    second(x)
    assert second.share_parameters(first.collect_params()) is second
    assert_array_equal(second(x).asnumpy(), first(x).asnumpy())
    assert set(second.collect_params().values()) == set(first.collect_params().values())

    third = two_layers().share_parameters(first.collect_params(".*bias"))
    assert third[1].bias is first[1].bias and third[1].weight is not first[1].weight
    assert nn.Dense(3).share_parameters(first[0].params).weight is first[0].weight
    with pytest.warns(UserWarning, match="'2.weight'"):
        third.share_parameters({"2.weight": first[0].weight})


def test_a_shape_that_does_not_fit_shares_nothing():
    first, second = two_layers(), two_layers(last=5)
    with pytest.raises(ValueError, match="1.weight"):
        second.share_parameters(first.collect_params())
    assert second[0].weight is not first[0].weight


def test_a_block_sets_and_clears_for_all_its_parameters():
    net = two_layers()
    net.setattr("grad_req", "add")
    for _ in range(2):
        with mx.autograd.record():
            net(mx.nd.ones((1, 4))).backward()
    assert net[1].bias.grad().asnumpy().tolist() == [2, 2]
    net.zero_grad()
    assert net[1].bias.grad().asnumpy().tolist() == [0, 0]


@pytest.mark.parametrize(
    "name, options, labels, preds, value",
    [
        ("Accuracy", {}, [1, 0], [[0, 1], [0, 1]], 0.5),
        ("BinaryAccuracy", {"threshold": 0.6}, [0, 1, 0, 1], [0.55, 0.7, 0.9, 1], 0.75),
        ("MeanPairwiseDistance", {}, [[0, 0], [1, 1]], [[3, 4], [1, 2]], 3),
        ("MeanCosineSimilarity", {}, [[1, 0], [0, 0]], [[3, 4], [1, 2]], 0.3),
    ],
)
def test_metrics(name, options, labels, preds, value):
    metric = getattr(gluon.metric, name)(**options)
    metric.update(mx.np.array(labels), mx.np.array(preds))
    assert metric.get()[1] == pytest.approx(value)
