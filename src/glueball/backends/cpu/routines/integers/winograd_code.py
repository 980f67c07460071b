"""Winograd's transforms for 3×3 convolutions of bytes, in integers and as machine code.

The matrices are scaled to whole numbers, so a tile's results come out `scale` squared times too large, and modulo 2³².
The odd part of that factor has an inverse, and the rest is a shift: nothing is rounded.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from glueball.backends.cpu.llvm.emitter import Value
from glueball.backends.cpu.routines import packing_code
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
    """Between an image and its points, which are (points, tiles, channels). A unit of work is a tile."""

    image_slot: Any
    image: Any
    points_slot: Any
    points: Any
    corners: Any  # a nest of axes: where each tile starts in the image
    first_tile: Any
    row_step: Any
    column_step: Any
    channels: Any
    point_step: Any


def _both_ways(f: Function, matrix: Matrix, square: Sequence[Sequence[Value]]) -> list[Value]:
    """`matrix @ square @ matrix.T`, row by row."""

    def combined(factors: Sequence[int], vectors: Sequence[Value]) -> Value:
        terms = [x if factor == 1 else f.binary("mul", x, factor) for factor, x in zip(factors, vectors) if factor]
        return functools.reduce(functools.partial(f.binary, "add"), terms)

    halfway = [[combined(factors, row) for factors in matrix] for row in square]
    return [combined(factors, column) for factors in matrix for column in zip(*halfway)]


def functions(tile: int, is_input: bool) -> list[Function]:
    """The transform from bytes to int16 points, or else from int32 points to sums."""
    f, transforms, side = Function("kernel", 4), TRANSFORMS[tile], tile + 2
    table, frame, begin, end = f.parameters
    job, corner = f.record(Job, table), f.local(1)
    image_bytes, point_bytes = (1, 2) if is_input else (4, 4)
    lanes = VECTOR // point_bytes

    def read(address: Word, element: str) -> Value:
        return f.load(f.pointer(address.value), element, lanes)

    for number in f.steps(begin, end):
        f.run("offsets", table + job.corners, job.first_tile + number, 1, frame[job.image_slot] + job.image, corner)
        for channel in f.steps(0, job.channels, lanes):
            first_pixel, reach = corner[0] + channel * image_bytes, range(side if is_input else tile)
            first_point = frame[job.points_slot] + job.points + (number * job.channels + channel) * point_bytes
            pixels = [[first_pixel + job.row_step * y + job.column_step * x for x in reach] for y in reach]
            points = [[first_point + job.point_step * (y * side + x) for x in range(side)] for y in range(side)]
            if is_input:
                square = [[f.binary("sub", f.convert("zext", read(x, "i8"), "i16"), CENTRE) for x in y] for y in pixels]
                results, homes = _both_ways(f, transforms.data, square), points
            else:
                inverse = pow(transforms.scale**2 >> transforms.lost_bits, -1, 2**32)
                scaled = _both_ways(f, transforms.sums, [[read(x, "i32") for x in y] for y in points])
                results = [f.binary("ashr", f.binary("mul", x, inverse), transforms.lost_bits) for x in scaled]
                homes = pixels
            for result, home in zip(results, (home for row in homes for home in row), strict=True):
                f.write(result, home)
    return [packing_code.offsets(), f]
