"""Which of cuDNN's engines a convolution gets, among those that the simulator offers."""

import pytest

import mxnet as mx
from support.blocks import Formula

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize(
    ("dtype", "variables", "engine"),
    [
        ("float32", {}, "underrated"),
        ("float32", {"MXNET_CUDNN_AUTOTUNE_DEFAULT": "0"}, "atomic"),
        ("float32", {"MXNET_ENFORCE_DETERMINISM": "1"}, "plain"),
        ("float32", {"GLUEBALL_TF32": "1"}, "tensor cores"),
        ("float16", {}, "tensor cores"),
    ],
)
def test_the_fastest_engine_that_the_settings_admit(dtype, variables, engine, simulator, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    net = Formula(lambda F, x, w: F.Convolution(x, w, no_bias=True, kernel=(3, 3), num_filter=64))
    net.hybridize()
    result = net(mx.nd.ones((1, 64, 14, 14), mx.gpu(), dtype), mx.nd.ones((64, 64, 3, 3), mx.gpu(), dtype))
    assert (result.asnumpy() == 64 * 9).all()
    assert simulator.cudnn.executed[-1] == engine
