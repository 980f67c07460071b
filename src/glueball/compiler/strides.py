"""Index arithmetic: how the elements of a tensor lie in a buffer. Strides and offsets count elements."""

from collections.abc import Sequence
from typing import TypeAlias

from glueball.core.primitives.movement import BROADCAST, SLICE, TRANSPOSE
from glueball.core.tensor import Tensor

Strides: TypeAlias = tuple[int, ...]  # 0 on every axis of extent 1, so that equal layouts compare equal
Order: TypeAlias = tuple[int, ...]  # axes, from the outermost in memory to the innermost


def row_major(rank: int) -> Order:
    return tuple(range(rank))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def normalized(shape: Sequence[int], strides: Sequence[int]) -> Strides:
    return tuple(0 if extent == 1 else stride for extent, stride in zip(shape, strides))


def dense_strides(shape: Sequence[int], order: Order | None = None) -> Strides:
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis]
    return normalized(shape, strides)


def order_of(strides: Strides) -> Order:
    """The order that the strides suggest. Axes that do not move keep their places."""
    moving = iter(sorted((axis for axis, stride in enumerate(strides) if stride), key=lambda a: -abs(strides[a])))
    return tuple(next(moving) if stride else axis for axis, stride in enumerate(strides))


def broadcast_strides(strides: Strides, rank: int) -> Strides:
    return (0,) * (rank - len(strides)) + strides


def through_view(node: Tensor, offset: int, strides: Strides) -> tuple[int, Strides] | None:
    """The offset and strides of a view, from its input's. None for a reshape that strides cannot express."""
    if node.primitive is BROADCAST:
        return offset, strides
    if node.primitive is TRANSPOSE:
        return offset, tuple(strides[axis] for axis in node.params["axes"])
    if node.primitive is SLICE:
        return through_region(offset, strides, node.params["starts"], node.shape, node.params["steps"])
    reshaped = reshaped_strides(node.inputs[0].shape, strides, node.shape)
    return None if reshaped is None else (offset, reshaped)


def through_region(
    offset: int, strides: Strides, starts: Sequence[int], shape: Sequence[int], steps: Sequence[int]
) -> tuple[int, Strides]:
    offset += sum(start * stride for start, stride in zip(starts, strides))
    return offset, normalized(shape, [stride * step for stride, step in zip(strides, steps)])


def reshaped_strides(shape: Sequence[int], strides: Strides, new_shape: Sequence[int]) -> Strides | None:
    """Merge the axes that follow each other in memory into runs, then cut the new axes out of the runs."""
    runs: list[list[int]] = []  # [extent, stride], outermost first
    for extent, stride in zip(shape, strides):
        if extent != 1 and runs and runs[-1][1] == extent * stride:
            runs[-1] = [runs[-1][0] * extent, stride]
        elif extent != 1:
            runs.append([extent, stride])
    result = []
    for extent in reversed(new_shape):
        if extent == 1:
            result.append(0)
            continue
        if runs[-1][0] % extent:
            return None
        left, stride = runs.pop()
        result.append(stride)
        if left > extent:
            runs.append([left // extent, stride * extent])
    return tuple(reversed(result))
