"""Winograd's transforms for 3×3 convolutions of bytes, in integers and as machine code.

The matrices are scaled to whole numbers, so a tile's results come out `scale` squared times too large, and modulo 2³².
The odd part of that factor has an inverse, and the rest is a shift: nothing is rounded.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from glueball.backends.cpu.llvm.emitter import Value
from glueball.backends.cpu.routines import packing_code
from glueball.backends.cpu.routines.integers.ending_code import Finisher, Form, resolve
from glueball.backends.cpu.routines.writer import Function, Word

Matrix = Sequence[Sequence[int]]
CENTRE = 128  # taken from the unsigned data, which halves the largest sum
VECTOR = 32  # bytes


class Transforms(NamedTuple):
    data: Matrix
    weights: Matrix
    sums: Matrix
    scale: int

    @property
    def lost_bits(self) -> int:
        return 2 * ((self.scale & -self.scale).bit_length() - 1)


# By the size of a tile. Transformed data and weights both fit in int16. The larger tile's points are 0, ±1, 2, -½ and
# infinity: no two of them are the same modulo 4, so its scale has a single factor 2, and few bits are lost.
TRANSFORMS = {
    2: Transforms(
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
        2,
    ),
    4: Transforms(
        [[2, 3, -4, -3, 2, 0], [0, 2, 5, 1, -2, 0], [0, 2, 1, -5, 2, 0],
         [0, -1, -2, 1, 2, 0], [0, 2, -1, -2, 1, 0], [0, 2, 3, -4, -3, 2]],
        [[15, 0, 0], [5, 5, 5], [5, -5, 5], [1, 2, 4], [-4, 2, -1], [0, 0, 15]],
        [[1, 1, 1, 1, 8, 0], [0, 1, -1, 2, -4, 0], [0, 1, 1, 4, 2, 0], [0, 1, -1, 8, -1, 1]],
        30,
    ),
}  # fmt: skip


class Job(NamedTuple):
    """Between images and their points, which are (points, tiles, channels). A unit of work is a tile."""

    points_slot: Any
    points: Any
    point_step: Any
    channels: Any
    first_tile: Any
    operands: Any  # their entries in the table: the data's slot and offset, or an ending's
    image: Any  # this and the next are `Tiling`s in the table
    residual: Any


class Tiling(NamedTuple):
    row_step: Any
    column_step: Any
    corners: Any  # a nest of axes: where each tile starts


def _both_ways(f: Function, matrix: Matrix, square: Sequence[Value]) -> list[Value]:
    """`matrix @ square @ matrix.T`. Both squares are listed row by row."""

    def combined(factors: Sequence[int], vectors: Sequence[Value]) -> Value:
        terms = [x if factor == 1 else f.binary("mul", x, factor) for factor, x in zip(factors, vectors) if factor]
        return functools.reduce(functools.partial(f.binary, "add"), terms)

    side = len(matrix[0])
    halfway = [[combined(factors, square[at : at + side]) for factors in matrix] for at in range(0, side**2, side)]
    return [combined(factors, column) for factors in matrix for column in zip(*halfway)]


def _pixels(f: Function, table: Word, tiling_at: Word, tile: Word, side: int) -> list[Word]:
    """The offsets of a tile's pixels, row by row."""
    tiling, corner = f.record(Tiling, table + tiling_at), f.local(1)
    f.run("offsets", table + tiling.corners, tile, 1, 0, corner)
    return [corner[0] + tiling.row_step * y + tiling.column_step * x for y in range(side) for x in range(side)]


def _points(job: Job, frame: Word, offset: Word, side: int) -> list[Word]:
    first = frame[job.points_slot] + job.points + offset
    return [first + job.point_step * point for point in range(side**2)]


def to_points(tile: int) -> list[Function]:
    """From bytes to int16."""
    f, side, lanes = Function("kernel", 4), tile + 2, VECTOR // 2
    table, frame, begin, end = f.parameters
    job = f.record(Job, table)
    data = frame[(table + job.operands)[0]] + (table + job.operands)[1]
    for number in f.steps(begin, end):
        pixels = _pixels(f, table, job.image, job.first_tile + number, side)
        for channel in f.steps(0, job.channels, lanes):
            loaded = [f.load(f.pointer((data + channel + pixel).value), "i8", lanes) for pixel in pixels]
            centred = [f.binary("sub", f.convert("zext", x, "i16"), CENTRE) for x in loaded]
            homes = _points(job, frame, (number * job.channels + channel) * 2, side)
            for x, home in zip(_both_ways(f, TRANSFORMS[tile].data, centred), homes, strict=True):
                f.write(x, home)
    return [packing_code.offsets(), f]


def from_points(tile: int, form: Form) -> list[Function]:
    """From int32 to the layer's results."""
    f, transforms, lanes = Function("kernel", 4), TRANSFORMS[tile], VECTOR // 4
    table, frame, begin, end = f.parameters
    job = f.record(Job, table)
    operands = resolve(f, frame, table + job.operands)
    inverse = pow(transforms.scale**2 >> transforms.lost_bits, -1, 2**32)
    for number in f.steps(begin, end):
        places = [_pixels(f, table, tiling, job.first_tile + number, tile) for tiling in (job.image, job.residual)]
        for channel in f.steps(0, job.channels, lanes):
            points = _points(job, frame, (number * job.channels + channel) * 4, tile + 2)
            scaled = _both_ways(f, transforms.sums, [f.load(f.pointer(x.value), "i32", lanes) for x in points])
            finisher = Finisher(f, form, operands, channel)
            for x, *place in zip(scaled, *places, strict=True):
                finisher.write(f.binary("ashr", f.binary("mul", x, inverse), transforms.lost_bits), *place)
    return [packing_code.offsets(), f]
