"""Operators that make an array larger by repeating its elements, or by padding."""

from typing import Literal

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import agree, is_known, normalize_axes, normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints, Number
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import along


@operator("broadcast_to")
def broadcast_to(data: Tensor, *, shape: Ints = ()) -> Tensor:
    """The array with its axes of extent 1 repeated to fill `shape`, in which a 0 keeps the array's own extent."""
    require(len(shape) == data.ndim, f"the shape {shape} must have as many dimensions as the data")
    keep = -1 if context.is_np_shape() else 0
    require(all(extent >= keep for extent in shape), f"the shape {shape} has a negative extent")
    return p.broadcast_to(data, [own if extent == keep else extent for own, extent in zip(data.shape, shape)])


@operator("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Tensor, *, axis: Ints = (), size: Ints = ()) -> Tensor:
    """The array with each given axis, of extent 1, repeated `size` times."""
    require(len(axis) == len(size) and min(size, default=0) >= 0, "each axis needs one size, which is not negative")
    shape = list(data.shape)
    for position, extent in zip(normalize_axes(axis, data.ndim), size):
        agree(shape[position], 1, f"axis {position} must have extent 1 to be broadcast")
        shape[position] = extent
    return p.broadcast_to(data, shape)


@operator("broadcast_like")
def broadcast_like(lhs: Tensor, rhs: Tensor, *, lhs_axes: Ints | None = None, rhs_axes: Ints | None = None) -> Tensor:
    """`lhs` broadcast to the shape of `rhs`; or only its `lhs_axes`, to the extents of the other's `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        require(lhs.ndim == rhs.ndim, "the inputs must have the same number of dimensions")
        return p.broadcast_to(lhs, rhs.shape)
    own, others = lhs_axes or (), rhs_axes or ()
    require(len(own) == len(others) > 0, "lhs_axes and rhs_axes must name equally many axes, at least one")
    shape = list(lhs.shape)
    for axis, other in zip(own, others):
        shape[normalize_axis(axis, lhs.ndim)] = rhs.shape[normalize_axis(other, rhs.ndim)]
    return p.broadcast_to(lhs, shape)


def _repeat_axis(x: Tensor, axis: int, count: int, each_element: bool) -> Tensor:
    require(count >= 0, f"an array cannot be repeated {count} times")
    if count == 1:
        return x
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    pair = (extent, count) if each_element else (count, extent)
    copies = p.broadcast_to(p.expand_dims(x, axis + each_element), (*before, *pair, *after))
    return p.reshape(copies, (*before, extent * count, *after))


@operator("repeat", "_np_repeat")
def repeat(data: Tensor, *, repeats: int, axis: int | None = None) -> Tensor:
    """Each element `repeats` times in a row, along `axis` or in the flattened array."""
    return _repeat_axis(*along(data, axis), repeats, each_element=True)


@operator("tile", "_npi_tile")
def tile(data: Tensor, *, reps: Ints) -> Tensor:
    """The whole array, `reps[i]` times along each axis. The shorter of shape and `reps` gets leading ones."""
    require(context.is_np_shape() or 0 not in reps, "reps must be positive; an empty result needs NumPy shapes")
    data = p.reshape(data, (1,) * (len(reps) - data.ndim) + data.shape)
    for axis, count in enumerate(reps, data.ndim - len(reps)):
        data = _repeat_axis(data, axis, count, each_element=False)
    return data


def _extend_axis(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    extent = x.shape[axis]
    needed = max(before, after) + 1 if mode == "reflect" else 1
    require(not is_known(extent) or extent >= needed, f"mode {mode!r} needs {needed} elements on axis {axis}")
    if mode == "reflect":
        head, tail = p.slice_axis(x, axis, before, before, -1), p.slice_axis(x, axis, extent - 2, after, -1)
    else:
        head = _repeat_axis(p.slice_axis(x, axis, 0, 1), axis, before, each_element=True)
        tail = _repeat_axis(p.slice_axis(x, axis, extent - 1, 1), axis, after, each_element=True)
    return p.concatenate([head] * (before > 0) + [x] + [tail] * (after > 0), axis)


@operator("Pad", "pad")
def pad(
    data: Tensor, *, mode: Literal["constant", "edge", "reflect"], pad_width: Ints, constant_value: Number = 0
) -> Tensor:
    """The array with a margin: `pad_width` holds a count before and a count after for each axis in turn.

    The margin is `constant_value`, the nearest edge, or the mirror image without the edge itself.
    """
    require(len(pad_width) == 2 * data.ndim, "pad_width must hold two counts for each axis")
    require(min(pad_width, default=0) >= 0, "pad_width cannot be negative")
    widths = list(zip(pad_width[::2], pad_width[1::2]))
    if mode == "constant":
        return p.pad(data, widths, constant_value)
    for axis, (before, after) in enumerate(widths):
        if before or after:
            data = _extend_axis(data, axis, before, after, mode)
    return data
