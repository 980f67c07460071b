"""Convolutions of bytes, which the quantized operators write as float64 convolutions between casts."""

from collections.abc import Mapping, Sequence

from glueball.backends.cpu.routines.integers import product, winograd
from glueball.backends.cpu.routines.integers.ending import Finish
from glueball.backends.cpu.routines.integers.instructions import NARROWEST_PANEL, host_instructions
from glueball.backends.cpu.routines.integers.layers import Layer, layers_of, scale_and_bias
from glueball.backends.cpu.routines.integers.winograd_code import CENTRE
from glueball.compiler.split import fixed_tensors
from glueball.compiler.subsampling import skip_unread_places
from glueball.core import primitives as p
from glueball.core.dtypes import float32, int8, int32, uint8
from glueball.core.extents import size_of
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import Window, is_byte_convolution
from glueball.core.tensor import Tensor, attributed_to

EXACT_FLOAT32_DEPTH = 2**24 // (255 * 128)


def assign_byte_products(graph: Graph, stable: Sequence[int]) -> Graph:
    if not any(map(is_byte_convolution, graph.nodes)):
        return graph
    graph = skip_unread_places(graph)
    fixed, layers = fixed_tensors(graph, stable), layers_of(graph)
    new = {tensor: tensor for tensor in graph.inputs}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor:
        if (layer := layers.get(node)) is not None:
            [convolution] = layer.sums.inputs
            x, weight = (factor.inputs[0] for factor in convolution.inputs)
            with attributed_to(layer.sums.origin):
                results = _grouped(new[x], new[weight], weight in fixed, _finish_of(layer, new), **convolution.params)
            new[node] = results[0]
            if layer.as_bytes is not None:
                new[layer.as_bytes] = results[1]
        return new.setdefault(node, node.with_inputs(inputs))

    return graph.rewrite(rule)


def _finish_of(layer: Layer, new: Mapping[Tensor, Tensor]) -> Finish:
    if not layer.is_float:
        return Finish()
    both = scale_and_bias([(primitive, new[operand]) for primitive, operand in layer.terms], layer.sums.shape[1])
    residual = None if layer.residual is None else new[layer.residual]
    byte_dtype = None if layer.as_bytes is None else layer.as_bytes.dtype
    return Finish(None, both, residual, layer.relu, byte_dtype, layer.multiplier, layer.origins)


def _grouped(x: Tensor, weight: Tensor, is_fixed: bool, finish: Finish, window: Window, groups: int) -> list[Tensor]:
    """Several groups have an empty finish."""
    if groups == 1:
        return _convolution(x, weight, is_fixed, finish, window)
    filters, channels = weight.shape[0] // groups, weight.shape[1]
    if filters < NARROWEST_PANEL and size_of(weight.shape[1:]) <= EXACT_FLOAT32_DEPTH:  # panels would be mostly empty
        return [p.cast(p.convolution(p.cast(x, float32), p.cast(weight, float32), window, groups), int32)]
    shares = [p.slice_axis(x, 1, group * channels, channels) for group in range(groups)]
    weights = [p.slice_axis(weight, 0, group * filters, filters) for group in range(groups)]
    parts = [_convolution(share, own, is_fixed, finish, window)[0] for share, own in zip(shares, weights)]
    return [p.concatenate(parts, 1)]


def _convolution(x: Tensor, weight: Tensor, is_fixed: bool, finish: Finish, window: Window) -> list[Tensor]:
    """The routines read unsigned data and whole panels of filters. Each shift of the data is taken off the sums."""
    filters, places = weight.shape[0], window.places(x.shape[2:])
    zero = 128 if x.dtype == int8 else 0
    unsigned = p.cast(x, uint8) + zero if zero else x
    in_panels = p.pad(weight, [(0, -filters % host_instructions().panel_for(filters)), *[(0, 0)] * (weight.ndim - 1)])
    tile = winograd.tile_for(x.shape, in_panels.shape, window) if is_fixed else None
    if shift := (CENTRE if tile else 0) - zero:
        finish = finish._replace(shifts=p.reduce_sum(p.cast(weight, int32), range(1, weight.ndim)) * shift)
    if tile:
        results = winograd.convolution(unsigned, in_panels, window, zero, tile, finish)
    else:
        results = product.convolution(unsigned, in_panels, window, zero, finish)
    return [p.strided_slice(one, (0,) * x.ndim, (x.shape[0], filters, *places), (1,) * x.ndim) for one in results]
