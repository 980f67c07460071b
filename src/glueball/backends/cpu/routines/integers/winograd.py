"""Plans 3×3 convolutions of bytes as Winograd's: a transform, a product of int16 for each point, and one back."""

import numpy as np

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines.integers import winograd_code
from glueball.backends.cpu.routines.integers.product import (
    DenseRoutine,
    ImageRoutine,
    address,
    in_panels,
    product_call,
    step_of,
)
from glueball.backends.cpu.routines.integers.product_code import HEIGHT, QUAD
from glueball.backends.cpu.routines.integers.winograd_code import CENTRE, TRANSFORMS, VECTOR, Job
from glueball.backends.cpu.routines.routine import native_call
from glueball.backends.cpu.routines.tables import Table, parts_of, rounded_up
from glueball.backends.cpu.routines.writer import compiled
from glueball.compiler.layout import COPY
from glueball.compiler.plan import LibraryLaunch, View
from glueball.compiler.strides import Order, channels_last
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

_TO_POINTS, _PRODUCT, _FROM_POINTS = map(step_of, ("int8_to_points", "int16_matmul", "int32_from_points"))


def tile_for(data: Shape, weight: Shape, window: Window) -> int | None:
    """The size of tile that is exact for any bytes and takes the least time, if that is less than without."""
    filters, channels = weight[:2]
    if window[:3] != ((3, 3), (1, 1), (1, 1)) or channels % (VECTOR // 2):
        return None
    places = window.places(data[2:])

    def cost(tile: int | None) -> float:
        rows = rounded_up(data[0] * size_of(parts_of(count, tile or 1) for count in places), HEIGHT)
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
    space = [extent - 2 for extent in x.shape[2:]]
    tiles = x.shape[0] * size_of(space) // tile**2

    both_ways = p.constant(np.kron(*[TRANSFORMS[tile].weights] * 2), float32)
    spread = p.matmul(both_ways, p.transpose(p.reshape(p.cast(weight, float32), (-1, 9)), (1, 0)))
    # Views alone are not kept between calls, so the panels end in a copy.
    panels = COPY.bind(in_panels(p.reshape(p.cast(spread, int16), (points, filters, channels))))
    left = _TO_POINTS.bind(x, tile=tile, result=Type((points, tiles, channels), int16), routine=_TO_POINTS_ROUTINE)
    sums = _PRODUCT.bind(
        left, panels, p.constant(1, int64), result=Type((points, tiles, filters), int32), routine=_PRODUCT_ROUTINE
    )
    return _FROM_POINTS.bind(
        sums, tile=tile, result=Type((x.shape[0], filters, *space), int32), routine=_FROM_POINTS_ROUTINE
    )


def _transform_call(image: View, points: View, tile: int, is_input: bool, threads: int) -> NativeCall:
    (batch, channels, *space), table = image.shape, Table(Job._fields)
    batch_step, _, *steps = (stride * image.dtype.itemsize for stride in image.strides)
    across = [((extent - 2 * is_input) // tile, step * tile) for extent, step in zip(space, steps)]
    corners = table.add_axes([*reversed(across), (batch, batch_step)])
    point_step = size_of(points.shape[1:]) * points.dtype.itemsize
    head = Job(*address(image), *address(points), corners, steps[0], steps[1], channels, point_step)
    code = compiled(winograd_code.functions, tile, is_input)
    return native_call(code, table.with_head(head), points.shape[1], size_of(points.shape), threads)


class _ToPoints(ImageRoutine):
    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        return [_transform_call(launch.reads[0], launch.writes[0], launch.node.params["tile"], True, threads)]


class _Product(DenseRoutine):
    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        points, tiles, channels = launch.reads[0].shape
        row_bytes = channels * int16.itemsize
        return [product_call(launch, [(points * tiles, row_bytes)], range(0, row_bytes, QUAD), threads)]


class _FromPoints(DenseRoutine):
    def result_order(self, node: Tensor) -> Order:
        return channels_last(node.ndim)

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        return [_transform_call(launch.writes[0], launch.reads[0], launch.node.params["tile"], False, threads)]


_TO_POINTS_ROUTINE, _PRODUCT_ROUTINE, _FROM_POINTS_ROUTINE = _ToPoints(), _Product(), _FromPoints()
