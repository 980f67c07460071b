"""Each expression gives NumPy's values imperatively, as a saved graph of symbols, and in a recorded forward."""

import warnings

import numpy as onp
import pytest

import mxnet as mx
from mxnet import np

# `x` is (3, 4), `y` is (3, 4), `v` is (4,), and `at` holds the integers 2, 0, 2.
ANYWHERE = """
(2 - x) / (y * y + 1) ** 0.5 % 3; -abs(x) + +y; 2 ** x; np.exp2(x); 3 / (np.square(x) + 1); np.hypot(x, 2)
np.arctan2(1, x); np.copysign(2, x); np.maximum(x, v); np.minimum(0.5, x); np.deg2rad(np.fabs(x)); x.round(1)
(x > 0) & (y <= 0.5) | ~(1 < x); np.logical_xor(x > 0, at.sum() > 1); np.logical_or(x * (x > 0), 0); np.lcm(at, 3)
x.clip(-0.5, 0.5); np.clip(x, None, v); np.clip(x, 0, None); np.where(x > 0, x, v); np.where(x > 0, 1, y)
np.where(x > 0, x, 1); np.where(x > 0, 1, 2); np.nan_to_num(x); x.astype("int32"); x.copy()
x.sum(); x.sum(1, keepdims=True); np.prod(x, 0); x.max(1); np.min(x); (x > 0).any(0); (x > 0).all(); x.argmax(1)
x.mean((0, 1)); x.std(0, ddof=1); np.var(x); np.average(x, 1, v * v); x.cumsum(1); x.cumprod(0); np.diff(x, 2)
np.ediff1d(x, v, 1); np.percentile(x, 30, 1); np.quantile(x, 0.5); np.histogram(x, 3, (-1, 1))[0]
x.T; x.transpose(1, 0); x.reshape(2, -1); x.reshape((6, 2), order="F"); x.flatten(); np.ravel(x); x.swapaxes(0, 1)
np.moveaxis(x, 0, -1); np.expand_dims(x, 1).squeeze(); np.broadcast_to(v, (2, 4)); np.tile(v, (2, 2)); x.repeat(2, 1)
np.atleast_3d(x); np.concatenate([x, y], 1); np.append(x, v); np.stack([x, y], 2); np.vstack([x, v]); np.hstack([x, y])
np.dstack([x, y]); np.column_stack([v, v]); np.split(x, 2, 1)[1]; np.split(x, 1)[0]; np.array_split(x, 3, 1)[0]
np.hsplit(x, [1, 3])[1]; np.vsplit(x, 3)[2]; np.dsplit(x.reshape(1, 3, 4), 2)[1]
np.flip(x); np.fliplr(x); np.flipud(x); np.roll(x, 3, 1); np.rot90(x); np.pad(x, ((1, 0), (2, 2)), "reflect")
np.pad(x, ((1, 1), (0, 2)), constant_values=4); np.delete(x, 1, 0); np.delete(x, slice(1, 3)); np.insert(x, 1, v, 0)
np.insert(x, slice(0, 2), 9); np.insert(v, at, 9); np.resize(x, (5, 3))
np.diag(v, 1); np.diagflat(v); x.diagonal(1); np.trace(x); np.tril(x); np.take(x, at, 1); x.take(at); np.sort(x, None)
np.argsort(x, 0); np.unravel_index(at, (2, 2))[0]
x @ y.T; x.dot(v); np.inner(x, y); np.outer(v, x); np.vdot(x, y); np.tensordot(x, y, (0, 0)); np.polyval(v, x)
np.einsum("ij,kj,j->ik", x, y, v); np.einsum(x, [0, 1], v, [1], [0])
x + np.zeros((3, 4)); x * np.ones(4); x + np.full((1, 4), 2.5); x + np.arange(4); x + np.linspace(0, 1, 4)
x * np.eye(3, 4); v @ np.identity(4); x + np.logspace(0, 1, 4); x * np.hanning(4); x + np.ones_like(y)
x + np.indices((3, 4))[1]; x[1]; x[-1, ::-2]; x[:, None, 1:3]; x[..., -1]; x[None, ..., None, 2]; x[1:, 0][()]
"""
SHAPED_BY_VALUES = "np.unique(at); np.unique(at, return_counts=True)[1]; np.bincount(at); np.delete(x, at, 1)"
ARRAYS_ONLY = """
np.meshgrid(v, at)[1]; np.meshgrid(v, v, indexing="ij", sparse=True)[0]; np.broadcast_arrays(x, v)[1]; x[at]
x[at, at]; x[:, [0, 3]]; np.take(x, [1, 5]); x + [1, 2, 3, 4]; x * np.size(x) + np.ndim(x) + np.shape(x)[0]
np.diag_indices_from(x[:, :3])[1]
"""
READING_VALUES = """
x[x > 0]; np.nonzero(x > 0)[1]; np.where(x > 0)[0]; np.histogram(x, 3)[1]; np.isclose(x, y, atol=1); np.cov(x)
np.nanmax(x, 0); np.searchsorted(np.sort(v), x)
"""


def each(*tables):
    return pytest.mark.parametrize(
        "text", [one.strip() for one in ";".join(tables).replace("\n", ";").split(";") if one.strip()]
    )


def numpy_inputs():
    generator = onp.random.default_rng(0)
    x, y, v = (generator.normal(size=shape).astype("float32") for shape in ((3, 4), (3, 4), 4))
    return {"x": x, "y": y, "v": v, "at": onp.array([2, 0, 2])}


def arrays():
    return {name: np.array(values) for name, values in numpy_inputs().items()}


def assert_as_in_numpy(result, text):
    expected = eval(text, {"np": onp}, numpy_inputs())
    assert type(result) is np.ndarray
    assert result.shape == expected.shape
    assert (result.dtype == bool) == (expected.dtype == bool)
    onp.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-5, atol=1e-6)


@each(ANYWHERE, SHAPED_BY_VALUES, ARRAYS_ONLY, READING_VALUES)
def test_on_arrays_even_without_set_np(text):
    assert_as_in_numpy(eval(text, {"np": np}, arrays()), text)


@each(ANYWHERE, SHAPED_BY_VALUES)
@mx.use_np
def test_on_symbols(text):
    inputs = arrays()
    composed = eval(text, {"np": mx.sym.np}, {name: mx.sym.var(name).as_np_ndarray() for name in inputs})
    assert type(composed) is mx.sym.np._Symbol
    graph = mx.sym.load_json(composed.tojson()).as_np_ndarray()
    block = mx.gluon.SymbolBlock(graph, [mx.sym.var(name).as_np_ndarray() for name in graph.list_inputs()])
    assert_as_in_numpy(block(*[inputs[name] for name in graph.list_inputs()]), text)


@each(ANYWHERE, ARRAYS_ONLY)
@mx.use_np
def test_in_a_recorded_forward(text):
    calls = []

    class Expression(mx.gluon.HybridBlock):
        def forward(self, x, y, v, at):
            calls.append(text)
            return eval(text, {"np": np}, {"x": x, "y": y, "v": v, "at": at})

    block = Expression()
    block.hybridize()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        block(*arrays().values())
        assert_as_in_numpy(block(*arrays().values()), text)
    assert len(calls) == 1


@pytest.mark.parametrize("seed", range(40))
def test_einsum_of_random_subscripts(seed):
    generator = onp.random.default_rng(seed)
    extents = dict(zip("abcde", generator.integers(0 if seed % 8 == 0 else 1, 4, 5)))
    terms = ["".join(generator.choice(list(extents), generator.integers(4))) for _ in range(generator.integers(1, 5))]
    used = sorted(set("".join(terms)))
    subscripts = ",".join(terms) + "->" + "".join(generator.permutation(used)[: generator.integers(len(used) + 1)])
    operands = [generator.normal(size=[extents[label] for label in term]) for term in terms]
    result = np.einsum(subscripts, *map(np.array, operands))
    expected = onp.einsum(subscripts, *operands)
    assert result.shape == expected.shape
    onp.testing.assert_allclose(result.asnumpy(), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
@each("""
x + 1; x * x; np.exp(x); x.sum(); x.prod(); x.T; x.reshape(-1); np.stack([x, x]); np.cumsum(x); np.flip(x)
np.tile(x, 2); np.repeat(x, 2); np.sort(x, None); np.argsort(x, None); np.unique(x); np.outer(x, x); (x > 0).all()
np.insert(x, 0, 1); np.where(x > 0, x, 0); np.squeeze(x); np.zeros_like(x); np.ediff1d(x); np.diagflat(x); x[...]
np.roll(x, 1)
""")
def test_scalars_and_empty_arrays(text, shape):
    values = onp.full(shape, 1.5, "float32")
    result, expected = eval(text, {"np": np, "x": np.array(values)}), eval(text, {"np": onp, "x": values})
    assert result.shape == expected.shape
    onp.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("x + v[:3]", mx.MXNetError, "do not broadcast"),
        ("x @ y", mx.MXNetError, "columns"),
        ("x[:0].max()", ValueError, "empty axis"),
        ("np.zeros((2, -1))", ValueError, "negative"),
        ("np.zeros(2, order='F')", NotImplementedError, "order"),
        ("np.exp(x, where=False)", NotImplementedError, "where"),
        ("np.split(x, 3, 1)", ValueError, "3 equal pieces"),
        ("np.take(x, [12])", IndexError, "out of range"),
        ("np.insert(v, at + 3, 0)", IndexError, "position 5"),
        ("np.delete(v, 4)", IndexError, "position 4"),
        ("np.percentile(x, 101)", ValueError, "between 0 and 100"),
        ("np.bincount(-at)", ValueError, "negative"),
        ("np.unravel_index(at, (2,))", ValueError, "outside"),
        ("np.einsum('ij,jk', x, y)", mx.MXNetError, "labelled 'j'"),
        ("np.einsum('ij->k', x)", ValueError, "result"),
        ("np.einsum('i', x)", ValueError, "each of its array's axes"),
        ("np.pad(x, 1, 'mean')", NotImplementedError, "mode"),
        ("np.pad(x, 1, 'edge', constant_values=5)", ValueError, "constant_values"),
        ("np.bitwise_and(x, 1)", mx.MXNetError, "integers"),
        ("x + mx.sym.var('s').as_np_ndarray()", TypeError, "must be an array"),
        ("mx.npx.constraint_check(x > 0, 'not positive')", ValueError, "not positive"),
        ("mx.nd.np._internal.boolean_mask_assign_tensor(v, v > 9, v)", ValueError, "4 slices"),
    ],
)
def test_errors_name_their_cause(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"np": np, "mx": mx}, arrays())


@pytest.mark.parametrize("interpolation", ["lower", "higher", "nearest", "midpoint"])
@pytest.mark.parametrize("last", [3, 7, 100])
def test_a_quantile_that_falls_on_an_element_is_that_element(interpolation, last):
    values, ranks = np.arange(last + 1), list(range(last + 1))
    assert np.quantile(values, onp.array(ranks) / last, interpolation=interpolation).tolist() == ranks
    assert np.quantile(values, 1 / last, interpolation=interpolation).item() == 1
    assert np.percentile(values, 100 * onp.array(ranks) / last, interpolation=interpolation).tolist() == ranks


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64"])
@pytest.mark.parametrize("own_shape", [(), (0,), (2, 2)])
def test_empty_like_keeps_the_dtype_in_another_shape(dtype, own_shape):
    made = np.empty_like(np.ones(own_shape, dtype), shape=(3,))
    assert (made.shape, made.dtype) == ((3,), dtype)
