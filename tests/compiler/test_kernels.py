"""Generated code: the accuracy of its functions, its casts, and its guards."""

import itertools

import numpy as np
import pytest
import scipy.special

import mxnet as mx
from glueball.backends import CPU, backend_for
from glueball.backends.interface import Conventions
from glueball.compiler.simplify import simplify
from glueball.core import primitives as p
from glueball.core.graph import Graph
from glueball.core.tensor import placeholder
from support.blocks import run_on

BACKEND = backend_for(CPU)
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 1.0, -1.0, 88.7, 88.8, -87.4, -103.9, -104.1, 3.4e38]
DTYPES = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")


def graph_of(function, *values):
    inputs = [placeholder(value.shape, value.dtype) for value in values]
    result = function(*inputs)
    return simplify(Graph(inputs, result if isinstance(result, list) else [result]))


def compiled(function, *values):
    graph = graph_of(function, *values)
    assert {step.kind for step in BACKEND.plan(graph, Conventions()).steps} <= {"fused"}
    return BACKEND.compile(graph, Conventions())(values)


def assert_as_interpreted(function, *values):
    for got, want in zip(
        compiled(function, *values), BACKEND.interpret(graph_of(function, *values), Conventions())(values)
    ):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("function", "exact", "ulps"),
    [
        (p.exp, np.exp, 1.5),
        (p.expm1, np.expm1, 2),
        (p.log, np.log, 1.5),
        (p.log1p, np.log1p, 2),
        (p.tanh, np.tanh, 2),
        (p.erf, scipy.special.erf, 2),
        (p.sigmoid, scipy.special.expit, 3),
        (p.sin, np.sin, 1),
        (p.cos, np.cos, 1),
        (p.tan, np.tan, 1),
    ],
    ids=repr,
)
def test_float32_functions_in_units_of_the_last_place(function, exact, ulps):
    everywhere = np.arange(0, 2**32, 4099, dtype="int64").astype("uint32").view("float32")
    x = np.concatenate([everywhere, np.linspace(-10, 10, 200_001), SPECIAL], dtype="float32")
    if function is p.sigmoid:
        x = x[~((x < -87) & (x > -104))]  # denormal results flush to 0 once exp(-x) overflows
    [got] = compiled(function, x)
    with np.errstate(all="ignore"):
        want = exact(x.astype("float64"))
        rounded = want.astype("float32")
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        assert np.max(np.abs(got[finite] - want[finite]) / np.spacing(np.abs(rounded[finite]))) <= ulps
    np.testing.assert_array_equal(np.signbit(got[finite & (x == 0)]), np.signbit(want[finite & (x == 0)]))


def test_float32_powers_are_rounded_as_libm_rounds_them():
    edges = [*SPECIAL, 0.5, -0.5, 2, -2, 3, -3, 10, 1e-42, 2.0**24, -(2.0**30)]
    pairs = np.array([*itertools.product(edges, edges)]).T
    bases, exponents = np.exp(np.random.uniform(-80, 80, 50_000)), np.random.uniform(-1.5, 1.5, 50_000)
    near_one = np.random.uniform((0.9, -900), (1.1, 900), (50_000, 2)).T
    base, exponent = np.concatenate([pairs, [bases, exponents], near_one], 1, dtype="float32")
    [got] = compiled(lambda a, b: a**b, base, exponent)
    with np.errstate(all="ignore"):
        want = np.power(base, exponent, dtype="float64").astype("float32")
    count = pairs.shape[1]
    np.testing.assert_array_equal(got[:count], want[:count])
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    np.testing.assert_array_max_ulp(got[count:], want[count:], 1)
    assert np.mean(got[count:] != want[count:]) < 0.01


def test_exp_of_a_lane_does_not_depend_on_its_neighbours():
    x = np.random.uniform(-70, 70, 4096).astype("float32")
    mixed = np.where(np.arange(4096) % 2, x, np.float32(-1e9))
    np.testing.assert_array_equal(compiled(p.exp, x)[0][1::2], compiled(p.exp, mixed)[0][1::2])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((8, 8), (1, 0)),
        ((67, 131), (1, 0)),
        ((3, 9, 5, 7), (0, 2, 3, 1)),
        ((2, 10, 3, 65), (3, 2, 0, 1)),
        ((7, 70), (1, 0)),
    ],
)
def test_transposed_copies_keep_every_bit(shape, axes):
    bits = np.random.randint(-(2**31), 2**31, shape).astype("int32")  # signalling NaNs among them
    for function, want in (
        (lambda x: p.transpose(x, axes), bits.transpose(axes)),
        (lambda x: p.transpose(p.sliced(x, [slice(None, None, -1)]), axes), bits[::-1].transpose(axes)),
        (lambda x: p.concatenate([p.transpose(x, axes)] * 2, 1), np.concatenate([bits.transpose(axes)] * 2, 1)),
    ):
        np.testing.assert_array_equal(compiled(function, bits.view("float32"))[0].view("int32"), want)


def test_every_float16_converts_exactly_both_ways():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    assert_as_interpreted(lambda x: p.cast(x, np.dtype("float32")), halves)
    finite = np.sort(halves[np.isfinite(halves)]).astype("float64")
    ties = (finite[1:] + finite[:-1]) / 2
    for dtype in ("float32", "float64"):
        near = ties.astype(dtype)
        x = np.concatenate([near, np.nextafter(near, 1e9), np.nextafter(near, -1e9), SPECIAL, [65520]], dtype=dtype)
        assert_as_interpreted(lambda x: p.cast(x, np.dtype("float16")), x)


@pytest.mark.parametrize("source", DTYPES)
def test_casts_between_all_dtypes(source):
    x = np.linspace(0, 100, 23).astype(source)
    assert_as_interpreted(lambda x: [p.cast(x, np.dtype(target)) for target in DTYPES], x)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_arithmetic_at_the_extremes(dtype):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.max, 0, 1, 7, 64, -1, -7]).astype(dtype)
    a, b = map(np.array, zip(*itertools.product(values, values)))

    def everything(a, b):
        arithmetic = [a + b, a * b, -a, a % b, a / p.where(p.equal(b, 0), 1, b), p.absolute(a), p.maximum(a, b)]
        return [*arithmetic, a < b, p.shift_left(a, b), p.shift_right(a, b), ~a ^ b]

    assert_as_interpreted(everything, a, b)


def test_nan_and_infinity_propagate():
    a, b = map(np.array, zip(*itertools.product(np.float32(SPECIAL), np.float32(SPECIAL))))
    assert_as_interpreted(lambda a, b: [p.maximum(a, b), p.minimum(a, b), p.relu(a), a * b, a / b, a <= b], a, b)
    rows = np.stack([a, b], axis=1).repeat(11, axis=1)
    assert_as_interpreted(lambda x: [p.reduce_max(x, 1), p.reduce_min(x, 0), p.argmax(x, 1)], rows)


def test_random_bits_are_the_same_on_both_routes():
    assert_as_interpreted(lambda key: p.random_bits(key, (7, 23)), np.array(-123456789012345))


def test_philox_matches_its_published_test_vector():
    from glueball.core.primitives.random import philox

    [bits] = compiled(philox, np.zeros(1, "int64"), np.zeros(1, "int64"))
    assert bits.view("uint32").tolist() == [0xFF1DAE59, 0x6CD10DF2]


@pytest.mark.parametrize("axes", [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)])
def test_long_float32_sums_stay_accurate(axes):
    x = np.full((70, 3, 5001), 0.1, "float32") + np.arange(5001, dtype="float32")
    [got] = compiled(lambda x: p.reduce_sum(x, axes), x)
    np.testing.assert_allclose(got, x.sum(axes, dtype="float64"), rtol=1e-7)


def test_integer_division_by_zero_is_an_error(route):
    ones = np.ones(100, "int32")
    with pytest.raises(mx.MXNetError, match="elemwise_div.*division by zero"):
        run_on(route, lambda F, a, b: a / (b - 1) + 2, ones, ones)
    assert run_on(route, lambda F, a, b: a / b + a % (b - 1), ones, ones)[0].tolist() == [1] * 100


@pytest.mark.parametrize("index", [5, -6, 1e18, np.nan, np.inf])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_index_out_of_range_is_an_error_or_is_clipped(route, index, axis):
    table, indices = np.arange(25, dtype="float32").reshape(5, 5), np.full(21, index, "float32")
    with pytest.raises(mx.MXNetError, match="take.*out of range"):
        run_on(route, lambda F, x, i: F.take(x, i, axis=axis, mode="raise") * 2, table, indices)
    clipped, *_ = run_on(route, lambda F, x, i: F.take(x, i, axis=axis), table, indices, gradients=True)
    np.testing.assert_array_equal(clipped, table.take([4 if index > 0 else 0] * 21, axis))


def test_a_scatter_out_of_range_writes_nowhere():
    with pytest.raises(IndexError, match="out of range"):
        compiled(lambda x, i: p.scatter_add(x, i, 0, 3), np.ones(20, "float32"), np.arange(20) * 10**15)


def test_empty_arrays(route):
    def layers(F, x, w):
        product = F.FullyConnected(F.exp(x), w, num_hidden=4, no_bias=True)
        return [F.softmax(product), x.sum(axis=0), F.concat(x, w, dim=0), F.dot(x, x, transpose_a=True)]

    with mx.np_shape():
        results = run_on(route, layers, np.zeros((0, 3), "float32"), np.ones((4, 3), "float32"), gradients=True)
    assert [result.shape for result in results] == [(0, 4), (3,), (4, 3), (3, 3), (0, 3), (4, 3)]
    assert not results[1].any() and not results[3].any() and results[2].all()


def test_a_gather_from_an_empty_axis_is_an_error(route):
    table, indices = np.zeros((50_000, 0), "float32"), np.zeros(3, "float32")
    with mx.np_shape(), pytest.raises(mx.MXNetError):
        run_on(route, lambda F, x, i: F.take(x, i, axis=1), table, indices)


def test_a_failed_operation_in_place_leaves_the_array_as_it_was(route):
    a = mx.nd.array([10, 20, 30], dtype="int32")
    with pytest.raises(mx.MXNetError, match="division by zero"):
        a /= mx.nd.array([2, 0, 5], dtype="int32")
    assert a.asnumpy().tolist() == [10, 20, 30]


def test_powers_with_exponents_that_are_data():
    base, exponent = np.linspace(0.5, 3, 41, dtype="float32"), np.float32([2] * 20 + [0.5, 2, -1] * 7)
    np.testing.assert_allclose(compiled(lambda a, b: a**b, base, exponent)[0], base**exponent, rtol=3e-7)
