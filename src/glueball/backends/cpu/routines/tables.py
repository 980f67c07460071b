"""The table of int64 that a routine is called with."""

import struct
from collections.abc import Iterable, Sequence

from glueball.backends.cpu.llvm.arguments import FIRST_SLOT
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.routines.writer import FLOAT, WORD
from glueball.compiler.epilogue import Epilogue
from glueball.compiler.plan import View

Axes = list[tuple[int, int]]  # the extent and the stride in bytes of each axis of a nest, innermost first


def merged(axes: Iterable[tuple[int, int]]) -> Axes:
    """The same offsets from as few axes as will do, but at least one."""
    result: Axes = []
    for extent, stride in axes:
        if result and stride == result[-1][0] * result[-1][1]:
            result[-1] = (result[-1][0] * extent, result[-1][1])
        elif extent != 1:
            result.append((extent, stride))
    return result or [(1, 0)]


def address(view: View, start: Sequence[int] = ()) -> tuple[int, int]:
    """The slot in the frame, and the bytes from there to the element at index `start`."""
    assert view.buffer is not None
    element = view.offset + sum(index * stride for index, stride in zip(start, view.strides))
    return FIRST_SLOT + view.buffer.slot, view.buffer.start + element * view.dtype.itemsize


def region(view: View, axis: int, indices: range) -> View:
    shape = (*view.shape[:axis], len(indices), *view.shape[axis + 1 :])
    return view._replace(shape=shape, offset=view.offset + indices.start * view.strides[axis])


def parts_of(count: int, size: int) -> int:
    return -(-count // size)


def rounded_up(count: int, multiple: int) -> int:
    return parts_of(count, multiple) * multiple


def staggered(elements: int) -> int:
    """At least so many, in an odd number of cache lines: matrices that far apart do not evict each other's lines."""
    line = CACHE_LINE // FLOAT
    return (parts_of(elements, line) | 1) * line


class Table:
    """A head of fixed fields, then lists that the head refers to by their offsets in bytes."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._words = [0] * len(fields)

    def add(self, words: Iterable[int]) -> int:
        offset = len(self._words) * WORD
        self._words += words
        return offset

    def add_axes(self, axes: Axes) -> int:
        return self.add([len(axes), *(number for axis in axes for number in axis)])

    def add_limits(self, epilogue: Epilogue) -> int:
        """The two floats that the result is kept between, or 0 if there are none."""
        return self.add(struct.unpack("q", struct.pack("2f", 0, epilogue.ceiling))) if epilogue.relu else 0

    def with_head(self, head: Sequence[int]) -> list[int]:
        return [*head, *self._words[len(head) :]]
