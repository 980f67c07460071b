"""NDArray's memory, methods and copies, and the hand-written functions of `mx.nd`."""

import copy
import pickle
import struct

import numpy as np
import pytest

import mxnet as mx
from mxnet._frontend.taped_graph import taped_graph


def cube():
    return mx.nd.arange(6).reshape(1, 2, 3)


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize(
    ("method", "shape", "shares"),
    [
        (lambda x: x.reshape(-3, 0), (2, 3), True),
        (lambda x: x.reshape(shape=(-1, 0), reverse=True), (2, 3), True),
        (lambda x: x.flatten(), (1, 6), False),
        (lambda x: x.flatten(inplace=True), (1, 6), True),
        (lambda x: x.expand_dims(-1), (1, 2, 3, 1), False),
        (lambda x: x.expand_dims(-1, inplace=True), (1, 2, 3, 1), True),
        (lambda x: x.squeeze(), (2, 3), False),
        (lambda x: x.squeeze(0, inplace=True), (2, 3), True),
        (lambda x: x.astype("float32"), (1, 2, 3), False),
        (lambda x: x.astype("float32", copy=False), (1, 2, 3), True),
        (lambda x: x.as_np_ndarray().as_nd_ndarray(), (1, 2, 3), True),
        (lambda x: x.as_in_context(mx.cpu(1)), (1, 2, 3), False),
        (lambda x: x.broadcast_to((1, 1, 2, 3)), (1, 1, 2, 3), False),
        (lambda x: x.T, (3, 2, 1), False),
        (mx.nd.array, (1, 2, 3), False),
    ],
)
def test_which_methods_share_memory(method, shape, shares, recording):
    x = cube()
    x.attach_grad()
    with mx.autograd.record() if recording else mx.autograd.pause():
        y = method(x)
    if recording:
        y.backward()
        assert (x.grad.asnumpy() == 1).all()
    x[:] = -1
    assert y.shape == shape
    assert (y.asnumpy() == -1).all() == shares


def test_every_write_changes_the_stamp():
    x = mx.nd.ones((2, 3))
    writes = [
        lambda: x.__setitem__([0], 2),
        lambda: x[1].__iadd__(1),
        lambda: mx.nd.exp(x, out=x),
        lambda: x.reshape(-1).slice_assign_scalar(0, (1,), (2,), (1,)),
        lambda: mx.nd.ones((2, 3)).copyto(x.detach()),
    ]
    for write in writes:
        before = x._stamp()
        write()
        assert x._stamp() != before


def test_in_place_arithmetic_keeps_the_array():
    x = original = mx.nd.array([[1, 2], [3, 4]])
    x += x[0]  # the second row must get the first as it was
    x *= 3
    x -= 1
    x /= mx.nd.array([[1], [2]])
    x %= 6
    assert x is original
    assert x.asnumpy().tolist() == [[5, 5], [5.5, 2.5]]
    with pytest.raises(mx.MXNetError, match="result's shape"):
        x += mx.nd.ones((2, 2, 2))


def test_an_operator_without_inputs_fills_out_as_it_is():
    out = mx.nd.zeros((2, 2), dtype="int32")
    assert mx.nd._internal._ones(out=out) is out
    assert out.asnumpy().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_off_the_tape(duplicate):
    for x in (mx.nd.array([[1, 2]], mx.cpu(1), "int8")[0], mx.np.array(2.5), mx.np.zeros((0, 2))):
        x.attach_grad()
        y = duplicate(x)
        assert (type(y), y.ctx, y.grad) == (type(x), x.ctx, None)
        np.testing.assert_array_equal(y.asnumpy(), x.asnumpy(), strict=True)
        y[...] = 7
        assert not (x.asnumpy() == 7).any()


def test_a_pickle_of_mxnet_opens():
    stored = struct.pack("<Iiiqiii2f", 0xF993FAC9, 0, 1, 2, 1, 0, 0, 1.5, -2)

    class Pickled:
        def __reduce__(self):
            return mx.nd.NDArray, (None,), {"handle": bytearray(stored)}

    assert pickle.loads(pickle.dumps(Pickled())).asnumpy().tolist() == [1.5, -2]
    assert mx.nd.array([1.5, -2]).__reduce__()[2]["handle"] == stored


@pytest.mark.parametrize(
    ("name", "formula"),
    {
        "add": np.add,
        "subtract": np.subtract,
        "multiply": np.multiply,
        "divide": np.divide,
        "true_divide": np.divide,
        "modulo": np.mod,
        "power": np.power,
        "maximum": np.maximum,
        "minimum": np.minimum,
        "equal": np.equal,
        "not_equal": np.not_equal,
        "greater": np.greater,
        "greater_equal": np.greater_equal,
        "lesser": np.less,
        "lesser_equal": np.less_equal,
        "logical_and": np.logical_and,
        "logical_or": np.logical_or,
        "logical_xor": np.logical_xor,
    }.items(),
)
def test_binary_functions_take_arrays_and_numbers(name, formula):
    function, x = getattr(mx.nd, name), mx.nd.array([1, 2, 3])
    for lhs, rhs in ((x, x[::-1]), (x, 2), (np.float32(2), x), (3, 2)):
        np.testing.assert_allclose(np.asarray(function(lhs, rhs)), formula(np.asarray(lhs), np.asarray(rhs)), rtol=1e-6)
    with pytest.raises(TypeError, match="not NDArray and list"):
        function(x, [1])


def test_functions_that_choose_an_operator():
    x = cube()
    np.testing.assert_array_equal(mx.nd.moveaxis(x, (0, 1), (-1, 0)), np.moveaxis(x.asnumpy(), (0, 1), (-1, 0)))
    assert mx.nd.concatenate([x, x], axis=2).shape == (1, 2, 6)
    assert mx.nd.concatenate([x], always_copy=False) is x
    assert [piece.shape for piece in x.split_v2((1,), axis=2)] == [(1, 2, 1), (1, 2, 2)]
    assert [piece.shape for piece in x.split_v2(2, axis=1, squeeze_axis=True)] == [(1, 3), (1, 3)]
    assert [part.asnumpy().tolist() for part in mx.nd.histogram(x, 2)] == [[3, 3], [0, 2.5, 5]]
    assert mx.nd.onehot_encode(mx.nd.array([1, 0]), mx.nd.ones((2, 2))).asnumpy().tolist() == [[0, 1], [1, 0]]
    for call in (lambda: x.split_v2(2, axis=2), lambda: mx.nd.moveaxis(x, 3, 0), lambda: x.broadcast_to((2, 2))):
        with pytest.raises(ValueError, match=r"split_v2|moveaxis|broadcast_to"):
            call()


def test_the_helpers_of_indexing():
    assert mx.nd.indexing_key_expand_implicit_axes((..., 1, None), (2, 3)) == ((slice(None), 1, None), -1)
    assert [mx.nd.get_indexing_dispatch_code(key) for key in ((1, slice(2)), (1, [0]))] == [0, 1]
    assert mx.nd.get_oshape_of_gather_nd_op((2, 3, 4), (2, 5, 6)) == (5, 6, 4)


def test_array_refuses_what_is_no_table_of_numbers():
    for source in ([[1], [1, 2]], ["a"]):
        with pytest.raises(TypeError, match="equal lengths"):
            mx.nd.array(source)


@pytest.mark.slow
def test_more_than_four_billion_elements():
    rows, columns = 2**16 + 1, 2**16
    x = mx.nd.zeros((rows, columns), dtype="uint8")
    x[-1, -1] = 5
    x += 1
    assert x.size_array().asscalar() == rows * columns > 2**32
    assert x.max().asscalar() == 6
    assert x.max(axis=1)[-2:].asnumpy().tolist() == [1, 6]
    assert x.slice((rows - 1, columns - 2), (None, None)).asnumpy().tolist() == [[1, 6]]
    assert mx.nd.gather_nd(x, mx.nd.array([[-1], [-1]])).asscalar() == 6
    assert x.reshape(-1).take(mx.nd.array([rows * columns - 1], dtype="int64")).asscalar() == 6


def test_a_cached_symbol_computes_and_differentiates():
    function = mx.nd.CachedOp(mx.sym.var("a") * mx.sym.var("b") + 1, [("static_alloc", True)])
    a, b, out = mx.nd.array([1, 2]), mx.nd.array([3, 4]), mx.nd.zeros(2)
    a.attach_grad()
    with mx.autograd.record():
        assert function(a, b, out=out) is out
    out.backward()
    assert (out.asnumpy().tolist(), a.grad.asnumpy().tolist()) == ([4, 9], [3, 4])
    with pytest.raises(mx.MXNetError, match=r"2 arrays \(a, b\)"):
        function(a)


def test_the_tape_as_a_graph():
    x, constant = mx.nd.array([1, 2]), mx.nd.array([3, 4])
    x.attach_grad()
    with mx.autograd.record():
        y = (x * x + 2 * x - constant).sum(axis=0)
    symbol = mx.sym.Symbol([taped_graph(y)])
    assert mx.nd.CachedOp(symbol)(x * 2, constant).asscalar() == 25


def test_full_broadcasts_an_array():
    filled = mx.nd.full((2, 2), mx.nd.array([1, 2]), dtype="int32")
    assert (filled.asnumpy().tolist(), filled.dtype, filled.writable) == ([[1, 2], [1, 2]], np.int32, True)


def test_reshape_refuses_an_argument_after_the_shape():
    with pytest.raises(TypeError, match="takes a shape and `reverse`"):
        mx.nd.ones((2, 3)).reshape((0, -1), True)


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_full_fills_out_in_its_own_dtype(dtype):
    out = mx.nd.zeros(2, dtype=dtype)
    assert mx.nd.full((2,), 2**24 + 1, out=out) is out
    assert out.asnumpy().tolist() == [2**24 + 1] * 2
