"""The table of int64 through which a kernel gets its extents, strides and addresses.

    header      the six fields of `Header`
    operands    the five fields of `Field`, for each operand
    outer axes  innermost first: the extent, the pulls on the inner and middle starts, each walked operand's stride
    middle axes likewise

Strides are in bytes. An address is `frame[slot] + offset`, so one table serves every call and every thread.
"""

import enum

from glueball.compiler.loops import Axis, Kernel, Level
from glueball.compiler.plan import KernelLaunch
from glueball.core.extents import size_of

# The frame: a status word, the next call to make, a zero for iotas to start from, then the address of each slot.
STATUS, POSITION, ZERO, FIRST_SLOT = range(4)
DIVIDED_BY_ZERO, BAD_INDEX = 1, 2


class Header(enum.IntEnum):
    INNER = 0
    TILE = 1
    OUTER_RANK = 2
    MIDDLE = 3
    CHUNK = 4
    MIDDLE_RANK = 5


class Field(enum.IntEnum):
    SLOT = 0
    OFFSET = 1
    INNER_STRIDE = 2
    STEP = 3
    BOUND = 4


def walked_operands(kernel: Kernel) -> list[int]:
    return [index for index, operand in enumerate(kernel.operands) if operand.level is not Level.UNIFORM]


def argument_table(launch: KernelLaunch) -> list[int]:
    geometry = launch.geometry
    middle = size_of(axis.extent for axis in geometry.middle)
    table = [geometry.inner.extent, geometry.tile, len(geometry.outer), middle, geometry.chunk, len(geometry.middle)]
    sizes = [1 if view.buffer is None else view.dtype.itemsize for view in launch.operands]
    for view, size, stride in zip(launch.operands, sizes, geometry.inner.strides):
        slot, start = (ZERO, 0) if view.buffer is None else (FIRST_SLOT + view.buffer.slot, view.buffer.start)
        table += [slot, start + view.offset * size, stride * size, view.step * size, view.bound]
    walked = walked_operands(launch.kernel)

    def row(axis: Axis) -> list[int]:
        return [axis.extent, axis.inner_start, axis.middle_start, *(axis.strides[i] * sizes[i] for i in walked)]

    for axis in (*reversed(geometry.outer), *reversed(geometry.middle)):
        table += row(axis)
    return table
