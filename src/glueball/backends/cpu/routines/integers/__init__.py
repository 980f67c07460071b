"""Convolutions of bytes, which the quantized operators write as float64 convolutions between casts."""

from collections.abc import Sequence

from glueball.backends.cpu.routines.integers import product, winograd
from glueball.backends.cpu.routines.integers.product_code import PANEL
from glueball.backends.cpu.routines.integers.winograd_code import CENTRE
from glueball.compiler.split import fixed_tensors
from glueball.compiler.subsampling import skip_unread_places
from glueball.core import primitives as p
from glueball.core.dtypes import float32, int8, int32, uint8
from glueball.core.extents import size_of
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import Window, is_byte_convolution
from glueball.core.tensor import Tensor

EXACT_FLOAT32_DEPTH = 2**24 // (255 * 128)


def assign_byte_products(graph: Graph, stable: Sequence[int]) -> Graph:
    if not any(map(is_byte_convolution, graph.nodes)):
        return graph
    graph = skip_unread_places(graph)
    fixed = fixed_tensors(graph, stable)

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if not is_byte_convolution(node):
            return None
        x, weight = (factor.inputs[0] for factor in inputs[0].inputs)
        return _grouped(x, weight, node.inputs[0].inputs[1] in fixed, **inputs[0].params)

    return graph.rewrite(rule)


def _grouped(x: Tensor, weight: Tensor, is_fixed: bool, window: Window, groups: int) -> Tensor:
    if groups == 1:
        return _convolution(x, weight, is_fixed, window)
    filters, channels = weight.shape[0] // groups, weight.shape[1]
    if filters < PANEL and size_of(weight.shape[1:]) <= EXACT_FLOAT32_DEPTH:  # they would leave panels mostly empty
        return p.cast(p.convolution(p.cast(x, float32), p.cast(weight, float32), window, groups), int32)
    shares = [p.slice_axis(x, 1, group * channels, channels) for group in range(groups)]
    weights = [p.slice_axis(weight, 0, group * filters, filters) for group in range(groups)]
    return p.concatenate([_convolution(share, own, is_fixed, window) for share, own in zip(shares, weights)], 1)


def _convolution(x: Tensor, weight: Tensor, is_fixed: bool, window: Window) -> Tensor:
    """The routines read unsigned data and whole panels of filters. Each shift of the data is taken off the sums."""
    filters, places = weight.shape[0], window.places(x.shape[2:])
    zero = 128 if x.dtype == int8 else 0
    unsigned = p.cast(x, uint8) + zero if zero else x
    in_panels = p.pad(weight, [(0, -filters % PANEL), *[(0, 0)] * (weight.ndim - 1)])
    if is_fixed and (tile := winograd.tile_for(x.shape, in_panels.shape, window)):
        sums, shift = winograd.convolution(unsigned, in_panels, window, zero, tile), zero - CENTRE
    else:
        sums, shift = product.convolution(unsigned, in_panels, window, zero), zero
    sums = p.strided_slice(sums, (0,) * x.ndim, (x.shape[0], filters, *places), (1,) * x.ndim)
    if not shift:
        return sums
    excess = p.reduce_sum(p.cast(weight, int32), range(1, weight.ndim)) * shift
    return sums - p.reshape(excess, (filters, *[1] * len(places)))
