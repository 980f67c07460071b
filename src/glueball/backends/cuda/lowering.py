"""Rewrites of primitives that have no kernel or library call on a GPU, into others that have."""

from glueball.backends.cuda.kernels.windows import FOLD, FROM_WINNERS, POOL_WINNERS, TO_WINNERS, UNFOLD, fits
from glueball.core import primitives as p
from glueball.core.dtypes import float16
from glueball.core.extents import Shape, size_of
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, Window
from glueball.core.primitives.indexing import SCATTER_ROWS
from glueball.core.primitives.pooling import MAX_POOL_GATHER, MAX_POOL_SCATTER
from glueball.core.primitives.row_mixing import MIX_ROWS, ROW_PRODUCTS, SPREAD_ROWS
from glueball.core.tensor import Tensor


def is_pointwise(window: Window) -> bool:
    return set(window.kernel + window.stride) == {1} and not any(window.before + window.after)


def _as_matrices(x: Tensor, taps: int, groups: int) -> Tensor:
    """(rows, taps * channels, *space) as (groups, rows * space, taps * a group's channels)."""
    split = p.reshape(p.move_axis(x, 1, -1), (-1, taps, groups, x.shape[1] // (taps * groups)))
    return p.reshape(p.transpose(split, (2, 0, 1, 3)), (groups, split.shape[0], -1))


def _from_matrices(matrices: Tensor, taps: int, batch: int, space: Shape) -> Tensor:
    split = p.reshape(matrices, (*matrices.shape[:2], taps, -1))
    return p.move_axis(p.reshape(p.transpose(split, (1, 2, 0, 3)), (batch, *space, -1)), -1, 1)


def convolution_as_product(node: Tensor) -> Tensor:
    """Any of the three forms, as one product of channels-last patches."""
    (first, second), window, groups = node.inputs, node.params["window"], node.params["groups"]
    taps, batch = size_of(window.kernel), first.shape[0]

    def patches() -> Tensor:
        return _as_matrices(first if is_pointwise(window) else UNFOLD.bind(first, window=window), taps, groups)

    def filters() -> Tensor:
        return p.reshape(p.move_axis(second, 1, -1), (groups, second.shape[0] // groups, -1))

    if node.primitive is CONVOLUTION:
        return _from_matrices(p.matmul(patches(), p.swap_axes(filters(), 1, 2)), 1, batch, node.shape[2:])
    if node.primitive is CONVOLUTION_DATA_GRADIENT:
        shares = _from_matrices(p.matmul(_as_matrices(first, 1, groups), filters()), taps, batch, first.shape[2:])
        if is_pointwise(window):
            return shares
        return p.cast(FOLD.bind(p.widen(shares), window=window, space=node.shape[2:]), node.dtype)
    product = p.matmul(p.swap_axes(_as_matrices(second, 1, groups), 1, 2), patches())
    return p.move_axis(p.reshape(product, (node.shape[0], *window.kernel, node.shape[1])), -1, 1)


def with_whole_batches(product: Tensor) -> Tensor:
    """cuBLAS has one stride for the batch, so a factor is one matrix or else has one for each result."""
    batch = product.shape[:-2]
    factors = [x if size_of(x.shape[:-2]) == 1 else p.broadcast_to(x, (*batch, *x.shape[-2:])) for x in product.inputs]
    return product.with_inputs(factors)


def _taken_rows(table: Tensor, indices: Tensor) -> Tensor:
    return p.gather(p.expand_dims(table, 0), p.expand_dims(indices, 2), 1)


def as_kernels(node: Tensor) -> Tensor | None:
    """None for a node that needs no rewrite."""
    primitive, inputs = node.primitive, node.inputs
    if primitive in (MAX_POOL_SCATTER, MAX_POOL_GATHER) and fits(node):
        window = node.params["window"]
        winners = POOL_WINNERS.bind(inputs[0], window=window)
        if primitive is MAX_POOL_GATHER:
            return FROM_WINNERS.bind(winners, inputs[1], window=window)
        return TO_WINNERS.bind(winners, inputs[1], window=window, space=node.shape[2:])
    if primitive is SCATTER_ROWS and node.dtype == float16:
        return p.cast(p.scatter_rows(p.widen(inputs[0]), inputs[1], node.shape[0]), float16)
    # The gathers fuse into their sums, so no (results, taps, width) array is built for these two.
    if primitive is MIX_ROWS:
        return p.reduce_sum(_taken_rows(*inputs[:2]) * p.expand_dims(inputs[2], 2), 1)
    if primitive is ROW_PRODUCTS:
        return p.reduce_sum(_taken_rows(*inputs[:2]) * p.expand_dims(inputs[2], 1), 2)
    if primitive is SPREAD_ROWS:
        rows, indices, weights = inputs
        shares = p.reshape(p.expand_dims(rows, 1) * p.expand_dims(weights, 2), (indices.size, node.shape[1]))
        return p.scatter_add(shares, p.reshape(indices, (indices.size, 1)), 0, node.shape[0])
    return None
