"""3×3 convolutions with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2016).

Tiles of the data and the filters are evaluated at a few points, where convolution is one matrix product for each
point, and the result's tiles are interpolated back. Rounding errors are a few times the direct method's, and a NaN
or an infinity in the data makes NaN of every result in its tiles.
"""

import functools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import (
    CONVOLUTION,
    CONVOLUTION_DATA_GRADIENT,
    CONVOLUTION_WEIGHT_GRADIENT,
    Ints,
)
from glueball.core.tensor import Primitive, Tensor

Matrix = tuple[tuple[float, ...], ...]

# For each tile size, the points besides infinity. These are exact in binary, and lose fewer digits than ±1 and ±2.
POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
FEWEST_CHANNELS = 48
# Costs in multiplications, as measured on AVX2.
TRANSFORM_COST = 27  # for each element at each point
MATRIX_COST = 22  # for reading each element of a product's right factor
PACKING_COST = 45  # for each weight that the direct method has to pack
WORTHWHILE = 0.8  # of the direct method's cost

# Both apply `matrix` to the two axes of each tile. They are the only primitives that the planner lowers by hand.
# (batch, channels, height, width), in a grid of tiles `step` apart, to (points, batch * grid, channels).
TO_POINTS = Primitive(
    "tiles_to_points",
    lambda x, matrix, step, grid: ((len(matrix) ** 2, x.shape[0] * grid[0] * grid[1], x.shape[1]), x.dtype),
    None,
)
# The way back, to tiles that lie side by side.
TO_TILES = Primitive(
    "points_to_tiles",
    lambda x, matrix, step, grid: (
        (x.shape[1] // (grid[0] * grid[1]), x.shape[2], grid[0] * step, grid[1] * step),
        x.dtype,
    ),
    None,
)


class _Transforms(NamedTuple):
    """Each takes a tile of its kind to the points; its transpose comes back."""

    data: np.ndarray
    weight: np.ndarray
    result: np.ndarray


@functools.cache
def transforms(tile: int) -> _Transforms:
    """Toom-Cook: evaluate two polynomials at the points, and interpolate their product with Lagrange's basis."""
    points = np.array(POINTS[tile], float)
    others = [np.delete(points, index) for index in range(len(points))]
    basis = [[*np.poly(roots)[::-1], 0] for roots in others] + [np.poly(points)[::-1]]
    scales = np.array([[np.prod(point - roots)] for point, roots in zip(points, others)] + [[1]])

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    return _Transforms(np.array(basis), powers(3) / scales, powers(tile))


def _frozen(matrix: np.ndarray) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def _grid(space: Ints, tile: int) -> Ints:
    return tuple(-(-extent // tile) for extent in space)


def _tile_size(node: Tensor, fixed: Collection[Tensor]) -> int | None:
    """The cheapest tile, if this is a convolution that gains from one."""
    if node.primitive not in (CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT):
        return None
    window, of_weights = node.params["window"], node.primitive is CONVOLUTION_WEIGHT_GRADIENT
    plain = window[:3] == ((3, 3), (1, 1), (1, 1)) and max(window.before + window.after) <= 2
    weight, tiled = (node, node.inputs[1]) if of_weights else (node.inputs[1], node)
    if not plain or node.dtype != float32 or node.params["groups"] != 1 or min(weight.shape[:2]) < FEWEST_CHANNELS:
        return None
    (filters, channels), (batch, _, *space) = weight.shape[:2], tiled.shape
    changing = weight not in fixed

    def cost(tile: int) -> int:
        rows, columns = _grid(tuple(space), tile)
        tiles = batch * rows * columns
        for_each_weight = tiles + MATRIX_COST + TRANSFORM_COST * changing
        return (tile + 2) ** 2 * (filters * channels * for_each_weight + TRANSFORM_COST * tiles * (filters + channels))

    # A library's weight gradient reaches half the rate of its other two forms.
    direct = 9 * filters * channels * (batch * space[0] * space[1] * (1 + of_weights) + PACKING_COST * changing)
    best = min(POINTS, key=cost)
    return best if cost(best) < WORTHWHILE * direct else None


def expand_winograd(graph: Graph, fixed: Collection[Tensor]) -> Graph:
    """`fixed` are the tensors that rarely change: transforming such weights costs nothing in a call."""
    tiles = {node: tile for node in graph.nodes if (tile := _tile_size(node, fixed))}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node not in tiles:
            return None
        (first, second), before = inputs, node.params["window"].before
        if node.primitive is CONVOLUTION_WEIGHT_GRADIENT:
            return _weight_gradient(first, second, before, tiles[node])
        if node.primitive is CONVOLUTION:
            if node.inputs[1] in fixed:  # slower to make, but the product reads it in order
                filters = _filters_at_points(p.swap_axes(second, 0, 1), tiles[node])
            else:
                filters = p.swap_axes(_filters_at_points(second, tiles[node]), 1, 2)
            return _convolve(first, filters, before, node.shape, tiles[node])
        mirrored = _filters_at_points(p.flip(second, (2, 3)), tiles[node])
        return _convolve(first, mirrored, tuple(2 - pad for pad in before), node.shape, tiles[node])

    return graph.rewrite(rule) if tiles else graph


def _at_points(x: Tensor, matrix: np.ndarray, before: Ints, tile: int, grid: Ints) -> Tensor:
    covered = [(count - 1) * tile + matrix.shape[1] for count in grid]
    widths = [(pad, total - pad - extent) for pad, total, extent in zip(before, covered, x.shape[2:])]
    return TO_POINTS.bind(p.pad(x, [(0, 0), (0, 0), *widths]), matrix=_frozen(matrix), step=tile, grid=grid)


def _filters_at_points(weight: Tensor, tile: int) -> Tensor:
    return _at_points(weight, transforms(tile).weight, (0, 0), 3, (1, 1))


def _convolve(x: Tensor, filters: Tensor, before: Ints, shape: Ints, tile: int) -> Tensor:
    matrices, grid = transforms(tile), _grid(shape[2:], tile)
    products = p.matmul(_at_points(x, matrices.data, before, tile, grid), filters)
    whole = TO_TILES.bind(products, matrix=_frozen(matrices.result.T), step=tile, grid=grid)
    return p.strided_slice(whole, (0,) * 4, shape, (1,) * 4)


def _weight_gradient(x: Tensor, g: Tensor, before: Ints, tile: int) -> Tensor:
    matrices, grid = transforms(tile), _grid(g.shape[2:], tile)
    cotangents = _at_points(g, matrices.result, (0, 0), tile, grid)
    products = p.matmul(p.swap_axes(cotangents, 1, 2), _at_points(x, matrices.data, before, tile, grid))
    return TO_TILES.bind(products, matrix=_frozen(matrices.weight.T), step=3, grid=(1, 1))
