"""Lists of tensors, which exist only while a program is traced. PyTorch writes them for `split`, `unbind` and loops."""

from dataclasses import dataclass

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.extents import normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.onnx.control_flow import stacked
from glueball.ops.onnx.rules import Value, ints, rule


@dataclass(frozen=True)
class Listed:
    items: tuple[Tensor, ...] = ()

    def index(self, position: Value, last: int) -> int:
        """A position may count from the end. Without one, it is `last`, the greatest that is allowed."""
        at = last if position is None else int(position.item())
        require(-len(self.items) <= at <= last and last >= 0, f"a sequence of {len(self.items)} has no position {at}")
        return at + len(self.items) if at < 0 else at


rule("SequenceEmpty", gives_sequence=True)(lambda *, dtype=1: Listed())  # its items will bring their own dtype
rule("SequenceConstruct", gives_sequence=True)(lambda *items: Listed(items))
rule("SequenceLength")(lambda sequence: p.constant(len(sequence.items), int64))


@rule("SequenceInsert", gives_sequence=True)
def _insert(sequence: Listed, item: Tensor, position: Value = None) -> Listed:
    at = sequence.index(position, len(sequence.items))
    return Listed((*sequence.items[:at], item, *sequence.items[at:]))


@rule("SequenceErase", gives_sequence=True)
def _erase(sequence: Listed, position: Value = None) -> Listed:
    at = sequence.index(position, len(sequence.items) - 1)
    return Listed(sequence.items[:at] + sequence.items[at + 1 :])


@rule("SequenceAt")
def _item(sequence: Listed, position: Value) -> Tensor:
    return sequence.items[sequence.index(position, len(sequence.items) - 1)]


@rule("SplitToSequence", gives_sequence=True)
def _split(x: Tensor, split: Value = None, *, axis: int = 0, keepdims: int = 1) -> Listed:
    axis = normalize_axis(axis, x.ndim)
    if split is not None and split.ndim:
        return Listed(tuple(p.split(x, ints(split), axis)))
    size, extent = 1 if split is None else int(split), int(x.shape[axis])
    parts = [p.slice_axis(x, axis, start, min(size, extent - start)) for start in range(0, extent, size)]
    # The standard ignores `keepdims` beside any `split`, but PyTorch's `unbind` relies on it beside a split of 1.
    return Listed(tuple(part if keepdims or size > 1 else p.squeeze(part, axis) for part in parts))


@rule("ConcatFromSequence")
def _joined(sequence: Listed, *, axis: int, new_axis: int = 0) -> Tensor:
    require(sequence.items, "the sequence is empty")
    return stacked(sequence.items, axis) if new_axis else p.concatenate(sequence.items, axis)
