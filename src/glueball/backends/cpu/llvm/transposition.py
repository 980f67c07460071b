"""A copy that exchanges the two innermost axes, in squares that are turned in registers.

A generated kernel would gather each lane by itself. Imperative convolutions make such a copy on the way in and out.
"""

from collections.abc import Sequence
from typing import NamedTuple

from glueball.backends.cpu.llvm.arguments import FIRST_SLOT
from glueball.backends.cpu.llvm.emitter import Emitter, Value, index
from glueball.backends.cpu.llvm.render import SIGNATURE
from glueball.backends.cpu.tiling import CacheTiling
from glueball.compiler.domain import Domain
from glueball.compiler.geometry import merged_axes
from glueball.compiler.loops import Axis
from glueball.compiler.plan import KernelLaunch
from glueball.compiler.strides import order_of
from glueball.core.extents import size_of

SIDE = 8  # of a square
TILE = 64  # the side of one unit of work; its source and its destination fit the first-level cache together
ITEM = 4  # bytes


class _Header(NamedTuple):
    """The first arguments. The outer axes follow, innermost first, each as its extent and its two strides."""

    source_slot: int
    source_start: int
    destination_slot: int
    destination_start: int
    width: int  # along which the source is contiguous
    height: int  # along which the destination is
    source_pitch: int
    destination_pitch: int
    outer_rank: int


def arguments_for(launch: KernelLaunch) -> tuple[list[int], int] | None:
    """The arguments and the units of work, if the launch is such a copy."""
    if [op.code for op in launch.kernel.ops] != ["load", "store"] or len(launch.operands) != 2:
        return None
    source, destination = launch.operands
    if source.buffer is None or destination.buffer is None or source.dtype.itemsize != ITEM:
        return None
    domain = Domain(destination.shape, order_of(destination.strides), CacheTiling())
    moving = [axis for axis in domain.order if domain.shape[axis] != 1]
    *outer, down = merged_axes(domain, moving, [source.strides, destination.strides]) or [Axis(1, (0, 0))]
    across = next((axis for axis in outer if axis.strides[0] == 1), None)
    if across is None or down.strides[1] != 1 or min(across.extent, down.extent) < SIDE:
        return None
    outer.remove(across)
    words = [
        *_Header(
            FIRST_SLOT + source.buffer.slot,
            source.buffer.start + source.offset * ITEM,
            FIRST_SLOT + destination.buffer.slot,
            destination.buffer.start + destination.offset * ITEM,
            across.extent,
            down.extent,
            down.strides[0] * ITEM,
            across.strides[1] * ITEM,
            len(outer),
        )
    ]
    for axis in reversed(outer):
        words += [axis.extent, *(stride * ITEM for stride in axis.strides)]
    return words, size_of(axis.extent for axis in outer) * -(-across.extent // TILE) * -(-down.extent // TILE)


def _turned(e: Emitter, rows: Sequence[Value]) -> list[Value]:
    """Each round exchanges one bit of the row's number with one of the lane's."""
    rows = list(rows)
    for bit in (1, 2, 4):
        for upper in (row for row in range(SIDE) if not row & bit):
            pair = rows[upper], rows[upper + bit]
            for shift in (0, bit):
                lanes = [(lane & ~bit) + shift + SIDE * bool(lane & bit) for lane in range(SIDE)]
                rows[upper + shift] = e.shuffle(pair[0], lanes, pair[1])
    return rows


def source() -> str:
    e, arguments, frame = Emitter(), Value("%arguments", "ptr"), Value("%frame", "ptr")
    field = {name: e.word(arguments, position) for position, name in enumerate(_Header._fields)}
    bases = [e.binary("add", e.word(frame, field[f"{x}_slot"]), field[f"{x}_start"]) for x in ("source", "destination")]

    def moved(address: Value, count: Value | int, stride: Value | int) -> Value:
        return e.binary("add", address, e.binary("mul", count, stride))

    def tile_of(unit: Value, extent: Value) -> tuple[Value, Value, Value]:
        """The start and the stop of the tile along one axis, and what remains of the unit's number."""
        count = e.binary("udiv", e.binary("add", extent, TILE - 1), TILE)
        start = e.binary("mul", e.binary("urem", unit, count), TILE)
        return start, e.intrinsic("smin", e.binary("add", start, TILE), extent), e.binary("udiv", unit, count)

    def outer_axis(axis: Value, state: list[Value]) -> list[Value]:
        table = e.offset(arguments, "i64", moved(index(len(field)), axis, 3))
        position = e.binary("urem", state[0], extent := e.word(table, 0))
        return [e.binary("udiv", state[0], extent), *(moved(state[at], position, e.word(table, at)) for at in (1, 2))]

    def square(origins: Sequence[Value], x: Value, y: Value) -> list[Value]:
        # The last square of an axis overlaps the one before it, and writes the same values again.
        x, y = (
            e.intrinsic("smin", at, e.binary("sub", field[side], SIDE)) for at, side in ((x, "width"), (y, "height"))
        )
        read = moved(moved(origins[0], y, field["source_pitch"]), x, ITEM)
        written = moved(moved(origins[1], x, field["destination_pitch"]), y, ITEM)
        rows = [e.load(e.pointer(moved(read, row, field["source_pitch"])), "float", SIDE) for row in range(SIDE)]
        for row, values in enumerate(_turned(e, rows)):
            e.store(values, e.pointer(moved(written, row, field["destination_pitch"])))
        return []

    def tile(unit: Value, _: list[Value]) -> list[Value]:
        top, bottom, unit = tile_of(unit, field["height"])
        left, right, unit = tile_of(unit, field["width"])
        origins = e.loop(index(0), field["outer_rank"], 1, [unit, *bases], outer_axis)[1:]
        return e.loop(
            left, right, SIDE, [], lambda x, _: e.loop(top, bottom, SIDE, [], lambda y, _: square(origins, x, y))
        )

    e.loop(Value("%begin", "i64"), Value("%end", "i64"), 1, [], tile)
    return e.module(SIGNATURE)
