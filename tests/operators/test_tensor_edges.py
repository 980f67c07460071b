"""The tensor operators where values are extreme, empty or wrong."""

import numpy as np
import pytest

import mxnet as mx
from glueball.core.primitives.cumulative import cumprod
from glueball.runtime.dispatch import run_function

pytestmark = pytest.mark.usefixtures("route")

DTYPES = ("float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool")


def exact(values, dtype):
    return mx.nd.array(np.array(values, dtype), dtype=dtype)


def gradient(function, values, dtype="float32"):
    x = exact(values, dtype)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward()
    return x.grad.asnumpy()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_rounding_leaves_integers_alone(dtype):
    values = [np.iinfo(dtype).min + 1, np.iinfo(dtype).max, 7]
    for name in ("ceil", "floor", "trunc", "round", "rint", "fix"):
        assert getattr(mx.nd, name)(exact(values, dtype)).asnumpy().tolist() == values


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("arcsinh", [-1e30, -1e4, -1e-20, 0, 1e-6, 3e38, np.inf]),
        ("arccosh", [-5, 0.5, 1, 1.0001, 1e4, 3e38, np.inf]),
        ("arctanh", [-1, -1e-20, 0.9999, 1, 2]),
        ("sinh", [-89, -1e-20, 0, 1e-4, 89, np.inf]),
        ("cosh", [-89, 0, 1e-4, 89, -np.inf]),
        ("arctan", [-np.inf, -1e-20, 1e30]),
        ("cbrt", [-27, 0, 1e-30]),
    ],
)
def test_compositions_are_accurate_at_the_extremes(name, values, dtype):
    x = exact(values, dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.asnumpy().astype("float64"))
    np.testing.assert_allclose(getattr(mx.nd, name)(x).asnumpy(), expected, rtol=16 * np.finfo(dtype).eps)


def test_logarithms_of_powers_are_whole():
    assert mx.nd.log2(exact(2.0 ** np.arange(60), "float32")).asnumpy().tolist() == list(range(60))
    assert mx.nd.log10(exact(10.0 ** np.arange(20), "float64")).asnumpy().tolist() == list(range(20))


@pytest.mark.parametrize(("dtype", "scale"), [("float16", 1e3), ("float32", 1e30), ("float64", 1e300)])
def test_lengths_do_not_overflow(dtype, scale):
    x = exact([3 * scale, 4 * scale], dtype)
    np.testing.assert_allclose(
        [x.norm().asscalar(), mx.nd.broadcast_hypot(x[0], x[1]).asscalar()], 5 * scale, rtol=1e-6
    )


def test_an_infinite_side_makes_an_infinite_hypotenuse():
    found = mx.nd.broadcast_hypot(mx.nd.array([np.nan, -np.inf, 0]), mx.nd.array([np.inf, 1, 0]))
    assert found.asnumpy().tolist() == [np.inf, np.inf, 0]


def test_only_a_remainder_of_floats_has_a_gradient():
    assert [gradient(lambda x: x % 3, [7], dtype).item() for dtype in ("float32", "int32")] == [1, 0]


def test_the_second_derivative_of_arcsinh_is_negative_above_zero():
    [second] = gradient(lambda x: mx.autograd.grad([x.arcsinh()], [x], create_graph=True)[0], [0.75])
    assert second == pytest.approx(-0.75 / 1.25**3)


def test_gradients_at_zero():
    assert gradient(mx.nd.norm, [0, 0]).tolist() == [0, 0]
    assert gradient(mx.nd.arcsinh, [0]).tolist() == gradient(mx.nd.sinh, [0]).tolist() == [1]
    for product in (mx.nd.prod, mx.nd.nanprod):
        found = gradient(lambda x, product=product: product(x, axis=1), [[2, 0, 5], [0, 3, 0]])
        assert found.tolist() == [[0, 10, 0], [0, 0, 0]]


def test_running_product_has_two_derivatives_at_zero():
    x = exact([2, 0, 3, 5], "float64")
    x.attach_grad()
    with mx.autograd.record():
        [first] = mx.autograd.grad([mx.nd.NDArray._alias_of(run_function(cumprod, [x], 0))], [x], create_graph=True)
    first.backward()
    # The sum of the products is a + ab + abc + abcd.
    assert first.asnumpy().tolist() == [1, 38, 0, 0]
    assert x.grad.asnumpy().tolist() == [19, 37, 12, 6]


@pytest.mark.parametrize("dtype", DTYPES)
def test_ordering_is_stable_in_every_dtype(dtype):
    values = np.random.default_rng(0).integers(-3, 4, (3, 200)).astype(dtype)
    x, keys = exact(values, dtype), values.astype(float)
    np.testing.assert_array_equal(x.sort().asnumpy(), np.sort(values), strict=True)
    np.testing.assert_array_equal(x.argsort().asnumpy(), np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(x.topk(k=50).asnumpy(), np.argsort(-keys, kind="stable")[:, :50])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nan_sorts_last_and_zeros_tie(dtype):
    x = exact([0.0, -np.nan, -0.0, np.inf, np.nan, -np.inf], dtype)
    assert x.argsort().asnumpy().tolist() == [5, 0, 2, 3, 1, 4]
    assert x.argsort(is_ascend=False).asnumpy().tolist() == [1, 4, 3, 0, 2, 5]
    assert (x.topk().asscalar(), x.topk(is_ascend=True).asscalar()) == (1, 5)


def test_a_number_is_compared_as_the_array_would_hold_it():
    for dtype in ("float16", "float32"):
        assert (exact([0.1], dtype) == 0.1).asscalar() == 1
    assert (exact([0], "uint8") == 256).asscalar() == (exact([0], "int32") == 0.5).asscalar() == 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_empty_arrays(dtype):
    x = exact(np.zeros((3, 0)), dtype)
    assert all(x.astype(other).asnumpy().dtype == other and x.astype(other).shape == (3, 0) for other in DTYPES)
    assert (x.sort().shape, x.T.shape, x.tile((2, 2)).shape, x[1:].shape) == ((3, 0), (0, 3), (6, 0), (2, 0))
    assert x.sum(axis=1).asnumpy().tolist() == [0, 0, 0]
    assert mx.nd.dot(x, x.T).asnumpy().tolist() == [[0] * 3] * 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: mx.nd.gather_nd(x, mx.nd.array([[0], [3]])), "gather_nd.*out of range"),
        (lambda x: mx.nd.gather_nd(x, mx.nd.array([[-3]])), "gather_nd.*out of range"),
        (lambda x: mx.nd.scatter_nd(x, mx.nd.array([[0, 2]]), shape=(2, 3)), "scatter_nd.*out of range"),
        (lambda x: x.take(mx.nd.array([2]), mode="raise"), "take.*out of range"),
        (lambda x: x.topk(k=4), "topk.*only 3 elements"),
        (lambda x: mx.nd.zeros(300).argsort(dtype="uint8"), "argsort.*cannot hold 300"),
        (lambda x: mx.nd.dot(x, x), r"dot.*as many columns.*\(2, 3\)"),
        (lambda x: x.norm(ord=3), "norm.*1 or 2"),
        (lambda x: x.squeeze(0), "squeeze.*extent 1"),
        (lambda x: x.tile((1, 0)), "tile.*must be positive"),
        (lambda x: x.repeat(-1), "repeat.*-1 times"),
        (lambda x: x.pad("reflect", (2, 0, 0, 0)), "Pad.*needs 3 elements"),
        (lambda x: mx.nd.where(mx.nd.ones(3), x, x), "where.*each of its rows"),
        (lambda x: mx.nd.histogram(x, mx.nd.array([2, 1])), "_histogram.*increase"),
        (lambda x: mx.nd.arange(0, 1, 0), "_arange.*step"),
        (lambda x: mx.nd.zeros((-1, 2)), "negative extent"),
        (lambda x: mx.nd.ones((0, 2)), "counts as unknown"),
        (lambda x: x[:0].max(), "max.*empty axis"),
        (lambda x: x.diag(3), "diag.*no diagonal 3"),
        (lambda x: x.astype("int32") / 0, "division by zero"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call(mx.nd.ones((2, 3)))


def test_a_graph_infers_the_length_of_a_range():
    total = mx.sym.var("x") + mx.sym.arange(2, step=3, infer_range=True)
    assert total.eval(x=mx.nd.zeros(3))[0].asnumpy().tolist() == [2, 5, 8]


def test_minus_one_is_an_unknown_extent_too():
    total = mx.sym.ones((2, -1)) + mx.sym.ones((3, 0)).transpose()
    assert total.eval()[0].shape == (2, 3)


@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize("kind", ["distinct", "some ties", "all ties", "nan", "infinite", "integers"])
def test_topk_of_long_lines_is_the_start_of_their_stable_order(kind, ascending):
    values = np.random.default_rng(0).normal(size=(2, 1237, 3)).astype("float32")
    values[0, -1], values[1, -2] = 9, -9
    values = {
        "distinct": values,
        "some ties": values.round(1),
        "all ties": values * 0,
        "nan": np.where(values > 3, np.nan, values),
        "infinite": np.where(abs(values) > 2.8, values * np.inf, values),
        "integers": (values * 100).astype("int64"),
    }[kind]
    keys = np.where(np.isnan(values), np.inf, values)
    order = np.argsort(keys if ascending else -keys, 1, kind="stable")
    for k in (1, 5, 30):
        found = mx.nd.topk(exact(values, values.dtype), axis=1, k=k, is_ascend=ascending)
        np.testing.assert_array_equal(found.asnumpy(), order[:, :k])


def test_set_value_fills_its_output():
    target = mx.nd.zeros((2, 3), dtype="int32")
    mx.nd._internal._set_value(7, out=target)
    assert target.asnumpy().tolist() == [[7] * 3] * 2


def test_the_slope_of_arcsinh_survives_huge_arguments():
    np.testing.assert_allclose(gradient(mx.nd.arcsinh, [-1e30, 0, 1e20]), [1e-30, 1, 1e-20], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_exp2_of_integers_gives_floats(dtype):
    assert mx.np.exp2(mx.np.array([-1, 40], dtype=dtype)).tolist() == [0.5, 2.0**40]


def test_the_gradient_of_gammaln_is_infinite_at_its_poles():
    x = mx.nd.array([0, -2, 1])
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.gammaln(x)
    y.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), [np.inf, np.inf, -np.euler_gamma], rtol=1e-6)


def test_hypot_has_no_slope_at_the_origin():
    a, b = mx.nd.array([0, 3, 0]), mx.nd.array([0, 4, np.nan])
    a.attach_grad()
    with mx.autograd.record():
        length = mx.nd.broadcast_hypot(a, b)
    length.backward()
    np.testing.assert_allclose([length.asnumpy(), a.grad.asnumpy()], [[0, 5, np.nan], [0, 0.6, np.nan]], rtol=1e-6)


def test_a_backward_operator_keeps_apart_inputs_that_are_one_symbol():
    x = mx.sym.var("x")
    gradients = mx.sym.contrib.backward_index_copy(mx.sym.var("g"), x, mx.sym.var("rows"), x)
    old, _, new = gradients.eval(g=mx.nd.array([1, 2]), x=mx.nd.zeros(2), rows=mx.nd.array([1, 0]))
    assert (old.asnumpy().tolist(), new.asnumpy().tolist()) == ([0, 0], [2, 1])
