"""Operators that reverse, rotate, split or pad an array."""

from typing import Annotated, Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import is_known, normalize_axes, normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints, Number, literal, parse_int
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import flat
from glueball.ops.tensor.slicing import split_at


@operator("_npi_flip", same_shape=True)
def flip(data: Tensor, *, axis: Ints | None = None) -> Tensor:
    """The elements in the opposite order along the given axes, or along all."""
    return p.flip(data, axis)


@operator("_np_roll", same_shape=True)
def roll(data: Tensor, *, shift: Ints, axis: Ints | None = None) -> Tensor:
    """The elements moved `shift` places along each axis, or in the flattened array, wrapping around."""
    if axis is None:
        return p.reshape(roll(flat(data), shift=(sum(shift),), axis=(0,)), data.shape)
    require(len(shift) == len(axis) or 1 in (len(shift), len(axis)), "there must be one shift for each axis")
    for places, along in np.broadcast(shift, axis):
        along = normalize_axis(int(along), data.ndim)
        extent = data.shape[along]
        if extent != 0 and (moved := int(places) % extent) != 0:
            kept, wrapped = p.split(data, [extent - moved, moved], along)
            data = p.concatenate([wrapped, kept], along)
    return data


@operator("_npi_rot90")
def rot90(data: Tensor, *, k: int = 1, axes: Ints = (0, 1)) -> Tensor:
    """The array turned `k` quarters, from the first of two axes towards the second."""
    require(len(axes) == 2, "a rotation needs two axes")
    first, second = normalize_axes(axes, data.ndim)
    flipped = p.flip(data, [(), (second,), (first, second), (first,)][k % 4])
    return p.swap_axes(flipped, first, second) if k % 2 else flipped


def _splitter(name: str, rank: int, doc: str) -> None:
    def body(
        data: Tensor, *, indices: Ints, axis: int = 1, squeeze_axis: bool = False, sections: int = 0
    ) -> list[Tensor]:
        require(data.ndim >= rank, f"the array must have at least {rank} dimensions")
        axis = min(axis, data.ndim - 1)
        if sections > 0 and is_known(data.shape[axis]) and data.shape[axis] % sections:
            raise InvalidValue(f"axis {axis} does not divide into {sections} equal pieces")
        return split_at(data, indices=indices, axis=axis, squeeze_axis=squeeze_axis, sections=sections)

    body.__doc__ = f"The pieces of {doc} that start at `indices`, or `sections` equal ones."
    operator(name, outputs=lambda at: at.sections if at.sections > 0 else len(at.indices))(body)


_splitter("_npi_hsplit", 1, "the second axis (or of a vector)")
_splitter("_npi_dsplit", 3, "the third axis")


def _parse_widths(value: Any) -> tuple[tuple[int, int], ...]:
    """One (before, after) pair for all axes, or one for each."""
    try:
        widths = np.atleast_2d(np.array(literal(value)))
        return tuple((parse_int(a), parse_int(b)) for a, b in np.broadcast_to(widths, (len(widths), 2)))
    except (TypeError, ValueError):
        raise ValueError("a count, a pair of counts, or a pair for each axis") from None


@operator("_npi_pad")
def pad(
    data: Tensor,
    *,
    pad_width: Annotated[tuple[tuple[int, int], ...], _parse_widths],
    mode: Literal["constant", "edge", "maximum", "minimum", "reflect", "symmetric"] = "constant",
    constant_value: Number = 0,
    reflect_type: Literal["even"] = "even",
) -> Tensor:
    """The array with a margin of (before, after) elements on each axis.

    The margin is `constant_value`, the nearest edge, the extreme of each line, or the mirror image: without the
    edge itself for "reflect", and with it for "symmetric".
    """
    widths = pad_width * data.ndim if len(pad_width) == 1 else pad_width
    require(len(widths) == data.ndim, "pad_width must hold one pair, or one for each axis")
    require(min(map(min, widths), default=0) >= 0, "pad_width cannot be negative")
    if mode == "constant":
        return p.pad(data, widths, constant_value)
    for axis, (before, after) in enumerate(widths):
        if not before + after:
            continue
        require(data.shape[axis] != 0, f"axis {axis} is empty, so only a constant can pad it")
        if mode in ("maximum", "minimum"):
            line = (p.reduce_max if mode == "maximum" else p.reduce_min)(data, axis, keepdims=True)
            head, tail = (p.take(line, p.constant(np.zeros(count, int)), axis) for count in (before, after))
            data = p.concatenate([head, data, tail], axis)
        else:
            sources = np.pad(np.arange(int(data.shape[axis])), (before, after), mode)
            data = p.take(data, p.constant(sources), axis)
    return data
