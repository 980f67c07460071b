"""The dtypes, methods and NumPy protocols of `mx.np` arrays."""

import math
import pickle

import numpy as onp
import pytest

import mxnet as mx
from mxnet import np, npx


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("float16", "float32", "float32"),
        ("float16", "int64", "float16"),
        ("bool", "float32", "float32"),
        ("bool", "int8", "int8"),
        ("int8", "uint8", "int32"),
        ("int32", "int64", "int64"),
        ("bool", "bool", "bool"),
        ("float16", 2.5, "float16"),
        ("int8", 2, "int8"),
        ("int32", 2.5, "float64"),
        ("bool", 2, "int64"),
        ("float32", onp.float64(2), "float32"),
    ],
)
def test_promotion(left, right, expected):
    a, b = np.ones(2, left), np.ones(2, right) if isinstance(right, str) else right
    assert (a + b).dtype == (b * a).dtype == expected


def test_comparisons_do_not_wrap_or_truncate_the_number():
    x = np.array([0, 2], "uint8")
    assert (x == 256).tolist() == [False, False]
    assert (x > -1).tolist() == [True, True]
    assert (x >= 2.5).tolist() == [False, False]


def test_large_integers_stay_exact():
    x = np.array([2**60 + 1], "int64")
    assert [(x + 2).item(), np.rint(x).item(), np.around(x, 1).item(), x.sum().item()] == [2**60 + 3, *[2**60 + 1] * 3]


def test_narrow_bins_are_counted_without_overflow():
    assert np.bincount(np.zeros(300, "int8")).tolist() == [300]


def test_default_dtypes():
    made = [np.array([1]), np.array(onp.ones(1)), np.array(np.ones(1, "int8")), np.arange(2), np.full(1, True)]
    assert [x.dtype.name for x in made] == ["float32", "float64", "int8", "float32", "bool"]


def test_in_place_arithmetic_and_out_write_through_views():
    x = np.zeros((2, 2))
    row = x[1]
    row += np.ones(2, "float64")
    row *= [2, 3]
    np.negative(row, out=x[0])
    assert x.tolist() == [[-2, -3], [2, 3]]


def test_conversions_share_memory_and_gradients():
    x = mx.nd.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        y = (x.as_np_ndarray() ** 2).sum()
    y.backward()
    assert x.grad.asnumpy().tolist() == [2, 4]
    assert np.shares_memory(x.as_np_ndarray(), x.as_np_ndarray()[1:])
    assert type(x.as_np_ndarray().grad) is np.ndarray
    assert type(y.as_nd_ndarray()) is mx.nd.NDArray


def test_cumprod_has_a_gradient_at_zero():
    x = np.array([2, 0, 3])
    x.attach_grad()
    with mx.autograd.record():
        y = np.cumprod(x)
    y.backward()
    assert x.grad.tolist() == [1, 8, 0]


def test_python_protocols():
    x = np.array(2.5)
    assert (float(x), int(x), f"{x:.2f}", math.ceil(x).item(), round(x).item()) == (2.5, 2, "2.50", 3, 2)
    assert "abc"[np.array(1, "int32")] == "b"
    assert 3 in np.arange(4).reshape(2, 2)
    assert repr(np.ones((0, 2), "int8")) == "array([], shape=(0, 2), dtype=int8)"
    assert repr(np.array([1, 2])) == "array([1., 2.])"
    assert not hasattr(x, "relu")


def test_pickles_and_files_keep_scalars_and_empty_arrays(tmp_path):
    arrays = {"scalar": np.array(3, "int8"), "empty": np.ones((2, 0))}
    npx.save(tmp_path / "arrays", arrays)
    for loaded in (npx.load(tmp_path / "arrays"), pickle.loads(pickle.dumps(arrays))):
        assert {name: repr(x) for name, x in loaded.items()} == {name: repr(x) for name, x in arrays.items()}


def test_dlpack_shares_even_a_scalar():
    values = onp.array(3, "int64")
    x = npx.from_dlpack(values)
    values[...] = 4
    assert repr(x) == repr(npx.from_numpy(values.copy())) == "array(4, dtype=int64)"


def test_npx_serves_arrays_and_symbols():
    x = np.array([[-1, 2]])
    graph = mx.sym.npx.relu(mx.sym.var("x").as_np_ndarray(), name="rectified")
    assert (graph.name, type(graph)) == ("rectified", mx.sym.np._Symbol)
    assert repr(npx.relu(x)) == repr(mx.nd.npx.relu(x, name="rectified")) == "array([[0., 2.]])"
    assert mx.sym.np.ones(2, name="filled").name == "filled"


def test_numpy_functions_keep_the_gradient():
    x = np.array([[1, 2], [3, 4]])
    x.attach_grad()
    with mx.autograd.record():
        y = onp.sum(onp.concatenate([onp.float32(2) * x, onp.square(x) + onp.ones(2, "float32")]), 0, None, None, True)
    y.backward()
    assert (type(y), y.dtype, y.tolist()) == (np.ndarray, "float32", [[20, 34]])
    assert x.grad.tolist() == [[4, 6], [8, 10]]


def test_numpy_computes_what_has_no_counterpart():
    x = np.array([[1, 5], [3, 4]])
    assert repr(onp.median(x, 0)) == "array([2. , 4.5])"
    assert repr(onp.add.reduce(x)) == "array([4., 9.])"
    assert onp.sum(x, where=onp.array([True, False])) == 4
    assert onp.pad(x[0], 1, "wrap").tolist() == [5, 1, 5, 1]


def test_numpy_writes_where_it_is_told():
    x, plain = np.zeros((2, 2)), onp.ones(2, "float32")
    onp.fill_diagonal(x, 7)
    assert onp.logaddexp2(x[0], x[0], out=x[1]).tolist() == [8, 1]
    alias = plain
    plain += x[1]
    assert plain is alias
    assert (x.tolist(), plain.tolist()) == ([[7, 0], [8, 1]], [9, 2])


def test_numpy_never_drops_a_gradient_silently():
    x = np.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        assert np.allclose(x, x)
        with pytest.raises(ValueError, match="nanmax is computed by NumPy and has no gradient"):
            np.nanmax(x)


def test_a_symbol_of_one_output_is_no_list():
    x = mx.sym.var("x").as_np_ndarray()
    with pytest.raises(TypeError, match="length is not known"):
        list(x)
    with pytest.raises(IndexError, match="take"):
        x[x]
    assert len(mx.sym.npx.topk(x, ret_typ="both")) == 2


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ({"op_type": "unravel_index_fallback", "shape": (2, 3)}, (2, 2)),
        ({"op_type": "empty_like_fallback", "dtype": "None", "order": "C", "subok": False, "shape": (3, 1)}, (3, 1)),
    ],
)
def test_the_custom_operators_of_mxnets_graphs_run(attributes, shape):
    result = mx.nd.np._internal.Custom(np.array([1, 5], "int64"), **attributes)
    assert (result.shape, result.dtype) == (shape, "int64")
    assert "empty" in attributes["op_type"] or result.tolist() == [[0, 1], [1, 2]]


def test_a_0d_array_serves_as_an_attribute_unless_its_gradient_would_be_lost():
    x, two, fill = np.array([-4, 1, 3]), np.array(2, dtype="int64"), np.array(0.5)
    assert np.roll(x, two).tolist() == [1, 3, -4]
    assert np.tile(x, (two, 1)).shape == npx.one_hot(np.zeros(2), depth=two + 1).shape == (2, 3)
    for value in (0.5, 0.25):  # the same array again, with another value
        fill[...] = value
        assert np.full_like(x, fill).tolist() == [value] * 3
        assert npx.leaky_relu(x, slope=fill).tolist() == [-4 * value, 1, 3]
    fill.attach_grad()
    with mx.autograd.record(), pytest.raises(mx.MXNetError, match="slope"):
        npx.leaky_relu(x, slope=fill)
