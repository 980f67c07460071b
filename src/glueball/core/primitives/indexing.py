"""Reading and accumulating at computed positions. Indices lie in [0, extent); any other raises an error."""

import numpy as np

from glueball.core.dtypes import DType, int64
from glueball.core.errors import IndexOutOfRange, require
from glueball.core.extents import Extent, Shape, broadcast_shapes, normalize_axis, size_of
from glueball.core.primitives.elementwise import cast, narrow, widen
from glueball.core.primitives.movement import broadcast_to, reshape
from glueball.core.primitives.reduction import sum_to
from glueball.core.tensor import Primitive, Tensor

INDEX_OUT_OF_RANGE = "an index is out of range"


def _with_extent(shape: Shape, axis: int, extent: Extent) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def check_indices(indices: np.ndarray, extent: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < extent:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise IndexOutOfRange(f"{INDEX_OUT_OF_RANGE}: {wrong} for an axis of extent {extent}")


def _gather_type(x: Tensor, indices: Tensor, axis: int) -> tuple[Shape, DType]:
    require(x.ndim == indices.ndim, f"indices of shape {indices.shape} need as many dimensions as {x.shape}")
    return broadcast_shapes(_with_extent(x.shape, axis, 1), indices.shape), x.dtype


def _gather(x: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
    shape = np.broadcast_shapes(_with_extent(x.shape, axis, 1), indices.shape)
    if 0 in shape:
        return np.empty(shape, x.dtype)
    check_indices(indices, x.shape[axis])
    if indices.size == indices.shape[axis]:
        return np.take(x, indices.ravel(), axis)
    return np.take_along_axis(x, indices, axis)


def _scatter_add(updates: np.ndarray, indices: np.ndarray, axis: int, extent: int) -> np.ndarray:
    shape = _with_extent(updates.shape, axis, extent)
    result = np.zeros(shape, updates.dtype)
    if not updates.size:
        return result
    check_indices(indices, extent)
    # One flat index takes NumPy's fast path for unbuffered addition.
    grid: list[np.ndarray] = list(np.indices(updates.shape, sparse=True))
    grid[axis] = indices
    flat = sum(index * size_of(shape[position + 1 :]) for position, index in enumerate(grid))
    np.add.at(result.reshape(-1), np.broadcast_to(flat, updates.shape).ravel(), updates.ravel())
    return result


GATHER = Primitive(
    "gather",
    _gather_type,
    _gather,
    lambda g, out, x, indices, axis: (sum_to(scatter_add(g, indices, axis, x.shape[axis]), x.shape), None),
)
SCATTER_ADD = Primitive(
    "scatter_add",
    lambda updates, indices, axis, extent: (_with_extent(updates.shape, axis, extent), updates.dtype),
    _scatter_add,
    lambda g, out, updates, indices, axis, extent: (broadcast_to(gather(g, indices, axis), updates.shape), None),
)
SCATTER_ROWS = Primitive(
    "scatter_rows",
    lambda values, rows, height: ((height, *values.shape[1:]), values.dtype),
    lambda values, rows, height: _scatter_add(values, rows.reshape(-1, *[1] * (values.ndim - 1)), 0, height),
    lambda g, out, values, rows, height: (take(g, rows, 0), None),
)


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`x[..., indices[..., j, ...], ...]` along `axis`. The other axes of the two broadcast."""
    return GATHER.bind(x, cast(indices, int64), axis=normalize_axis(axis, x.ndim))


def scatter_add(updates: Tensor, indices: Tensor, axis: int, extent: Extent) -> Tensor:
    """The transpose of `gather`: zeros with `extent` along `axis`, to which each update is added at its index."""
    require(updates.ndim == indices.ndim, "the updates and their indices must have the same number of dimensions")
    axis = normalize_axis(axis, updates.ndim)
    updates = broadcast_to(updates, broadcast_shapes(updates.shape, indices.shape))
    indices = broadcast_to(cast(indices, int64), _with_extent(indices.shape, axis, updates.shape[axis]))
    return narrow(SCATTER_ADD.bind(widen(updates), indices, axis=axis, extent=extent), updates.dtype)


def scatter_rows(values: Tensor, rows: Tensor, height: Extent) -> Tensor:
    """`scatter_add` of whole rows. A gradient that ends in these reaches the tape as rows, never as a dense array."""
    return SCATTER_ROWS.bind(values, cast(rows, int64), height=height)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take`: the shape of `indices` replaces `axis`."""
    axis = normalize_axis(axis, x.ndim)
    picked = gather(x, reshape(indices, _with_extent((1,) * x.ndim, axis, indices.size)), axis)
    return reshape(picked, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
