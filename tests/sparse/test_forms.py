"""Each sparse form against the dense operator: storage type, values and gradients."""

import itertools
import warnings

import numpy as np
import pytest

import mxnet as mx
from glueball.ops import OPERATORS
from glueball.runtime.sparse import calls, elementwise
from mxnet._frontend import imperative, symbolic

D, R, C = "default", "row_sparse", "csr"
SHAPE = (7, 5)


def case(name, result, *inputs, **attrs):
    """An input is a storage type, a (storage type, shape), or an array of indices."""
    kinds = "-".join(x if isinstance(x, str) else x[0] if isinstance(x, tuple) else "indices" for x in inputs)
    return pytest.param(name, result, inputs, attrs, id=f"{name}-{kinds}-{'-'.join(map(str, attrs.values()))}")


def dot_cases():
    for first, second, wanted in itertools.product([False, True], [False, True], [None, D, R, C]):
        left, right = (5, 7) if first else (7, 5), (3, 5) if second else (5, 3)
        attrs = {"transpose_a": first, "transpose_b": second, "forward_stype": wanted}
        for other in (D, R):
            yield case("dot", wanted or (R if first and not second else D), (C, left), (other, right), **attrs)
        yield case("dot", wanted or (D if first else C), (D, left), (C, right), **attrs)
    yield case("dot", D, C, (D, (5,)))
    yield case("dot", D, C, (D, (5, 2, 3)))
    yield case("dot", R, C, (D, (7, 2, 3)), transpose_a=True)
    yield case("dot", D, (D, (2, 3, 5)), C, transpose_b=True)
    yield case("dot", D, (D, (7,)), C)


def either_format(s):
    yield from (case(name, s, s) for name in (*elementwise._KEEP_ZERO, "_copy", "BlockGrad", "make_loss", "zeros_like"))
    yield from (
        case(name, s, s, s) for name in ("elemwise_add", "elemwise_sub", "elemwise_mul", "_maximum", "_minimum")
    )
    yield from (case("cast_storage", to, s, stype=to) for to in (D, R, C))
    yield case("cast_storage", s, D, stype=s)
    yield case("Cast", s, s, dtype="float64")
    yield case("add_n", s, s, s, s)
    yield case("add_n", D, s, D, s)
    yield case("elemwise_mul", s, s, D)
    yield case("elemwise_mul", s, D, s)
    yield case("elemwise_sub", D, D, s)
    yield case("_mul_scalar", s, s, scalar=-2.5)
    yield case("_div_scalar", s, s, scalar=3)
    yield case("_plus_scalar", D, s, scalar=3)
    yield case("_minus_scalar", s, s, scalar=0)
    yield case("_greater_scalar", s, s, scalar=0.1)
    yield case("_lesser_equal_scalar", s, s, scalar=-0.1)
    yield case("clip", s, s, a_min=-0.2, a_max=0.3)
    yield case("_contrib_quadratic", s, s, a=2, b=3)
    yield case("shape_array", D, s)
    for name, axis, keepdims in itertools.product(("sum", "mean", "norm", "_square_sum"), (None, 0, 1), (False, True)):
        keeps_rows = (name, s, axis, keepdims) == ("_square_sum", R, 1, True)
        yield case(name, R if keeps_rows else D, s, axis=axis, keepdims=keepdims)
    yield case("norm", D, s, ord=1, axis=1)
    yield case("mean", D, s, axis=1, exclude=True)


ROW_NUMBERS = np.array([6, 0, 3, 3, 9, -2], "float32")
CASES = [
    *either_format(R),
    *either_format(C),
    *dot_cases(),
    *(case("broadcast_mul", C, C, (D, shape)) for shape in [(5,), (7, 1), (1, 1)]),
    *(case("take", C, C, ROW_NUMBERS, mode=mode) for mode in ("clip", "wrap")),
    *(case("_contrib_getnnz", D, C, axis=axis) for axis in (None, 0, 1)),
    case("sum", D, (R, (6, 2, 3)), axis=(0, 2)),
    case("_sparse_retain", R, R, ROW_NUMBERS),
    case("Embedding", D, ROW_NUMBERS, R, input_dim=7, output_dim=5),
    case("FullyConnected", D, C, (D, (3, 5)), (D, (3,)), num_hidden=3),
    case("slice", C, C, begin=(1, -4), end=(-1, 4)),
    case("slice", C, C, begin=(2,), end=(None,)),
    case("slice_axis", C, C, axis=1, begin=1, end=3),
    case("Concat", C, C, (C, (2, 5)), dim=0),
]


def draw(inputs, density):
    generator = np.random.default_rng(5)
    for one in inputs:
        if isinstance(one, np.ndarray):
            yield None, one
            continue
        stype, shape = one if isinstance(one, tuple) else (one, SHAPE)
        values = generator.uniform(-0.9, 0.9, shape).astype("float32")
        if stype != D:
            values[generator.random(shape if stype == C else shape[0]) >= density] = 0
        yield stype, values


def outcome(function, drawn, is_sparse):
    arrays = [mx.nd.array(values).tostype(stype if stype and is_sparse else D) for stype, values in drawn]
    for array in arrays:
        array.attach_grad(stype=D)
    with mx.autograd.record():
        result = function(*arrays)
    result.backward(mx.nd.array(np.random.default_rng(6).uniform(1, 2, result.shape), dtype=result.dtype))
    return result, [array.grad.asnumpy() for array in arrays]


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setattr(calls, "_reported", set())
    with warnings.catch_warnings():
        warnings.simplefilter("error", mx.nd.sparse.StorageFallbackWarning)
        yield


@pytest.mark.parametrize(("name", "stype", "inputs", "attrs"), CASES)
def test_a_form_agrees_with_the_dense_operator(name, stype, inputs, attrs):
    dense_attrs = attrs | {key: D for key in attrs if key.endswith("stype")}
    variables = [mx.sym.var(f"x{index}") for index in range(len(inputs))]
    graph = mx.nd.CachedOp(symbolic.apply(name, mx.sym.Symbol, *variables, **attrs))
    for density, function in [(0, None), (0.5, None), (1, None), (0.5, graph)]:
        drawn = list(draw(inputs, density))
        expected, slopes = outcome(lambda *x: imperative.apply(name, mx.nd.NDArray, *x, **dense_attrs), drawn, False)
        result, found = outcome(
            function or (lambda *x: imperative.apply(name, mx.nd.NDArray, *x, **attrs)), drawn, True
        )
        assert (result.stype, result.dtype, result.shape) == (stype, expected.dtype, expected.shape)
        if stype != D:
            result.check_format()
        for ours, theirs in zip([result.asnumpy(), *found], [expected.asnumpy(), *slopes]):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("width", [1, 3, 16, 127])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_products_of_every_width_on_any_number_of_threads(width, dtype, monkeypatch):
    from glueball.backends.cpu.threads import threads

    generator = np.random.default_rng(width)
    matrix = generator.integers(-2, 3, (150, 150)) * (generator.random((150, 150)) < 0.3)
    table = generator.integers(-2, 3, (150, width))
    operands = mx.nd.sparse.csr_matrix(matrix, dtype=dtype), mx.nd.array(table, dtype=dtype)
    for count, transposed in itertools.product((1, 3), (False, True)):
        monkeypatch.setattr(threads, "count", count)
        product = mx.nd.dot(*operands, transpose_a=transposed)
        assert product.dtype == np.dtype(dtype)
        np.testing.assert_array_equal(product.asnumpy(), (matrix.T if transposed else matrix) @ table)


def test_scatter_operators_change_only_what_is_stored():
    for stype, expected in [(R, [[0, 0], [1, 5]]), (C, [[0, 0], [0, 5]])]:
        array = mx.nd.array([[0, 0], [0, 4]]).tostype(stype)
        assert mx.nd._internal._scatter_plus_scalar(array, 1).asnumpy().tolist() == expected
        quotient = mx.nd._internal._scatter_elemwise_div(array, mx.nd.array([[0, 0], [1, 2]]))
        assert (quotient.stype, quotient.asnumpy().tolist()) == (stype, [[0, 0], [0, 2]])


def test_a_second_gradient_passes_through_a_sparse_product():
    matrix, weight = mx.nd.array([[0, 2], [3, 0], [0, 1]]).tostype(C), mx.nd.ones((2, 1))
    weight.attach_grad()
    with mx.autograd.record():
        [slope] = mx.autograd.grad(mx.nd.dot(matrix, weight) ** 2, [weight], create_graph=True)
    slope.backward()
    assert weight.grad.asnumpy().tolist() == [[18], [10]]


def test_falling_back_warns_once_at_the_callers_line(monkeypatch):
    matrix = mx.nd.eye(3).tostype(C)
    with pytest.warns(mx.nd.sparse.StorageFallbackWarning, match=r"exp has no sparse form for \(csr\)") as caught:
        results = [mx.nd.exp(matrix), mx.nd.exp(matrix), mx.nd.exp(matrix[1:])]
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_allclose(results[0].asnumpy(), np.exp(np.eye(3)), rtol=1e-6)
    monkeypatch.setenv("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", "0")
    assert (matrix > -1).asnumpy().all()


def test_the_sparse_namespaces_offer_the_same_operators():
    assert OPERATORS["_sparse_dot"] is OPERATORS["dot"]
    assert set(mx.sym.sparse.__all__) <= set(mx.nd.sparse.__all__)
    with mx.name.NameManager():
        assert mx.sym.sparse.dot().list_arguments() == ["dot0_lhs", "dot0_rhs"]
