"""What follows a convolution of bytes runs inside it, and gives what the composed form gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glueball
import mxnet as mx
from glueball.backends.cpu.routines.integers import winograd
from mxnet import nd, sym
from support.routes import forced_route


def layer(data, name, filters, kernel, **attributes):
    """Its step is 2**-12, and the other numbers here are as round, so no order of the arithmetic rounds."""
    low, high = sym.zeros(1), sym.ones(1)
    ends = low, high * 255 / 64, low, high * 127 / 64
    sums = sym.contrib.quantized_conv(
        data, sym.var(name), *ends, kernel=(kernel, kernel), num_filter=filters, no_bias=True, **attributes
    )
    return sym.contrib.dequantize(*sums)


def as_bytes(x, dtype="uint8"):
    reach = np.iinfo(dtype).max / 32
    return sym.contrib.quantize_v2(x, out_type=dtype, min_calib_range=0, max_calib_range=reach)[0]


def arrays_for(generator, batch, channels, filters, kernel, size):
    def eighths(*shape):
        return nd.array(generator.integers(-16, 17, shape) / 8)

    def weight():
        return nd.array(generator.integers(-9, 10, (filters, channels, kernel, kernel)), dtype="int8")

    data = nd.array(generator.integers(0, 256, (batch, channels, *size)), dtype="uint8")
    columns = {name: eighths(filters, 1, 1) for name in ("scale", "bias")}
    return {"data": data, "first": weight(), "second": weight(), "residual": eighths(batch, filters, *size)} | columns


def assert_routes_agree(graph, arrays):
    results = []
    for route in ("always", "never"):
        with forced_route(route):
            results.append(graph.bind(mx.cpu(), {x: arrays[x] for x in graph.list_arguments()}).forward())
    for compiled, composed in zip(*results):
        assert_array_equal(compiled.asnumpy(), composed.asnumpy(), strict=True)


scale, bias, residual = map(sym.var, ("scale", "bias", "residual"))
ENDINGS = {
    "floats": lambda y, other: [sym.broadcast_sub(sym.broadcast_mul(scale, sym.broadcast_add(y, bias)), bias)],
    "bytes": lambda y, other: [as_bytes(sym.relu(sym.broadcast_mul(y, scale)))],
    "signed bytes": lambda y, other: [as_bytes(sym.broadcast_add(y, bias) * 2, "int8")],
    "both": lambda y, other: [kept := sym.relu(residual + y), as_bytes(kept)],
    "two kinds of bytes": lambda y, other: [as_bytes(y), as_bytes(y, "int8")],
    "two layers": lambda y, other: [as_bytes(sym.relu(y + other))],
    "a scale after the ReLU": lambda y, other: [sym.broadcast_mul(sym.relu(y), scale)],
    "a scale after the residual": lambda y, other: [sym.broadcast_mul(y + residual, scale)],
    "taken from a bias": lambda y, other: [sym.broadcast_sub(bias, y)],
    "added to itself": lambda y, other: [y + y],
    "read halfway": lambda y, other: [y, sym.relu(sym.broadcast_add(y, bias))],
}


@pytest.mark.parametrize("tile", [None, 4])
@pytest.mark.parametrize("ending", ENDINGS)
def test_endings(ending, tile, monkeypatch):
    monkeypatch.setattr(winograd, "tile_for", lambda *_: tile)
    generator = np.random.default_rng(len(ending))
    filters = int(generator.choice([5, 16, 37]))
    first, second = (layer(sym.var("data"), name, filters, 3, pad=(1, 1)) for name in ("first", "second"))
    assert_routes_agree(sym.Group(ENDINGS[ending](first, second)), arrays_for(generator, 2, 16, filters, 3, (7, 10)))


def test_winograd_in_several_blocks(monkeypatch):
    monkeypatch.setattr(winograd, "tile_for", lambda *_: 4)
    monkeypatch.setattr(winograd, "BLOCK_BYTES", 0)
    graph = sym.Group(ENDINGS["both"](layer(sym.var("data"), "first", 16, 3, pad=(1, 1)), None))
    assert_routes_agree(graph, arrays_for(np.random.default_rng(0), 3, 16, 16, 3, (25, 28)))


def test_values_that_are_not_finite():
    arrays = arrays_for(np.random.default_rng(0), 1, 4, 16, 1, (3, 3))
    arrays["residual"][0, :3, 0, 0] = nd.array([np.nan, np.inf, -np.inf])
    y = layer(sym.var("data"), "first", 16, 1) + residual
    assert_routes_agree(sym.Group([y, as_bytes(y, "int8")]), arrays)
    assert_routes_agree(sym.Group([kept := sym.relu(y), as_bytes(kept)]), arrays)


def test_places_that_a_stride_passes_over():
    y = sym.relu(layer(sym.var("data"), "first", 16, 1) + residual)
    graph = layer(as_bytes(y), "second", 16, 1, stride=(2, 3))
    assert_routes_agree(graph, arrays_for(np.random.default_rng(0), 2, 16, 16, 1, (9, 8)))


def test_the_convolutions_of_a_residual_block_do_what_follows_them():
    block = mx.gluon.model_zoo.vision.BottleneckV1(64, 1, in_channels=64)
    block.initialize()
    x = nd.random.normal(shape=(1, 64, 8, 8))
    quantized = mx.contrib.quantization.quantize_net(block, calib_data=[x], calib_mode="naive")
    with forced_route("always"):
        steps = glueball.explain(quantized, x).steps
    calls = [step.operators for step in steps if step.kind == "library"]
    assert [{"_contrib_quantized_conv", "BatchNorm", "Activation"} <= set(names) for names in calls] == [True] * 3
    assert ["_contrib_quantize_v2" in names for names in calls] == [True, True, False]
    assert not any("BatchNorm" in step.operators for step in steps if step.kind != "library")
