"""Plans 3×3 convolutions of bytes as Winograd's: a transform, a product of int16 for each point, and one back.

The three take turns on blocks of tiles, so that the enlarged arrays between them stay in the cache.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glueball.backends.cpu.llvm.jit import Code
from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines.integers import winograd_code
from glueball.backends.cpu.routines.integers.ending import FACTORS, Finish, IntegerRoutine, ending_of, plain_ending
from glueball.backends.cpu.routines.integers.instructions import host_instructions
from glueball.backends.cpu.routines.integers.product import in_one_pass, in_panels, product_call, rows_of
from glueball.backends.cpu.routines.integers.product_code import QUAD
from glueball.backends.cpu.routines.integers.winograd_code import CENTRE, TRANSFORMS, VECTOR, Job, Tiling
from glueball.backends.cpu.routines.routine import native_call
from glueball.backends.cpu.routines.tables import Table, address, parts_of, rounded_up, staggered
from glueball.backends.cpu.routines.writer import FLOAT, compiled
from glueball.compiler.plan import Buffer, LibraryLaunch, View
from glueball.compiler.strides import Strides
from glueball.core import primitives as p
from glueball.core.dtypes import float32, int32
from glueball.core.extents import Shape, size_of
from glueball.core.primitives.convolution import Window
from glueball.core.tensor import Tensor

int16 = np.dtype("int16")


class Costs(NamedTuple):
    """In multiplications of bytes."""

    wide_product: float  # of int16
    transform: float  # for each point of a channel
    weight: float  # for each byte that comes from memory


COSTS, COSTS_WITH_VNNI = Costs(1.3, 24, 4), Costs(2, 48, 8)
BLOCK_BYTES = 1 << 21  # at all the points
FEWEST_TILES = 40  # in a block, since the weights are read again for each


def tile_for(data: Shape, weight: Shape, window: Window) -> int | None:
    """The size of tile that is exact for any bytes and takes the least time, if that is less than without."""
    filters, channels = weight[:2]
    if window[:3] != ((3, 3), (1, 1), (1, 1)) or channels % (VECTOR // 2):
        return None
    places, instructions = window.places(data[2:]), host_instructions()
    costs = COSTS_WITH_VNNI if instructions.has_vnni else COSTS

    def cost(tile: int | None) -> float:
        rows = data[0] * size_of(parts_of(count, tile or 1) for count in places)
        rows = rounded_up(rows, instructions.height_for(rows))
        if tile is None:
            return 9 * filters * channels * (rows + costs.weight)
        product = filters * channels * (rows * costs.wide_product + 2 * costs.weight)
        return (tile + 2) ** 2 * (product + rows * (filters + channels) * costs.transform)

    largest_sum = 9 * channels * CENTRE * 128
    return min([None, *(tile for tile, one in TRANSFORMS.items() if largest_sum < 2 ** (31 - one.lost_bits))], key=cost)


def convolution(x: Tensor, weight: Tensor, window: Window, zero: int, tile: int, finish: Finish) -> list[Tensor]:
    """The results for whole tiles, for unsigned data that is padded with `zero` and then lessened by `CENTRE`."""
    (filters, channels), places, points = weight.shape[:2], window.places(x.shape[2:]), (tile + 2) ** 2
    after = [pad + -count % tile for pad, count in zip(window.after, places)]
    x = p.pad(x, [(0, 0), (0, 0), *zip(window.before, after)], zero)
    shape = (x.shape[0], filters, *(extent - 2 for extent in x.shape[2:]))
    both_ways = p.constant(np.kron(*[TRANSFORMS[tile].weights] * 2), float32)
    spread = p.matmul(both_ways, p.transpose(p.reshape(p.cast(weight, float32), (-1, 9)), (1, 0)))
    panels = in_panels(p.reshape(p.cast(spread, int16), (points, filters, channels)))
    return _WINOGRAD.results([x, *in_one_pass(panels)], finish, shape, tile=tile)


def _blocks(node: Tensor, scratch: Buffer) -> Iterator[tuple[int, View, View]]:
    """For each block, its first tile, and the places of its data and of its sums at the points."""
    tile, channels, (*places, filters) = node.params["tile"], node.inputs[0].shape[1], node.params["types"][0].shape
    points, tiles = (tile + 2) ** 2, size_of(places) // tile**2
    room = max(BLOCK_BYTES // (points * (channels * int16.itemsize + filters * int32.itemsize)), FEWEST_TILES)
    size = parts_of(tiles, max(tiles // room, 1))
    size = rounded_up(size, host_instructions().height_for(size))
    data_step, sums_step = 2 * staggered(size * channels // 2), staggered(size * filters)
    for first in range(0, tiles, size):
        count = min(size, tiles - first)
        data = View(scratch, int16, (points, count, channels), (data_step, channels, 1))
        yield (
            first,
            data,
            View(scratch, int32, (points, count, filters), (sums_step, filters, 1), points * data_step // 2),
        )


class _Transform(NamedTuple):
    """One way between the points and images, which are known by their strides over batch, rows and columns."""

    code: Code
    operands: Sequence[int]
    tile: int
    grid: Sequence[int]  # the number of tiles along those axes
    image: Sequence[int]
    residual: Sequence[int]

    def _add_tiling(self, table: Table, strides: Sequence[int]) -> int:
        batch, row, column = strides
        corners = table.add_axes([*zip(self.grid, (batch, row * self.tile, column * self.tile))][::-1])
        return table.add(Tiling(row, column, corners))

    def call(self, points: View, first_tile: int, threads: int) -> NativeCall:
        table, (_, tiles, channels) = Table(Job._fields), points.shape
        step, operands = points.strides[0] * points.dtype.itemsize, table.add(self.operands)
        tilings = [self._add_tiling(table, strides) for strides in (self.image, self.residual)]
        head = Job._make([*address(points), step, channels, first_tile, operands, *tilings])
        return native_call(self.code, table.with_head(head), tiles, size_of(points.shape), threads)


class _Winograd(IntegerRoutine):
    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides], threads: int) -> int:
        _, _, sums = next(_blocks(node, Buffer(0)))
        return (sums.offset + sums.shape[0] * sums.strides[0]) * int32.itemsize

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        (x, *weights), scratch, tile = launch.reads[:FACTORS], launch.writes[-1].buffer, launch.node.params["tile"]
        assert scratch is not None
        ending, in_data = ending_of(launch), (x.strides[0], *x.strides[2:])
        batch, height, width, _ = ending.result.shape
        grid, in_residual = (batch, height // tile, width // tile), [FLOAT * x for x in ending.residual.strides[:-1]]
        there = _Transform(compiled(winograd_code.to_points, tile), address(x), tile, grid, in_data, in_data)
        code = compiled(winograd_code.from_points, tile, ending.form)
        back = _Transform(code, ending.words, tile, grid, ending.result.strides[:-1], in_residual)
        calls, steps = [], range(0, x.shape[1] * int16.itemsize, QUAD)
        for first, data, sums in _blocks(launch.node, scratch):
            product = product_call([data, *weights], rows_of(data, int16.itemsize), steps, plain_ending(sums), threads)
            calls += [there.call(data, first, threads), product, back.call(sums, first, threads)]
        return calls


_WINOGRAD = _Winograd()
