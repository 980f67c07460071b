"""Cutting arrays apart and joining them."""

from itertools import zip_longest

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import agree, is_known, normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.attributes import OptionalInts
from glueball.ops.record import operator


@operator("slice", "crop", "_npx_slice", "_npi_slice")
def slice_(data: Tensor, *, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()) -> Tensor:
    """`data[begin[0]:end[0]:step[0], …]` over the leading axes."""
    require(len(begin) == len(end) and len(step) in (0, len(begin)), "begin, end and step must be equally long")
    return p.sliced(data, [slice(*bounds) for bounds in zip_longest(begin, end, step)])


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


@operator("SliceChannel", "split", outputs=lambda at: [f"output{index}" for index in range(at.num_outputs)])
def split(data: Tensor, *, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> list[Tensor]:
    """Equal pieces along `axis`, which `squeeze_axis` removes."""
    require(num_outputs > 0, "num_outputs must be positive")
    extent = data.shape[normalize_axis(axis, data.ndim)]
    count = 1 if squeeze_axis else extent // num_outputs
    agree(count * num_outputs, extent, f"axis {axis} must hold {num_outputs} pieces of {count}")
    pieces = p.split(data, [count] * num_outputs, axis)
    return [p.squeeze(piece, axis) for piece in pieces] if squeeze_axis else pieces
