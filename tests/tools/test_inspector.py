import threading

import numpy as np
import pytest

import glueball
import mxnet as mx
from mxnet.gluon import nn

VALUES = np.array([[1.5, np.nan, -np.inf], [0, -2, np.inf]], "float32")


@pytest.mark.parametrize("make", [mx.nd.array, mx.np.array, np.array, lambda x: mx.nd.array(x).tostype("csr")])
def test_checks_give_coordinates(make):
    seen = glueball.inspect(make(VALUES))
    assert seen.check("nan") == [(0, 1)]
    assert (
        seen.check("infinite") == seen.check("negative_infinite") + seen.check("positive_infinite") == [(0, 2), (1, 2)]
    )
    assert seen.check("negative") == [(0, 2), (1, 1)] and seen.check("positive") == [(0, 0), (1, 2)]
    assert seen.check("zero") == [(1, 0)] and seen.check(lambda x: x == -2) == [(1, 1)]
    assert len(seen.check("abnormal")) == len(seen.check("finite")) == 3


def test_it_prints_and_dumps_a_snapshot(tmp_path):
    seen = glueball.inspect(x := mx.nd.array(VALUES))
    x[:] = 0
    assert repr(seen).splitlines()[:3] == [
        "float32 (2, 3) on cpu(0)",
        "finite values: from -2.0 to 1.5, mean -0.166667, deviation 1.43372",
        "nan: 1, first at (0, 1)",
    ]
    seen.dump(tmp_path / "x.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), VALUES)
    assert "1.234e+03" in glueball.inspect(mx.nd.arange(3000)).to_string()


@pytest.mark.parametrize("values", [np.zeros((0, 3)), np.array(2, "int8"), np.array([True]), np.array([1e308, -1e308])])
@pytest.mark.filterwarnings("error")
def test_unusual_arrays_print(values):
    assert repr(glueball.inspect(values)).startswith(f"{values.dtype} {values.shape}")


def test_what_cannot_be_inspected_is_refused():
    with pytest.raises(TypeError, match="register_op_hook"):
        glueball.inspect(mx.sym.var("x"))
    with pytest.raises(ValueError, match="no check 'odd'"):
        glueball.inspect(VALUES).check("odd")
    with pytest.raises(ValueError, match="mask of the array's shape"):
        glueball.inspect(VALUES).check(np.any)


def block(function):
    net = nn.HybridLambda(function, prefix="")
    net.hybridize()
    return net


def test_an_imperative_operator_is_named(route):
    x = mx.nd.array([1, -1, np.inf])
    x - x
    with glueball.detect_nan():
        with pytest.raises(mx.MXNetError, match=r"^sqrt produced NaN \(1 of 3 elements"):
            mx.nd.sqrt(x)
        with pytest.raises(mx.MXNetError, match="_sub produced NaN"):
            x - x
    assert np.isnan(mx.nd.sqrt(x).asnumpy()[1])


def test_the_first_operator_in_a_fused_block_is_named_even_if_a_later_one_hides_it(route):
    net, x = block(lambda F, x: F.exp(F.log(x - 2, name="culprit")) > 0), mx.nd.array([1, 3])
    net(x)
    with glueball.detect_nan(), pytest.raises(mx.MXNetError, match=r"^log \(node 'culprit'\) produced NaN"):
        net(x)


def test_a_gradient_is_named(route):
    net, x = block(lambda F, x: F.sqrt(F.square(x, name="squared")) * 3), mx.nd.array([0, 3])
    x.attach_grad()
    with glueball.detect_nan():
        with mx.autograd.record():
            y = net(x)
        with pytest.raises(mx.MXNetError, match=r"^in backward, the gradient of square \(node 'squared'\) produced"):
            y.backward()


def test_a_recorded_gradient_is_named(route):
    x = mx.nd.array([0, 3])
    x.attach_grad()
    with glueball.detect_nan(), mx.autograd.record(), pytest.raises(mx.MXNetError, match="in the gradient of square"):
        mx.autograd.grad(mx.nd.sqrt(mx.nd.square(x)), x, create_graph=True)


def test_an_update_is_stopped_before_it_spoils_the_weights(route):
    net = nn.Dense(2, in_units=3, use_bias=False)
    net.initialize()
    trainer, before = mx.gluon.Trainer(net.collect_params(), "sgd"), net.weight.data().asnumpy()
    with mx.autograd.record():
        y = net(mx.nd.array([[1, np.nan, 1]]))
    y.backward()
    with glueball.detect_nan(), pytest.raises(mx.MXNetError, match="sgd_update passed on NaN .* already in its input"):
        trainer.step(1)
    np.testing.assert_array_equal(net.weight.data().asnumpy(), before)


def test_healthy_training_keeps_its_bits(route):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.5), nn.MaxPool2D(), nn.Dense(3))
    net.initialize()
    net.hybridize()
    x = mx.nd.random.normal(shape=(2, 3, 8, 8))
    net(x)

    def gradient():
        mx.random.seed(1)
        with mx.autograd.record():
            y = mx.nd.log_softmax(net(x))
        y.backward()
        return net[0].weight.grad().asnumpy()

    with glueball.detect_nan():
        watched = gradient()
    np.testing.assert_array_equal(watched, gradient())


def test_handled_nans_and_other_threads_are_left_alone(route):
    x, found = mx.nd.array([np.nan, -1]), []
    with glueball.detect_nan():
        assert mx.nd.nansum(x).asscalar() == -1
        assert mx.nd.ones(3, dtype="int32").sum().asscalar() == 3
        thread = threading.Thread(target=lambda: found.append(mx.nd.sqrt(x).asnumpy()))
        thread.start()
        thread.join()
    assert np.isnan(found[0]).all()
