"""Plans 3×3 convolutions by Winograd's method: transforms to the points, a product at each, and a transform back."""

from collections.abc import Sequence
from typing import Any

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines import winograd_code
from glueball.backends.cpu.routines.contractions import Contraction, Move, Side
from glueball.backends.cpu.routines.product import PRODUCT, block_depth_for, elements_in_panels
from glueball.backends.cpu.routines.product_code import panel_width
from glueball.backends.cpu.routines.routine import Routine, native_call, shares_for, splitting_off_residual
from glueball.backends.cpu.routines.tables import ALIGNMENT, Table, address, parts_of, rounded_up, staggered
from glueball.backends.cpu.routines.winograd_code import Job, Transform
from glueball.backends.cpu.routines.writer import FLOAT, compiled, host_registers
from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.plan import LibraryLaunch, View
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, row_major
from glueball.compiler.winograd import POINTS
from glueball.core.dtypes import float32
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT, Ints
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import Primitive, Tensor

FEWEST_CHANNELS = 32
LARGE_BATCH = 4  # fixed weights are transformed for batches below this and for the others, so twice at most
# Costs in multiplications, as measured on AVX2.
TRANSFORM_COST = 10  # for each element at each point
MEMORY_COST = 14  # for each transformed weight that has to come from main memory; the product hides it if it is longer
WRITING_COST = 20  # for each transformed weight that is made in every call
PACKING_COST = 12  # for each weight that the direct method has to pack
WORTHWHILE = 0.85  # of the direct method's cost

_PRIMITIVES = {kind: Primitive(f"winograd_{kind.value}", lambda *_, **__: None, None) for kind in Transform}


def _grid(space: Ints, tile: int) -> Ints:
    return tuple(parts_of(extent, tile) for extent in space)


def tile_for(node: Tensor, has_fixed_weight: bool) -> int | None:
    """The cheapest tile, if this convolution gains from one."""
    window, of_weights = node.params["window"], node.primitive is CONVOLUTION_WEIGHT_GRADIENT
    weight, tiled = (node, node.inputs[1]) if of_weights else (node.inputs[1], node)
    plain = window[:3] == ((3, 3), (1, 1), (1, 1)) and node.params["groups"] == 1
    if not plain or min(weight.shape[:2]) < FEWEST_CHANNELS:
        return None
    (filters, channels), (batch, _, *space) = weight.shape[:2], tiled.shape
    changing = of_weights or not has_fixed_weight
    if not changing:
        batch = 1 if batch < LARGE_BATCH else 2 * LARGE_BATCH

    def cost(tile: int) -> int:
        tiles = batch * size_of(_grid(tuple(space), tile))
        for_each_weight = max(tiles, MEMORY_COST) + WRITING_COST * changing
        return (tile + 2) ** 2 * (filters * channels * for_each_weight + TRANSFORM_COST * tiles * (filters + channels))

    direct = 9 * filters * channels * (max(batch * size_of(space), MEMORY_COST) + PACKING_COST * changing)
    best = min(POINTS, key=cost)
    return best if cost(best) < WORTHWHILE * direct else None


def _transform(kind: Transform, inputs: Sequence[Tensor], shape: Ints, **params: Any) -> Tensor:
    return Tensor(_PRIMITIVES[kind], tuple(inputs), params | {"kind": kind, "routine": WINOGRAD}, shape, float32)


def _matrices(points: int, rows: int, columns: int) -> tuple[Ints, Side]:
    """The shape of an array that holds a row-major matrix for each point, and its axes."""
    side = Side((Move(points, 0),), (Move(rows, 1, columns),), (Move(columns, 1),))
    return (points, staggered(rows * columns)), side


def _at_points(kind: Transform, image: Tensor, tile: int, grid: Ints, before: Ints) -> tuple[Tensor, Side]:
    shape, side = _matrices((tile + 2) ** 2, image.shape[0] * size_of(grid), image.shape[1])
    return _transform(kind, [image], shape, tile=tile, grid=grid, before=before), side


def _product(left: Tensor, right: Tensor, left_side: Side, right_side: Side, packed: bool) -> Tensor:
    shape, result = _matrices(left.shape[0], left_side.lanes[0].extent, right_side.lanes[0].extent)
    params = {"contractions": (Contraction(left_side, right_side, result),), "packed": packed, "routine": PRODUCT}
    return Tensor(MATMUL, (left, right), params, shape, float32)


def convolution(node: Tensor, tile: int) -> Tensor:
    (first, second, *_), before = node.inputs, node.params["window"].before
    if node.primitive is CONVOLUTION_WEIGHT_GRADIENT:
        grid = _grid(second.shape[2:], tile)
        cotangents, left = _at_points(Transform.COTANGENT, second, tile, grid, (0, 0))
        data, right = _at_points(Transform.DATA, first, tile, grid, before)
        sides = [Side(side.batch, side.depth, side.lanes) for side in (left, right)]
        return _transform(Transform.FILTER_GRADIENT, [_product(cotangents, data, *sides, False)], node.shape, tile=tile)
    mirrors, grid = node.primitive is CONVOLUTION_DATA_GRADIENT, _grid(node.shape[2:], tile)
    right = Side((Move((tile + 2) ** 2, 0),), (Move(node.shape[1], 0),), (Move(first.shape[1], 0),))
    shape = ((tile + 2) ** 2, elements_in_panels(right))
    filters = _transform(Transform.FILTERS, [second], shape, tile=tile, mirrors=mirrors)
    data, left = _at_points(Transform.DATA, first, tile, grid, tuple(2 - pad for pad in before) if mirrors else before)
    is_ragged = node.shape[1] % host_registers().lanes
    node, finish = splitting_off_residual(node) if is_ragged else (node, lambda result: result)
    inputs = [_product(data, filters, left, right, True), *node.inputs[2:]]
    params = {"tile": tile, "grid": grid, "before": (0, 0), "epilogue": epilogue_of(node)}
    return finish(_transform(Transform.RESULT, inputs, node.shape, **params))


class _Winograd(Routine):
    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        if node.params["kind"] in (Transform.DATA, Transform.COTANGENT):
            return None if strides[1] == 1 else channels_last(4)
        return None if strides == dense_strides(shape) else row_major(len(shape))

    def result_order(self, node: Tensor) -> Order:
        return (channels_last if node.params["kind"] is Transform.RESULT else row_major)(node.ndim)

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides], threads: int) -> int:
        image = node if node.params["kind"] is Transform.RESULT else node.inputs[0]
        return threads * rounded_up(image.shape[1] * FLOAT, ALIGNMENT) if "grid" in node.params else 0

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        params, (source, *extras), (result, scratch) = launch.node.params, launch.reads, launch.writes
        kind, table, epilogue = params["kind"], Table(Job._fields), epilogue_of(launch.node)
        array, points = (result, source) if len(source.shape) == 2 else (source, result)
        views = (array, points, extras[0] if extras else result, scratch)
        head = Job(*(word for view in views for word in address(view)), params["tile"], points.shape[1] * FLOAT, 0)
        work = size_of(points.shape)
        if "grid" in params:
            head = _with_image(head, array, params["grid"], params["before"])
            units = shares_for(head.tiles, work, threads)
            limits = table.add_limits(epilogue)
            head = head._replace(shares=units, has_bias=epilogue.bias, accumulates=epilogue.residual, limits=limits)
        elif kind is Transform.FILTERS:
            head = _with_filters(head, array, params["mirrors"])
            units = parts_of(head.columns, panel_width(host_registers()))
        else:
            head, units = head._replace(columns=array.shape[1]), array.shape[0]
        code = compiled(winograd_code.functions, kind, host_registers())
        return [native_call(code, table.with_head(head), units, work, threads)]


def _with_image(head: Job, image: View, grid: Ints, before: Ints) -> Job:
    (batch, columns, height, width), (sample, _, down, across) = image.shape, (x * FLOAT for x in image.strides)
    head = head._replace(columns=columns, height=height, width=width, top=before[0], left=before[1])
    head = head._replace(tiles_down=grid[0], tiles_across=grid[1], tiles=batch * size_of(grid))
    return head._replace(sample_step=sample, down_step=down, across_step=across)


def _with_filters(head: Job, filters: View, mirrors: bool) -> Job:
    row, column = (0, 1) if mirrors else (1, 0)
    head = head._replace(row_step=filters.strides[row] * FLOAT, column_step=filters.strides[column] * FLOAT)
    rows = filters.shape[row]
    return head._replace(rows=rows, columns=filters.shape[column], block_depth=block_depth_for(rows), mirrors=mirrors)


WINOGRAD = _Winograd()
