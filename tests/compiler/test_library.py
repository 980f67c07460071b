"""Convolution, pooling and matrix products: the planned path against the portable primitives, with gradients."""

import functools
import random

import numpy as np
import pytest

import glueball
import mxnet as mx
from glueball.backends.cpu.routines import product, sliding, winograd
from support.blocks import run_on
from support.routes import forced_route


def assert_routes_agree(function, *shapes):
    values = [np.random.normal(size=shape).astype("float32") for shape in shapes]
    for gradients in (False, True):
        interpreted, compiled = (run_on(route, function, *values, gradients=gradients) for route in ("never", "always"))
        for want, got in zip(interpreted, compiled, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5 * np.abs(want).max())


def window(draw, rank, dilations=(1,)):
    kernel = [draw.randint(1, 4) for _ in range(rank)]
    options = {
        "kernel": kernel,
        "stride": [draw.randint(1, 3) for _ in kernel],
        "pad": [draw.randint(0, k) for k in kernel],
    }
    dilate = [draw.choice(dilations) for _ in kernel]
    return options, dilate, [d * (k - 1) + draw.randint(1, 7) for k, d in zip(kernel, dilate)]


@pytest.mark.parametrize("seed", range(30))
def test_convolution(seed):
    draw = random.Random(seed)
    options, dilate, space = window(draw, draw.choice([1, 2, 2, 3]), (1, 1, 2))
    groups, depth, filters = draw.choice([1, 1, 2, 8]), draw.choice([1, 3, 8, 20]), draw.choice([1, 5, 16])

    def layer(F, x, w, b):
        return F.Convolution(x, w, b, dilate=dilate, num_filter=groups * filters, num_group=groups, **options)

    weight = (groups * filters, depth, *options["kernel"])
    assert_routes_agree(layer, (draw.randint(1, 3), groups * depth, *space), weight, weight[:1])


@pytest.mark.parametrize("seed", range(24))
def test_pooling(seed):
    draw = random.Random(seed)
    options, _, space = window(draw, draw.choice([1, 2, 2, 3]))
    options |= {"pool_type": ["max", "avg", "sum"][seed % 3], "pooling_convention": draw.choice(["valid", "full"])}
    options |= {"count_include_pad": draw.random() < 0.5}
    # The ReLU makes ties, whose gradient goes to the first of them.
    assert_routes_agree(lambda F, x: F.Pooling(F.relu(x), **options), (2, draw.choice([1, 3, 8, 19]), *space))


@pytest.mark.parametrize("seed", range(24))
def test_products_of_transposed_sliced_and_broadcast_factors(seed):
    draw = random.Random(seed)
    batch, heads, rows, depth, columns = (draw.choice([1, 2, 7, 16]) for _ in range(5))
    orders = [draw.sample(range(4), 4) for _ in range(2)]
    shapes = [(batch, heads, rows, depth + 1), (draw.choice([1, batch]), heads, depth, columns)]

    def product(F, a, b):
        a, b = (F.transpose(x, axes=[order.index(axis) for axis in range(4)]) for x, order in zip((a, b), orders))
        return F.batch_dot(
            a.slice_axis(axis=3, begin=1, end=None), F.broadcast_axis(b, axis=0, size=batch) if shapes[1][0] == 1 else b
        )

    assert_routes_agree(product, *[[shape[axis] for axis in order] for shape, order in zip(shapes, orders)])


@pytest.mark.parametrize("axis", range(4))
def test_calls_write_straight_into_what_joins_or_pads_them(axis):
    def branches(F, x, w):
        wide = F.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=16, no_bias=True)
        pooled = F.Pooling(wide, kernel=(3, 3), pad=(1, 1), pool_type="max")
        again = F.Convolution(wide, w, kernel=(3, 3), pad=(1, 1), num_filter=16, no_bias=True) + x
        twice = F.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type="sum")
        joined = F.concat(F.concat(pooled, again, dim=axis), wide, twice, twice, dim=axis)
        return F.Pooling(joined, kernel=(2, 2), pool_type="sum")

    assert_routes_agree(branches, (2, 16, 5, 6), (16, 16, 3, 3))


def test_a_joined_result_is_not_copied():
    net = mx.gluon.contrib.nn.HybridConcurrent(axis=1)
    net.add(mx.gluon.nn.Conv2D(16, 1), mx.gluon.nn.Conv2D(24, 1))
    whole = mx.gluon.nn.HybridSequential()
    whole.add(net, mx.gluon.nn.Conv2D(8, 3, padding=1), mx.gluon.nn.GlobalAvgPool2D())
    whole.initialize()
    steps = glueball.explain(whole, mx.nd.ones((2, 3, 32, 32))).steps
    assert [step.kind for step in steps] == ["library", "library", "fused", "library", "fused"]  # the padding's zeros
    whole = mx.gluon.nn.HybridSequential()
    whole.add(net, mx.gluon.nn.GlobalAvgPool2D())
    assert len(str(glueball.explain(whole, mx.nd.ones((2, 3, 32, 32)))).splitlines()) == 4  # a heading and three steps


@pytest.mark.parametrize(("groups", "stride", "dilate"), [(1, 1, 1), (2, 3, 2)])
def test_a_kernel_as_large_as_the_data_does_not_slide_over_its_gradient(monkeypatch, groups, stride, dilate):
    def layer(F, x, w):
        options = {"stride": (stride, 1), "dilate": (1, dilate), "pad": (1, 0), "num_group": groups, "no_bias": True}
        return F.Convolution(x, w, kernel=(12, 11), num_filter=6, **options)

    kernels, plan = set(), product.product
    monkeypatch.setattr(product, "product", lambda x, *rest: kernels.add(x.params["window"].kernel) or plan(x, *rest))
    assert_routes_agree(layer, (3, 2 * groups, 11, 10 * dilate + 2), (6, 2, 12, 11))
    assert kernels == {(12, 11), (1 + 1 // stride, 2)}


@pytest.mark.parametrize("kind", ["max", "avg", "depthwise"])
def test_large_windows(kind):
    def layer(F, x, w):
        options = {"kernel": (9, 8), "stride": (1, 2), "pad": (4, 3)}
        if kind == "depthwise":
            return F.Convolution(x, w, num_filter=5, num_group=5, no_bias=True, **options)
        return F.broadcast_mul(F.Pooling(F.clip(x, -1, 1), pool_type=kind, **options), w.max())  # the clip makes ties

    assert_routes_agree(layer, (2, 5, 11, 19), (5, 1, 9, 8))


@pytest.mark.parametrize(
    ("space", "kernel", "pad"), [((300,), (300,), (299,)), ((3000, 1), (3, 1), (1, 0))], ids=["long_window", "column"]
)
def test_the_tables_of_sliding_windows_stay_small(monkeypatch, space, kernel, pad):
    sizes, call = [], sliding.native_call
    monkeypatch.setattr(sliding, "native_call", lambda *words: sizes.append(len(words[1])) or call(*words))

    def layer(F, x, w):
        return F.Convolution(x, w, kernel=kernel, pad=pad, num_filter=2, num_group=2, no_bias=True)

    assert_routes_agree(layer, (1, 2, *space), (2, 1, *kernel))
    assert max(sizes) < 10_000


def strided_tail(F, x, w, scale, row, other_stride):
    wide = F.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=8, no_bias=True)
    point = w.slice(begin=(None, None, 0, 0), end=(None, None, 1, 1))
    options = {"kernel": (1, 1), "num_filter": 8, "no_bias": True}
    hidden = F.Convolution(F.tanh(F.broadcast_mul(wide, scale)), point, **options)
    total = F.relu(F.broadcast_add(hidden + x, row))
    return [F.Convolution(total, point * n, stride=step, **options) for n, step in ((1, (2, 3)), (2, other_stride))]


@pytest.mark.parametrize(("other_stride", "computed"), [((2, 3), (4, 3)), ((3, 2), (7, 8))])
def test_places_that_only_strided_pointwise_convolutions_pass_over_are_not_computed(
    monkeypatch, other_stride, computed
):
    shapes, plan = [], product.product
    monkeypatch.setattr(product, "product", lambda node, *rest: shapes.append(node.shape[2:]) or plan(node, *rest))
    tail = functools.partial(strided_tail, other_stride=other_stride)
    assert_routes_agree(tail, (2, 8, 7, 8), (8, 8, 3, 3), (1, 8, 1, 1), (8,))
    assert shapes[:2] == [computed] * 2


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1.0, 1e-30])
def test_a_relu_on_a_library_call_treats_every_value_as_the_interpreter_does(value):
    def layers(F, x, w):
        convolved = F.Convolution(x, w.reshape((0, 0, 1, 1)), kernel=(1, 1), num_filter=16, no_bias=True)
        return [F.relu(convolved), F.relu(F.FullyConnected(x.reshape((-1, 8)), w, num_hidden=16, no_bias=True))]

    values = np.full((1, 8, 4, 4), value, "float32"), np.ones((16, 8), "float32")
    for want, got in zip(run_on("never", layers, *values), run_on("always", layers, *values)):
        np.testing.assert_allclose(got, want, rtol=1e-6)
        assert not np.signbit(got[got == 0]).any()


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize(("batch", "space", "pad"), [(1, (14, 9), 1), (3, (7, 8), 0), (2, (5, 3), 3), (5, (1, 1), 1)])
def test_winograd(monkeypatch, tile, batch, space, pad):
    def layer(F, x, w, b):
        return F.Convolution(x, w, b, kernel=(3, 3), pad=(pad, pad), num_filter=21)

    monkeypatch.setattr(winograd, "tile_for", lambda node, has_fixed_weight: tile)
    assert_routes_agree(layer, (batch, 37, *space), (21, 37, 3, 3), (21,))


def test_a_wide_layer_takes_winograd_and_stays_accurate(monkeypatch):
    tiles, expand = [], winograd.convolution
    monkeypatch.setattr(winograd, "convolution", lambda *arguments: tiles.append(arguments[1]) or expand(*arguments))
    net, x = mx.gluon.nn.Conv2D(70, 3, padding=1), mx.nd.random.normal(shape=(2, 64, 28, 28))
    net.initialize()
    with forced_route("never"):
        want = net(x).asnumpy()
    with forced_route("always"):
        net.hybridize()
        np.testing.assert_allclose(net(x).asnumpy(), want, rtol=0, atol=5e-6 * np.abs(want).max())
    assert tiles == [4]
