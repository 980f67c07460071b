"""Operators on batches of padded sequences, laid out as (time, batch, ...) or, with `axis=1`, (batch, time, ...)."""

from typing import Any

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import lengths_of
from glueball.ops.record import operator


def _batch_axis(shape: Shape, time_axis: int) -> int:
    require(len(shape) >= 2, "the data needs an axis for the time and one for the batch")
    require(time_axis in (0, 1), f"the time axis must be 0 or 1, not {time_axis}")
    return 1 - time_axis


def _ends(data: Tensor, lengths: Tensor | None, axis: int) -> Tensor | None:
    """The lengths, shaped to broadcast against the data."""
    batch = _batch_axis(data.shape, axis)
    if lengths is None:
        return None
    shape = [extent if index == batch else 1 for index, extent in enumerate(data.shape)]
    return p.reshape(lengths_of(lengths, data.shape[batch]), shape)


_RULES: dict[str, Any] = {
    "optional": {"sequence_length": lambda at: at.use_sequence_length},
    "sizes": lambda at, data, *_: {"sequence_length": (data[_batch_axis(data, at.axis)],)},
}


@operator("SequenceMask", "_npx_sequence_mask", **_RULES)
def sequence_mask(
    data: Tensor,
    sequence_length: Tensor | None = None,
    *,
    use_sequence_length: bool = False,
    value: float = 0,
    axis: int = 0,
) -> Tensor:
    """The data, with `value` in the steps past each sequence's length. `axis` is the time."""
    ends = _ends(data, sequence_length, axis)
    return data if ends is None else p.where(p.positions(data.shape, axis) < ends, data, value)


@operator("SequenceLast", **_RULES)
def sequence_last(
    data: Tensor, sequence_length: Tensor | None = None, *, use_sequence_length: bool = False, axis: int = 0
) -> Tensor:
    """The last step of each sequence. `axis` is the time."""
    ends = _ends(data, sequence_length, axis)
    last = p.slice_axis(data, axis, data.shape[axis] - 1, 1) if ends is None else p.gather(data, ends - 1, axis)
    return p.squeeze(last, axis)


@operator("SequenceReverse", **_RULES)
def sequence_reverse(
    data: Tensor, sequence_length: Tensor | None = None, *, use_sequence_length: bool = False, axis: int = 0
) -> Tensor:
    """Each sequence backwards, with its padding left in place. `axis` is the time."""
    ends = _ends(data, sequence_length, axis)
    if ends is None:
        return p.flip(data, axis)

    def mirrored(x: Tensor, ends: Tensor) -> Tensor:
        step = p.positions(x.shape, axis)
        return p.gather(x, p.where(step < ends, ends - 1 - step, step), axis)

    # The permutation is its own inverse, so the gradient needs no scatter.
    return p.with_gradient(mirrored(data, ends), [data, ends], lambda g, out, x, ends: (mirrored(g, ends), None))
