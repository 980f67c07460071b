"""Primitives that move elements without computing: views, concatenation and overwriting."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from glueball.core.dtypes import DType
from glueball.core.errors import MXNetError, require
from glueball.core.extents import (
    Dim,
    Extent,
    Shape,
    agree,
    agree_shapes,
    is_known,
    larger,
    normalize_axes,
    normalize_axis,
    size_of,
    smaller,
)
from glueball.core.primitives.custom import with_gradients
from glueball.core.primitives.elementwise import cast
from glueball.core.primitives.leaves import constant, iota
from glueball.core.tensor import PRIMITIVES, Kind, Primitive, Tensor

Ints = tuple[int, ...]


def _region(starts: Ints, shape: Ints, steps: Ints) -> tuple[Any, ...]:
    """The NumPy key for `shape` elements from `starts` on."""
    stops = (start + count * step for start, count, step in zip(starts, shape, steps))
    return (*(slice(a, None if b < 0 else b, step) for a, b, step in zip(starts, stops, steps)), ...)


def _overwrite(base: np.ndarray, patch: np.ndarray, starts: Ints, steps: Ints) -> np.ndarray:
    result = np.array(base, order="C")
    result[_region(starts, patch.shape, steps)] = patch
    return result


def _broadcast_gradient(g: Tensor, out: Tensor, x: Tensor, shape: Shape) -> tuple[Tensor]:
    axes = tuple(axis for axis, extent in enumerate(x.shape) if extent == 1 and shape[axis] != 1)
    return (PRIMITIVES["sum"](g, axes=axes),)


def _concatenation_type(*parts: Tensor, axis: int) -> tuple[Shape, DType]:
    rule = f"the inputs must have equal shapes apart from axis {axis}"
    others = parts[0].shape[:axis] + parts[0].shape[axis + 1 :]
    for part in parts:
        require(part.dtype == parts[0].dtype, f"the inputs must have one dtype, not {parts[0].dtype} and {part.dtype}")
        require(part.ndim == parts[0].ndim, "the inputs must have the same number of dimensions")
        others = agree_shapes(others, part.shape[:axis] + part.shape[axis + 1 :], rule)
    return (*others[:axis], sum(part.shape[axis] for part in parts), *others[axis:]), parts[0].dtype


RESHAPE = Primitive(
    "reshape",
    lambda x, shape: (shape, x.dtype),
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: (reshape(g, x.shape),),
    Kind.VIEW,
)
TRANSPOSE = Primitive(
    "transpose",
    lambda x, axes: (tuple(x.shape[axis] for axis in axes), x.dtype),
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: (transpose(g, [axes.index(axis) for axis in range(len(axes))]),),
    Kind.VIEW,
)
BROADCAST = Primitive(
    "broadcast",
    lambda x, shape: (shape, x.dtype),
    lambda x, shape: np.broadcast_to(x, shape),
    _broadcast_gradient,
    Kind.VIEW,
)
SLICE = Primitive(
    "slice",
    lambda x, starts, shape, steps: (shape, x.dtype),
    lambda x, starts, shape, steps: x[_region(starts, shape, steps)],
    lambda g, out, x, starts, shape, steps: (overwrite(zeros_like(x), g, starts, steps),),
    Kind.VIEW,
)
OVERWRITE = Primitive(
    "overwrite",
    lambda base, patch, starts, steps: base.type,
    _overwrite,
    lambda g, out, base, patch, starts, steps: (
        overwrite(g, zeros_like(patch), starts, steps),
        strided_slice(g, starts, patch.shape, steps),
    ),
)
CONCATENATE = Primitive(
    "concatenate",
    _concatenation_type,
    lambda *parts, axis: np.concatenate(parts, axis),
    lambda g, out, *parts, axis: split(g, [part.shape[axis] for part in parts], axis),
)


def reshape(x: Tensor, shape: Iterable[Extent]) -> Tensor:
    """The same elements in row-major order. One extent may be -1."""
    shape = tuple(shape)
    if -1 in shape:
        require(shape.count(-1) == 1, f"only one extent of {shape} can be inferred")
        rest = size_of(extent for extent in shape if extent != -1)
        require(rest != 0, f"the -1 in {shape} cannot be inferred beside an extent of 0")
        shape = tuple(x.size // rest if extent == -1 else extent for extent in shape)
    if shape == x.shape:
        return x
    require(all(isinstance(extent, Dim) or extent >= 0 for extent in shape), f"shape {shape} has a negative extent")
    agree(x.size, size_of(shape), f"reshaping {x.shape} to {shape} must keep the number of elements")
    return RESHAPE.bind(x, shape=shape)


def transpose(x: Tensor, axes: Iterable[int]) -> Tensor:
    order = normalize_axes(tuple(axes), x.ndim)
    require(len(order) == x.ndim, f"axes {order} must name each of the {x.ndim} dimensions")
    return x if order == tuple(range(x.ndim)) else TRANSPOSE.bind(x, axes=order)


def swap_axes(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.ndim))
    first, second = normalize_axis(first, x.ndim), normalize_axis(second, x.ndim)
    order[first], order[second] = second, first
    return transpose(x, order)


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(normalize_axis(destination, x.ndim), order.pop(normalize_axis(source, x.ndim)))
    return transpose(x, order)


def expand_dims(x: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Tensor, axes: int | Iterable[int]) -> Tensor:
    dropped = normalize_axes(axes, x.ndim)
    for axis in dropped:
        agree(x.shape[axis], 1, f"axis {axis} must have extent 1 to be removed")
    return reshape(x, (extent for axis, extent in enumerate(x.shape) if axis not in dropped))


def broadcast_to(x: Tensor, shape: Iterable[Extent]) -> Tensor:
    shape = tuple(shape)
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    if len(padded) != len(shape) or any(is_known(a, b) and a not in (1, b) for a, b in zip(padded, shape)):
        raise MXNetError(f"shape {x.shape} does not broadcast to {shape}: only an extent of 1 can grow")
    x = reshape(x, padded)
    return x if shape == padded else BROADCAST.bind(x, shape=shape)


def full(shape: Iterable[Extent], value: Any, dtype: DType) -> Tensor:
    return broadcast_to(cast(value, dtype) if isinstance(value, Tensor) else constant(value, dtype), shape)


def zeros_like(x: Tensor) -> Tensor:
    return full(x.shape, 0, x.dtype)


def ones_like(x: Tensor) -> Tensor:
    return full(x.shape, 1, x.dtype)


def positions(shape: Sequence[Extent], axis: int) -> Tensor:
    """The int64 index along `axis`, with extent 1 elsewhere, so that it broadcasts against `shape`."""
    axis = normalize_axis(axis, len(shape))
    return reshape(iota(shape[axis]), (extent if index == axis else 1 for index, extent in enumerate(shape)))


def strided_slice(x: Tensor, starts: Sequence[Extent], shape: Sequence[Extent], steps: Sequence[int]) -> Tensor:
    """`shape[i]` elements of each axis, from `starts[i]` on and `steps[i]` apart."""
    _check_region(x.shape, starts, shape, steps)
    if tuple(shape) == x.shape and all(step == 1 for step in steps):
        return x
    return SLICE.bind(x, starts=tuple(starts), shape=tuple(shape), steps=tuple(steps))


def overwrite(base: Tensor, patch: Tensor, starts: Sequence[Extent], steps: Sequence[int] | None = None) -> Tensor:
    """`base`, with `patch` in the region that `strided_slice` would read."""
    steps = steps or (1,) * base.ndim
    _check_region(base.shape, starts, patch.shape, steps)
    return OVERWRITE.bind(base, cast(patch, base.dtype), starts=tuple(starts), steps=tuple(steps))


def _check_region(whole: Shape, starts: Sequence[Extent], shape: Sequence[Extent], steps: Sequence[int]) -> None:
    """Kernels trust these bounds, so they are checked here once and for all."""
    require(len(whole) == len(starts) == len(shape) == len(steps), f"a region of {whole} needs {len(whole)} dimensions")
    for extent, start, count, step in zip(whole, starts, shape, steps):
        if is_known(extent, start, count) and count:
            last = start + (count - 1) * step
            inside = count > 0 and step != 0 and 0 <= start < extent and 0 <= last < extent
            require(inside, f"{count} elements from {start} in steps of {step} do not fit an extent of {extent}")


def slice_bounds(key: slice, extent: Extent) -> tuple[Extent, Extent, int]:
    """The start, count and step that a Python slice selects from `extent` elements."""
    step = 1 if key.step is None else key.step
    require(step != 0, "a slice's step cannot be 0")
    if is_known(extent, key.start, key.stop):
        chosen = range(extent)[key]
        return (chosen.start if chosen else 0), len(chosen), step
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(bound: Extent | None, default: Extent) -> Extent:
        if bound is None:
            return default
        if is_known(bound) and bound < 0:
            return larger(bound + extent, low)
        return low if bound == low else smaller(bound, high)

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = clamped(key.start, first), clamped(key.stop, last)
    span = stop - start if step > 0 else start - stop
    span = span if start == first or stop == last else larger(span, 0)
    return start, (span + abs(step) - 1) // abs(step), step


def sliced(x: Tensor, keys: Sequence[slice]) -> Tensor:
    """`x[keys]` for Python slices over the leading axes."""
    require(len(keys) <= x.ndim, f"{len(keys)} slices are too many for {x.ndim} dimensions")
    keys = (*keys, *[slice(None)] * (x.ndim - len(keys)))
    bounds = [slice_bounds(key, extent) for key, extent in zip(keys, x.shape)]
    return strided_slice(x, *zip(*bounds)) if bounds else x


def slice_axis(x: Tensor, axis: int, start: Extent, count: Extent, step: int = 1) -> Tensor:
    """`count` elements of one axis."""
    starts, shape, steps = [0] * x.ndim, list(x.shape), [1] * x.ndim
    axis = normalize_axis(axis, x.ndim)
    starts[axis], shape[axis], steps[axis] = start, count, step
    return strided_slice(x, starts, shape, steps)


def flip(x: Tensor, axes: int | Iterable[int] | None) -> Tensor:
    flipped = normalize_axes(axes, x.ndim)
    return sliced(x, [slice(None, None, -1 if axis in flipped else 1) for axis in range(x.ndim)])


def pad(x: Tensor, widths: Sequence[tuple[Extent, Extent]], value: Any = 0) -> Tensor:
    """`x` with (before, after) elements of `value` around each axis."""
    shape = tuple(before + extent + after for extent, (before, after) in zip(x.shape, widths, strict=True))
    return x if shape == x.shape else overwrite(full(shape, value, x.dtype), x, [before for before, _ in widths])


def delayed(x: Tensor, axis: int, steps: int, fill: Any) -> Tensor:
    """`x` moved `steps` places on along a non-negative `axis`, with `fill` in the first ones."""
    widths = [(steps if other == axis else 0, 0) for other in range(x.ndim)]
    return slice_axis(pad(x, widths, fill), axis, 0, x.shape[axis])


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(parts, "there must be at least one input")
    axis = normalize_axis(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 else CONCATENATE.bind(*parts, axis=axis)


def split(x: Tensor, counts: Sequence[Extent], axis: int) -> list[Tensor]:
    """Consecutive pieces that cover `axis`. Their gradient is one concatenation, not a sum of padded pieces."""
    agree(sum(counts), x.shape[normalize_axis(axis, x.ndim)], f"the pieces must cover axis {axis}")
    starts = itertools.accumulate(counts, initial=0)
    pieces = [slice_axis(x, axis, start, count) for start, count in zip(starts, counts)]
    return with_gradients(pieces, [x], lambda g, out, x: (concatenate(g, axis),))
