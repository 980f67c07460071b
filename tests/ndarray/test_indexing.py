"""Indexing gives NumPy's results on every route: plain, on the tape and in a recorded graph."""

import numpy as np
import pytest

import mxnet as mx
from glueball.runtime import dispatch

SHAPE = (3, 4, 2, 5)
VALUES = np.arange(np.prod(SHAPE), dtype="float32").reshape(SHAPE)


def random_key(generator, masks):
    """Items for the leading axes and, after an ellipsis, for the trailing ones."""
    items, axis, count = [], 0, int(generator.integers(1, 4))
    while axis < len(SHAPE) and generator.random() < 0.85:
        extent = SHAPE[axis]
        kind = generator.choice(["int", "slice", "new", "list", "grid", "ellipsis", "mask" if masks else "int"])
        if kind == "new":
            items.append(None)
        elif kind == "ellipsis" and not any(item is ... for item in items):
            items.append(...)
            axis += int(generator.integers(0, len(SHAPE) - axis))
        elif kind == "slice":
            start, stop = (None if generator.random() < 0.5 else int(generator.integers(-6, 6)) for _ in range(2))
            items.append(slice(start, stop, [None, 2, -1, -3][generator.integers(4)]))
        elif kind in ("list", "grid"):
            indices = generator.integers(-extent, extent, (count,) if kind == "list" else (2, 1))
            items.append(indices.tolist() if kind == "list" else indices)
        elif kind == "mask":
            items.append(generator.permutation(extent) < (count if count <= extent else 1))
        else:
            items.append(int(generator.integers(-extent, extent)))
        axis += items[-1] is not None and items[-1] is not ...
    if any(item is ... for item in items):
        items += [slice(None)] * (len(SHAPE) - axis)
    return tuple(items)


def keys(count, masks=True):
    generator = np.random.default_rng(0)
    return [random_key(generator, masks) for _ in range(count)]


def with_arrays(key):
    """The key with its NumPy index arrays as float32 NDArrays, the way that MXNet programs hold indices."""
    return tuple(mx.nd.array(item) if isinstance(item, np.ndarray) and item.dtype.kind == "i" else item for item in key)


def test_reading_and_writing():
    for key in keys(300):
        x, expected = mx.nd.array(VALUES), VALUES.copy()
        np.testing.assert_array_equal(x[with_arrays(key)].asnumpy(), np.atleast_1d(VALUES[key]), strict=True)
        x[with_arrays(key)] = -x[key]
        expected[key] = -VALUES[key]
        np.testing.assert_array_equal(x.asnumpy(), expected)


@pytest.mark.parametrize("make", [mx.nd.array, mx.np.array], ids=["nd", "np"])
def test_gradients(make):
    for key in keys(150):
        x = make(VALUES)
        x.attach_grad()
        with mx.autograd.record():
            y = x[with_arrays(key)]
        selected = np.asarray(VALUES[key]) if make is mx.np.array else np.atleast_1d(VALUES[key])
        np.testing.assert_array_equal(y.asnumpy(), selected, strict=True)
        y.backward(make(selected + 1))
        expected = np.zeros_like(VALUES)
        np.add.at(expected, key, VALUES[key] + 1)
        np.testing.assert_array_equal(x.grad.asnumpy(), expected)


class Indexer(mx.gluon.HybridBlock):
    def __init__(self, key):
        super().__init__()
        self.key, self.runs = key, 0

    def forward(self, x):
        self.runs += 1
        key, y = with_arrays(self.key), x * 1
        y[key] = -x[key]
        return x[key] * 1, y


@pytest.mark.filterwarnings("error")
def test_in_a_hybridized_forward():
    for key in keys(60):
        block = Indexer(key)
        block.hybridize()
        block(mx.nd.zeros(SHAPE))
        selected, written = block(mx.nd.array(VALUES))
        expected = VALUES.copy()
        expected[key] = -VALUES[key]
        assert block.runs == 1
        np.testing.assert_array_equal(selected.asnumpy(), np.atleast_1d(VALUES[key]), strict=True)
        np.testing.assert_array_equal(written.asnumpy(), expected)


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize(
    ("key", "shares"),
    [
        (1, True),
        ((1, 2, 0, 3), True),
        ((None, slice(1, 3)), True),
        ((slice(0, 1), 2), True),
        (slice(None, None, 7), True),
        ((slice(None), 1), False),
        (slice(None, None, -1), False),
        ([0, 1], False),
    ],
)
def test_consecutive_basic_selections_share_memory(key, shares, recording):
    x = mx.nd.ones(SHAPE)
    x.attach_grad()
    with mx.autograd.record() if recording else mx.autograd.pause():
        y = x[key]
    x[:] = 2
    assert (y.asnumpy() == (2 if shares else 1)).all()


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize(
    "key",
    [3, -4, (0, 4), [0, 3], [-4], ([0], [4]), ([0, 1], [0, 1, 2]), (0,) * 5, (..., ...), np.ones(2, bool), 1.5, "a"],
    ids=str,
)
def test_a_bad_key_raises_and_writes_nothing(key, recording):
    x = mx.nd.array(VALUES)
    with pytest.raises(IndexError):
        x[key] = 0
    x.attach_grad()
    with pytest.raises(IndexError), mx.autograd.record() if recording else mx.autograd.pause():
        x[key]
    np.testing.assert_array_equal(x.asnumpy(), VALUES)


def test_masks_over_several_axes_and_none():
    x = mx.np.array(VALUES)
    x.attach_grad()
    for key in (VALUES > 50, (slice(None), VALUES[0, :, :, 0] > 12), True, (False, 1)):
        with mx.autograd.record():
            recorded = x[key]
        for selected in (x[key], recorded):
            np.testing.assert_array_equal(selected.asnumpy(), VALUES[key], strict=True)


def test_a_loop_over_an_integer_traces_once():
    x = mx.nd.ones((50, 50))
    x.attach_grad()
    with mx.autograd.record():
        total = x[0] + x[:, 0]
        traced = len(dispatch.programs)
        for index in range(1, 50):
            total = total + x[index] + x[:, index]
    assert len(dispatch.programs) == traced
    total.backward()
    assert (x.grad.asnumpy() == 2).all()


def test_values_are_converted_and_broadcast():
    x = mx.nd.zeros((2, 3), dtype="uint8")
    x[0] = -1
    x[1] = np.array([[[1.9, 2.1, 3.5]]])
    x[1, 2] = [7]
    assert x.asnumpy().tolist() == [[255, 255, 255], [1, 2, 7]]
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        x[0] = [1, 2]
    with pytest.raises(TypeError, match="only numbers"):
        x[0] = "1"


def test_an_overlapping_value_is_read_first():
    x = mx.nd.arange(5)
    x[1:] = x[:-1]
    assert x.asnumpy().tolist() == [0, 0, 1, 2, 3]


def test_writing_while_recording():
    x, buffer = mx.nd.ones((3,)), mx.nd.zeros((2, 3))
    x.attach_grad()
    with mx.autograd.record():
        buffer[0][:] = 5
        buffer[1] += 1
        assert buffer.asnumpy().tolist() == [[5, 5, 5], [1, 1, 1]]
        with pytest.raises(mx.MXNetError, match="autograd tracks"):
            x[0] = 2
        with pytest.raises(mx.MXNetError, match="part of an array"):
            buffer[0] = x
        buffer[:] = x
    buffer.backward()
    assert x.grad.asnumpy().tolist() == [2, 2, 2]
