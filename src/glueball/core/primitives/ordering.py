"""Sorting. The primitive gives positions; values follow by `gather`, and so does their gradient."""

import numpy as np

from glueball.core.dtypes import DType, int64
from glueball.core.extents import Extent, Shape, normalize_axis
from glueball.core.primitives.custom import stop_gradient
from glueball.core.primitives.elementwise import widen
from glueball.core.tensor import Primitive, Tensor


def integer_keys(x: np.ndarray) -> np.ndarray:
    """Integers that are ordered as `x` is, with both zeros equal and every NaN above infinity."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.itemsize}")
    highest = np.iinfo(bits.dtype).max
    magnitude = bits & highest
    return np.where(np.isnan(x), highest, np.where(bits < 0, -magnitude, magnitude))


def _few_leading(lines: np.ndarray, descending: bool, count: int) -> np.ndarray | None:
    """The first `count` positions of each row's order, by sorting only what passes a cheap bound. None if much does.

    A row is dealt into groups. `count` elements are at least as good as the count-th best of the groups' winners.
    """
    rows, extent = lines.shape
    groups = max(64, 4 * count)
    if extent < 8 * groups:
        return None
    whole = extent - extent % groups
    best_of = np.maximum if descending else np.minimum
    winners = best_of.reduce(lines[:, :whole].reshape(rows, -1, groups), axis=1)
    best_of(winners[:, : extent - whole], lines[:, whole:], out=winners[:, : extent - whole])
    if np.isnan(winners).any():
        return None
    winners.sort()
    passing = lines >= winners[:, -count, None] if descending else lines <= winners[:, count - 1, None]
    if np.count_nonzero(passing) > lines.size // 16:  # ties
        return None
    found = np.flatnonzero(passing)
    row, position = np.divmod(found, extent)
    keys = integer_keys(lines.ravel()[found])
    order = np.lexsort((~keys if descending else keys, row))
    return position[order[np.searchsorted(row, np.arange(rows))[:, None] + np.arange(count)]]


def _argsort(x: np.ndarray, axis: int, descending: bool, count: int) -> np.ndarray:
    if count == 1 and descending:  # NumPy's argmax too finds the first of equals, and takes NaN for the largest
        return np.argmax(x, axis, keepdims=True).astype(int64, copy=False)
    lines = np.ascontiguousarray(np.moveaxis(x, axis, -1))
    if lines.size and count:
        leading = _few_leading(lines.reshape(-1, lines.shape[-1]), descending, count)
        if leading is not None:
            return np.moveaxis(leading.reshape(*lines.shape[:-1], count), -1, axis)
    keys = integer_keys(lines)
    if descending:
        keys = ~keys
    extent = keys.shape[-1]
    if keys.itemsize > 4 or extent > 1 << 31:
        return np.moveaxis(np.argsort(keys, kind="stable")[..., :count], -1, axis)
    # With the position in its low bits each key is unique, so NumPy's unstable vector sorts give the stable order.
    packed = keys.astype(int64)
    packed <<= 31
    packed |= np.arange(extent)
    if 0 < count < extent:
        packed.partition(count - 1)
    leading = packed[..., :count]
    leading.sort()
    return np.moveaxis(leading & ((1 << 31) - 1), -1, axis)


def _positions_type(x: Tensor, axis: int, descending: bool, count: Extent) -> tuple[Shape, DType]:
    return (*x.shape[:axis], count, *x.shape[axis + 1 :]), int64


ARGSORT = Primitive("argsort", _positions_type, _argsort)


def argsort(x: Tensor, axis: int, descending: bool = False, count: Extent | None = None) -> Tensor:
    """The int64 positions that sort `axis`, or the first `count` of them. Ties keep their order; NaN is largest."""
    axis = normalize_axis(axis, x.ndim)
    count = x.shape[axis] if count is None else count
    return ARGSORT.bind(stop_gradient(widen(x)), axis=axis, descending=descending, count=count)
