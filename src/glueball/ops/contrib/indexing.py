"""Positions as values, and selecting or replacing whole slices."""

import functools
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int64, is_float
from glueball.core.errors import IndexOutOfRange, require
from glueball.core.extents import agree_shapes, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints, Placement
from glueball.ops.record import operator
from glueball.ops.tensor.creation import progression


@operator("_contrib_arange_like", "_npx_arange_like", precision="full")
def arange_like(
    data: Tensor,
    *,
    start: float = 0.0,
    step: float = 1.0,
    repeat: int = 1,
    ctx: Placement = "",
    axis: int | None = None,
) -> Tensor:
    """Evenly spaced numbers, each `repeat` times, in the shape of the data, or as many as it has along `axis`."""
    require(repeat > 0, f"repeat must be positive, not {repeat}")
    shape = data.shape if axis is None else (data.shape[normalize_axis(axis, data.ndim)],)
    number = float if is_float(data.dtype) else int
    values = progression(number(start), number(step), size_of(shape), repeat)
    return p.reshape(p.cast(values, data.dtype), shape)


@operator("_contrib_index_array")
def index_array(data: Tensor, *, axes: Ints | None = None) -> Tensor:
    """Each element's int64 position along `axes` (by default all), in a new last axis."""
    chosen = range(data.ndim) if axes is None else axes
    columns = [p.expand_dims(p.broadcast_to(p.positions(data.shape, axis), data.shape), -1) for axis in chosen]
    return p.concatenate(columns, -1) if columns else p.full((*data.shape, 0), 0, int64)


def last_writers(indices: np.ndarray, extent: int) -> np.ndarray:
    if len(wrong := indices[(indices < 0) | (indices >= extent)]):
        raise IndexOutOfRange(f"index {wrong[0]} is out of range for {extent} rows")
    writers = np.full(extent, -1)
    np.maximum.at(writers, indices, np.arange(len(indices)))
    return writers


@operator("_contrib_index_copy")
def index_copy(old_tensor: Tensor, index_vector: Tensor, new_tensor: Tensor) -> Tensor:
    """`old_tensor` with row `index_vector[i]` replaced by row `i` of `new_tensor`. Of equal indices the last wins."""
    require(index_vector.ndim == 1 and old_tensor.ndim >= 1, "the indices must be a vector, into at least 1 dimension")
    due = (*index_vector.shape, *old_tensor.shape[1:])
    agree_shapes(new_tensor.shape, due, "new_tensor must have one row of old_tensor's shape for each index")
    if due[0] == 0:
        return old_tensor
    function = functools.partial(last_writers, extent=old_tensor.shape[0])
    [writers] = p.host_call(function, [p.cast(index_vector, int64)], [(old_tensor.shape[:1], int64)])
    writers = p.reshape(writers, (*writers.shape, *[1] * (old_tensor.ndim - 1)))
    return p.where(writers < 0, old_tensor, p.gather(new_tensor, p.maximum(writers, 0), 0))


def _count_selected(at: Any, data: np.ndarray, index: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(index))]


@operator("_contrib_boolean_mask", "_npi_boolean_mask", measure=_count_selected)
def boolean_mask(data: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    """The slices along `axis` at which the vector `index` is not zero."""
    axis = normalize_axis(axis, data.ndim)
    agree_shapes(index.shape, data.shape[axis : axis + 1], f"index must have one element for each along axis {axis}")
    [selected] = p.host_call(np.flatnonzero, [index], [((context.free_extent(),), int64)])
    return p.take(data, selected, axis)
