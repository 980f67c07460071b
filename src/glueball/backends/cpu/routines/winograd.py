"""Plans 3×3 convolutions by Winograd's method: transforms to the points, a product at each, and a transform back.

At the points, arrays are up to four times as large, so they are made and used block by block, and stay in the cache.
Blocks divide the tiles; or the filters, where those take more room and have to be transformed in every call.
"""

import itertools
from collections.abc import Iterator, Sequence

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.routines import product
from glueball.backends.cpu.routines.contractions import Move, Side, matrix_product
from glueball.backends.cpu.routines.product import Multiplication, elements_in_panels
from glueball.backends.cpu.routines.routine import SHARES_PER_THREAD, Routine, splitting_off_residual
from glueball.backends.cpu.routines.tables import parts_of, region, rounded_up, staggered
from glueball.backends.cpu.routines.winograd_code import Transform
from glueball.backends.cpu.routines.winograd_matrices import POINTS
from glueball.backends.cpu.routines.winograd_transforms import Tiles, Transforms
from glueball.backends.cpu.routines.writer import FLOAT, host_registers
from glueball.compiler.epilogue import Epilogue, epilogue_of
from glueball.compiler.plan import Buffer, LibraryLaunch, View
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, row_major
from glueball.core.dtypes import float32
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT, Ints
from glueball.core.tensor import Primitive, Tensor

FEWEST_CHANNELS = 32
LARGE_BATCH = 4  # fixed weights are transformed for batches below this and for the others, so twice at most
BLOCK = 1 << 19  # elements at all the points
FEWEST_TILES, FEWEST_FILTERS = 48, 32  # in a block, since the other factor is read again for each
# Costs in multiplications, as measured on AVX2.
TRANSFORM_COST = 10  # for each element at each point
MEMORY_COST = 14  # for each weight that has to come from main memory; a product that takes longer hides it
PACKING_COST = 12  # for each weight that the direct method has to pack
WORTHWHILE = 0.85  # of the direct method's cost


def _panels_shape(tile: int, depth: int, columns: int) -> Ints:
    return (tile + 2) ** 2, elements_in_panels(Side((), (Move(columns, 0),), (Move(depth, 0),)))


FILTERS_AT_POINTS = Primitive(
    "filters_at_points",
    lambda weight, tile, mirrors: (_panels_shape(tile, *weight.shape[:2][:: 1 if mirrors else -1]), float32),
    None,
)


def _grid(space: Sequence[int], tile: int) -> Ints:
    return tuple(parts_of(extent, tile) for extent in space)


def tile_for(node: Tensor, has_fixed_weight: bool) -> int | None:
    """The cheapest tile, if this convolution gains from one."""
    window, of_weights = node.params["window"], node.primitive is CONVOLUTION_WEIGHT_GRADIENT
    weight, tiled = (node, node.inputs[1]) if of_weights else (node.inputs[1], node)
    plain = window[:3] == ((3, 3), (1, 1), (1, 1)) and node.params["groups"] == 1
    if not plain or min(weight.shape[:2]) < FEWEST_CHANNELS:
        return None
    (filters, channels), (batch, _, *space) = weight.shape[:2], tiled.shape
    if has_fixed_weight:
        batch = 1 if batch < LARGE_BATCH else 2 * LARGE_BATCH

    def cost(tile: int) -> int:
        tiles = batch * size_of(_grid(space, tile))
        for_each_weight = max(tiles, MEMORY_COST) if has_fixed_weight else tiles + TRANSFORM_COST
        return (tile + 2) ** 2 * (filters * channels * for_each_weight + TRANSFORM_COST * tiles * (filters + channels))

    places = batch * size_of(space)
    direct = 9 * filters * channels * (max(places, MEMORY_COST) if has_fixed_weight else places + PACKING_COST)
    best = min(POINTS, key=cost)
    return best if cost(best) < WORTHWHILE * direct else None


def convolution(node: Tensor, tile: int, has_fixed_weight: bool) -> Tensor:
    is_ragged = node.shape[1] % host_registers().lanes
    node, finish = splitting_off_residual(node) if is_ragged else (node, lambda result: result)
    first, second, *extras = node.inputs
    if has_fixed_weight:
        mirrors = node.primitive is CONVOLUTION_DATA_GRADIENT
        second = WINOGRAD.node(FILTERS_AT_POINTS.bind(second, tile=tile, mirrors=mirrors), [second])
    return finish(WINOGRAD.node(node, [first, second, *extras], tile=tile))


def _blocks(extent: int, size: int, multiple: int) -> list[range]:
    """Of about `size`, and none below `multiple` unless it is the only one."""
    units = max(extent // multiple, 1)
    count = min(max(round(extent / size), 1), units)
    starts = [units * number // count * multiple for number in range(count)]
    return list(map(range, starts, [*starts[1:], extent]))


class _Schedule:
    """The blocks of one node, and their places in its scratch memory. `filters` are the channels of the tiled image."""

    def __init__(self, node: Tensor, scratch: Buffer, threads: int) -> None:
        self.node, self.tile, self.threads, self._scratch = node, node.params["tile"], threads, scratch
        self.of_weights, self.is_prepared = node.primitive is CONVOLUTION_WEIGHT_GRADIENT, node.inputs[1].ndim == 2
        batch, filters, *space = (node.inputs[1] if self.of_weights else node).shape
        self.channels, self.grid, self.points = node.inputs[0].shape[1], _grid(space, self.tile), (self.tile + 2) ** 2
        tiles, room = batch * size_of(self.grid), BLOCK // self.points
        self.tile_blocks, self.filter_blocks = [range(tiles)], [range(filters)]
        if self.is_prepared or tiles * (self.channels + filters) > self.channels * filters:
            self.tile_blocks = _blocks(tiles, max(room // (self.channels + filters), FEWEST_TILES), 6)
        else:
            size = max(room // 2 // (self.channels + tiles), FEWEST_FILTERS)
            self.filter_blocks = _blocks(filters, size, product.host_panel())
        heights, widths = ({len(block) for block in blocks} for blocks in (self.tile_blocks, self.filter_blocks))
        sizes = [
            self.points * staggered(max(heights) * self.channels),
            self.points * staggered(max(heights) * max(widths)),
            self.points * _panels_shape(self.tile, self.channels, max(widths))[1] * (not self.is_prepared),
            threads * SHARES_PER_THREAD * rounded_up(max(self.channels, filters), CACHE_LINE),
        ]
        *self._starts, end = itertools.accumulate(sizes, initial=0)
        self._spare = View(scratch, float32, (), (), end)
        self._products = {shape: self._multiplication(*shape) for shape in itertools.product(heights, widths)}
        self.size = end * FLOAT + max(one.scratch_bytes(threads) for one in self._products.values())

    def _matrices(self, area: int, rows: int, columns: int) -> View:
        shape = (self.points, rows, columns)
        return View(self._scratch, float32, shape, (staggered(rows * columns), columns, 1), self._starts[area])

    def _multiplication(self, tiles: int, filters: int) -> Multiplication:
        data, tiled = self._matrices(0, tiles, self.channels), self._matrices(1, tiles, filters)
        if self.of_weights:
            gradient = self._matrices(2, filters, self.channels)
            left = tiled._replace(shape=(self.points, filters, tiles), strides=(tiled.strides[0], 1, filters))
            return Multiplication(matrix_product(left.shape, data.shape, gradient.shape), left, data, gradient)
        shape = _panels_shape(self.tile, self.channels, filters)
        panels = View(self._scratch, float32, shape, dense_strides(shape), self._starts[2])
        contraction = matrix_product(data.shape, (self.points, self.channels, filters), tiled.shape)
        return Multiplication(contraction, data, panels, tiled, is_packed=True)

    def calls(self, reads: Sequence[View], result: View) -> Iterator[NativeCall]:
        (first, second, *bias), mirrors = reads, self.node.primitive is CONVOLUTION_DATA_GRADIENT
        before = tuple(2 - pad if mirrors else pad for pad in self.node.params["window"].before)
        transform = Transforms(self.tile, self.threads, self._spare._replace(offset=self._starts[3]))
        for tiles, filters in itertools.product(self.tile_blocks, self.filter_blocks):
            one, tiled = self._products[len(tiles), len(filters)], Tiles(self.grid, (0, 0), tiles)
            assert one.left is not None
            if filters.start == 0:
                data = one.right if self.of_weights else one.left
                yield transform.image(Transform.DATA, first, data, tiled._replace(before=before))
            if self.of_weights:
                yield transform.image(Transform.COTANGENT, region(second, 1, filters), one.left, tiled)
                yield one._replace(epilogue=Epilogue(residual=tiles.start > 0)).call(self._spare, self.threads)
                if tiles is self.tile_blocks[-1]:
                    yield transform.filter_gradient(one.result, region(result, 0, filters))
                continue
            if tiles.start == 0 and not self.is_prepared:
                yield transform.filters(region(second, int(mirrors), filters), one.right, mirrors)
            yield (one._replace(right=second) if self.is_prepared else one).call(self._spare, self.threads)
            own_bias = region(bias[0], 0, filters) if bias else None
            image, epilogue = region(result, 1, filters), epilogue_of(self.node)
            yield transform.image(Transform.RESULT, image, one.result, tiled, epilogue, own_bias)


class _Winograd(Routine):
    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        is_image = node.primitive is CONVOLUTION_WEIGHT_GRADIENT or position == 0
        if is_image and node.primitive is not FILTERS_AT_POINTS:
            return None if strides[1] == 1 else channels_last(4)
        return None if strides == dense_strides(shape) else row_major(len(shape))

    def result_order(self, node: Tensor) -> Order:
        is_plain = node.primitive in (FILTERS_AT_POINTS, CONVOLUTION_WEIGHT_GRADIENT)
        return (row_major if is_plain else channels_last)(node.ndim)

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides], threads: int) -> int:
        return 0 if node.primitive is FILTERS_AT_POINTS else _Schedule(node, Buffer(0), threads).size

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        node, (result, scratch) = launch.node, launch.writes
        if node.primitive is FILTERS_AT_POINTS:
            transform = Transforms(node.params["tile"], threads, scratch)
            return [transform.filters(launch.reads[0], result, node.params["mirrors"])]
        assert scratch.buffer is not None
        return list(_Schedule(node, scratch.buffer, threads).calls(launch.reads, result))


WINOGRAD = _Winograd()
