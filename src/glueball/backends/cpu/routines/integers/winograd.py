"""Plans 3×3 convolutions of bytes as Winograd's: a transform, a product of int16 for each point, and one back.

The three take turns on blocks of tiles, so that the enlarged arrays between them stay in the cache.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines.integers import winograd_code
from glueball.backends.cpu.routines.integers.product import (
    ImageRoutine,
    height_for,
    in_panels,
    product_call,
    step_of,
)
from glueball.backends.cpu.routines.integers.product_code import QUAD
from glueball.backends.cpu.routines.integers.winograd_code import CENTRE, TRANSFORMS, VECTOR, Job
from glueball.backends.cpu.routines.routine import native_call
from glueball.backends.cpu.routines.tables import Table, address, parts_of, rounded_up, staggered
from glueball.backends.cpu.routines.writer import compiled
from glueball.compiler.layout import COPY
from glueball.compiler.plan import Buffer, LibraryLaunch, View
from glueball.compiler.strides import Strides
from glueball.core import primitives as p
from glueball.core.dtypes import float32, int32, int64
from glueball.core.extents import Shape, size_of
from glueball.core.primitives.convolution import Window
from glueball.core.tensor import Tensor, Type

int16 = np.dtype("int16")
# Costs in multiplications of bytes.
WIDE_PRODUCT_COST = 1.3  # of int16
TRANSFORM_COST = 24  # for each point of a channel
WEIGHT_COST = 4  # for each byte that comes from memory

BLOCK_BYTES = 1 << 21  # at all the points
FEWEST_TILES = 40  # in a block, since the weights are read again for each

_CONVOLUTION = step_of("int8_winograd")


def tile_for(data: Shape, weight: Shape, window: Window) -> int | None:
    """The size of tile that is exact for any bytes and takes the least time, if that is less than without."""
    filters, channels = weight[:2]
    if window[:3] != ((3, 3), (1, 1), (1, 1)) or channels % (VECTOR // 2):
        return None
    places = window.places(data[2:])

    def cost(tile: int | None) -> float:
        rows = data[0] * size_of(parts_of(count, tile or 1) for count in places)
        rows = rounded_up(rows, height_for(rows))
        if tile is None:
            return 9 * filters * channels * (rows + WEIGHT_COST)
        product = filters * channels * (rows * WIDE_PRODUCT_COST + 2 * WEIGHT_COST)
        return (tile + 2) ** 2 * (product + rows * (filters + channels) * TRANSFORM_COST)

    largest_sum = 9 * channels * CENTRE * 128
    return min([None, *(tile for tile, one in TRANSFORMS.items() if largest_sum < 2 ** (31 - one.lost_bits))], key=cost)


def convolution(x: Tensor, weight: Tensor, window: Window, zero: int, tile: int) -> Tensor:
    """The sums over whole tiles, for unsigned data that is padded with `zero` and then lessened by `CENTRE`."""
    (filters, channels), places, points = weight.shape[:2], window.places(x.shape[2:]), (tile + 2) ** 2
    after = [pad + -count % tile for pad, count in zip(window.after, places)]
    x = p.pad(x, [(0, 0), (0, 0), *zip(window.before, after)], zero)
    result = Type((x.shape[0], filters, *(extent - 2 for extent in x.shape[2:])), int32)
    both_ways = p.constant(np.kron(*[TRANSFORMS[tile].weights] * 2), float32)
    spread = p.matmul(both_ways, p.transpose(p.reshape(p.cast(weight, float32), (-1, 9)), (1, 0)))
    # Views alone are not kept between calls, so the panels end in a copy.
    panels = COPY.bind(in_panels(p.reshape(p.cast(spread, int16), (points, filters, channels))))
    return _CONVOLUTION.bind(x, panels, p.constant(1, int64), tile=tile, result=result, routine=_WINOGRAD)


def _blocks(node: Tensor, scratch: Buffer) -> Iterator[tuple[int, View, View]]:
    """For each block, its first tile, and the places of its data and of its sums at the points."""
    tile, channels, filters = node.params["tile"], node.inputs[0].shape[1], node.shape[1]
    points, tiles = (tile + 2) ** 2, node.size // filters // tile**2
    room = max(BLOCK_BYTES // (points * (channels * int16.itemsize + filters * int32.itemsize)), FEWEST_TILES)
    size = parts_of(tiles, max(tiles // room, 1))
    size = rounded_up(size, height_for(size))
    data_step, sums_step = 2 * staggered(size * channels // 2), staggered(size * filters)
    for first in range(0, tiles, size):
        count = min(size, tiles - first)
        data = View(scratch, int16, (points, count, channels), (data_step, channels, 1))
        yield (
            first,
            data,
            View(scratch, int32, (points, count, filters), (sums_step, filters, 1), points * data_step // 2),
        )


def _transform_call(image: View, points: View, tile: int, first_tile: int, threads: int) -> NativeCall:
    (batch, channels, *space), table, is_input = image.shape, Table(Job._fields), points.dtype == int16
    batch_step, _, *steps = (stride * image.dtype.itemsize for stride in image.strides)
    across = [((extent - 2 * is_input) // tile, step * tile) for extent, step in zip(space, steps)]
    corners = table.add_axes([*reversed(across), (batch, batch_step)])
    point_step = points.strides[0] * points.dtype.itemsize
    head = Job(*address(image), *address(points), corners, first_tile, steps[0], steps[1], channels, point_step)
    code = compiled(winograd_code.functions, tile, is_input)
    return native_call(code, table.with_head(head), points.shape[1], size_of(points.shape), threads)


class _Winograd(ImageRoutine):
    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides], threads: int) -> int:
        _, _, sums = next(_blocks(node, Buffer(0)))
        return (sums.offset + sums.shape[0] * sums.strides[0]) * int32.itemsize

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        (x, panels, passes), (result, scratch), tile = launch.reads, launch.writes, launch.node.params["tile"]
        assert scratch.buffer is not None
        calls, row_bytes = [], x.shape[1] * int16.itemsize
        for first, data, sums in _blocks(launch.node, scratch.buffer):
            rows = [(data.shape[1], row_bytes), (data.shape[0], data.strides[0] * int16.itemsize)]
            calls += [
                _transform_call(x, data, tile, first, threads),
                product_call([data, panels, passes], sums, rows, range(0, row_bytes, QUAD), threads),
                _transform_call(result, sums, tile, first, threads),
            ]
        return calls


_WINOGRAD = _Winograd()
