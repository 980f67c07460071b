"""Cutting arrays apart and joining them."""

from itertools import zip_longest

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, is_known, larger, normalize_axes, normalize_axis, smaller
from glueball.core.primitives.movement import slice_bounds
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints, OptionalInts, Scalar
from glueball.ops.record import operator


def _region(shape: Shape, begin: OptionalInts, end: OptionalInts, step: OptionalInts) -> tuple[Shape, Shape, Shape]:
    """The start, count and step that the slices select on every axis."""
    step = () if step == (None,) else step  # how `step=None` is parsed
    require(len(begin) == len(end) and len(step) in (0, len(begin)), "begin, end and step must be equally long")
    require(len(begin) <= len(shape), f"{len(begin)} slices are too many for {len(shape)} dimensions")
    bounds = [slice_bounds(slice(*key), extent) for extent, *key in zip_longest(shape, begin, end, step)]
    starts, counts, steps = zip(*bounds) if bounds else ((), (), ())
    return starts, counts, steps


@operator("slice", "crop", "_npx_slice", "_npi_slice")
def slice_(data: Tensor, *, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()) -> Tensor:
    """`data[begin[0]:end[0]:step[0], …]` over the leading axes."""
    return p.strided_slice(data, *_region(data.shape, begin, end, step))


@operator("_slice_assign", "_crop_assign", "_npi_slice_assign")
def slice_assign(
    lhs: Tensor, rhs: Tensor, *, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()
) -> Tensor:
    """`lhs`, with `rhs` in the region that `slice` would read."""
    starts, counts, steps = _region(lhs.shape, begin, end, step)
    agree_shapes(rhs.shape, counts, "rhs must have the shape of the region")
    return p.overwrite(lhs, rhs, starts, steps)


@operator("_slice_assign_scalar", "_crop_assign_scalar", "_npi_slice_assign_scalar", same_shape=True)
def slice_assign_scalar(
    data: Tensor, *, scalar: Scalar = 0, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()
) -> Tensor:
    """The array, with one number throughout the region that `slice` would read."""
    starts, counts, steps = _region(data.shape, begin, end, step)
    return p.overwrite(data, p.full(counts, scalar, data.dtype), starts, steps)


@operator("slice_like")
def slice_like(data: Tensor, shape_like: Tensor, *, axes: Ints = ()) -> Tensor:
    """The leading corner of `data` that is as large as `shape_like` on `axes`, all by default."""
    require(axes or data.ndim == shape_like.ndim, "without axes, the inputs must have the same number of dimensions")
    for axis in axes or range(data.ndim):
        axis = normalize_axis(axis, data.ndim)
        data = p.slice_axis(data, axis, 0, shape_like.shape[normalize_axis(axis, shape_like.ndim)])
    return data


@operator("reverse", "flip", same_shape=True)
def reverse(data: Tensor, *, axis: Ints) -> Tensor:
    """The elements in the opposite order along each of the given axes."""
    return p.flip(data, axis)


@operator("slice_axis")
def slice_axis(data: Tensor, *, axis: int, begin: int, end: int | None) -> Tensor:
    """The elements from `begin` up to `end` of one axis. Negative bounds count from its end."""
    extent = data.shape[normalize_axis(axis, data.ndim)]
    start = begin + extent if begin < 0 else begin
    stop = extent if end is None else end + extent if end < 0 else end
    require(not is_known(start, stop, extent) or 0 <= start <= stop <= extent,
            f"[{begin}, {end}) must lie within the {extent} elements of axis {axis}")  # fmt: skip
    return p.slice_axis(data, axis, start, stop - start)


@operator("Concat", "concat", count_attribute="num_args")
def concat(*data: Tensor, dim: int = 1) -> Tensor:
    """The arrays joined along axis `dim`."""
    return p.concatenate(data, dim)


@operator("stack", count_attribute="num_args")
def stack(*data: Tensor, axis: int = 0) -> Tensor:
    """Arrays of one shape, joined along a new axis."""
    return p.concatenate([p.expand_dims(x, axis) for x in data], axis)


@operator("SliceChannel", "split", outputs=lambda at: [f"output{index}" for index in range(at.num_outputs)])
def split(data: Tensor, *, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> list[Tensor]:
    """Equal pieces along `axis`, which `squeeze_axis` removes."""
    require(num_outputs > 0, "num_outputs must be positive")
    extent = data.shape[normalize_axis(axis, data.ndim)]
    count = 1 if squeeze_axis else extent // num_outputs
    agree(count * num_outputs, extent, f"axis {axis} must hold {num_outputs} pieces of {count}")
    pieces = p.split(data, [count] * num_outputs, axis)
    return [p.squeeze(piece, axis) for piece in pieces] if squeeze_axis else pieces


@operator("_split_v2", "_npi_split", outputs=lambda at: at.sections if at.sections > 0 else len(at.indices))
def split_at(
    data: Tensor, *, indices: Ints, axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> list[Tensor]:
    """The pieces of `axis` that start at `indices`; or `sections` pieces, of which the first may be one longer."""
    require(sections > 0 or indices, "give the indices at which the pieces start, or a positive number of sections")
    axis = normalize_axis(axis, data.ndim)
    extent = data.shape[axis]
    if sections > 0:
        pieces = p.split(data, [(extent + sections - 1 - index) // sections for index in range(sections)], axis)
    elif indices[0] == 0 and list(indices) == sorted(indices) and (not is_known(extent) or indices[-1] <= extent):
        pieces = p.split(data, [stop - start for start, stop in zip(indices, (*indices[1:], extent))], axis)
    else:
        keys = map(slice, indices, (*indices[1:], None))
        pieces = [p.slice_axis(data, axis, *slice_bounds(key, extent)) for key in keys]
    return [p.squeeze(piece, axis) for piece in pieces] if squeeze_axis else pieces


@operator("diag")
def diag(data: Tensor, *, k: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal `k` above the main one, as a new last axis; or for a vector, the matrix with it on that diagonal."""
    if data.ndim == 1:
        side = data.shape[0] + abs(k)
        flat = p.overwrite(p.full((side * side,), 0, data.dtype), data, [k if k > 0 else -k * side], [side + 1])
        return p.reshape(flat, (side, side))
    result = diagonal(data, k, axis1, axis2)
    require(context.is_np_shape() or result.shape[-1] != 0, f"there is no diagonal {k}")
    return result


def diagonal(x: Tensor, offset: int, first_axis: int, second_axis: int) -> Tensor:
    """In a flattened matrix, a diagonal is a slice whose step is one more than a row."""
    pair = normalize_axes((first_axis, second_axis), x.ndim)
    x = p.transpose(x, [*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    *batch, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = smaller(rows - row, columns - column)
    count = larger(count, 0) if offset else count
    flat = p.reshape(x, (*batch, rows * columns))
    return p.slice_axis(flat, -1, row * columns + column if count else 0, count, columns + 1)
