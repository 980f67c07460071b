"""Depthwise convolutions as sums over shifted slices, which fuse into one generated kernel in any layout.

With one channel to a group there is no matrix product for a library to be good at.
"""

import functools
import itertools

from glueball.core import primitives as p
from glueball.core.extents import size_of
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import (
    CONVOLUTION,
    CONVOLUTION_DATA_GRADIENT,
    CONVOLUTION_WEIGHT_GRADIENT,
    Ints,
    Window,
)
from glueball.core.tensor import Tensor

MOST_TAPS = 49


def _is_depthwise(node: Tensor) -> bool:
    if node.primitive not in (CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT):
        return False
    weight = node if node.primitive is CONVOLUTION_WEIGHT_GRADIENT else node.inputs[1]
    small = size_of(weight.shape[2:]) <= MOST_TAPS
    return small and weight.shape[1] == 1 and weight.shape[0] == node.params["groups"] > 1


def expand_depthwise(graph: Graph) -> Graph:
    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if not _is_depthwise(node):
            return None
        first, second = inputs
        window = node.params["window"]
        if node.primitive is CONVOLUTION_DATA_GRADIENT:
            return _data_gradient(first, second, window, node.shape)
        taps = _taps(p.pad(first, [(0, 0), (0, 0), *zip(window.before, window.after)]), window, first.shape[2:])
        if node.primitive is CONVOLUTION:
            return _weighted_sum(taps, second)
        sums = [p.reduce_sum(second * tap, (0, *range(2, node.ndim)), keepdims=True) for tap in taps]
        return p.reshape(p.concatenate(sums, 2), node.shape)

    return graph.rewrite(rule) if any(map(_is_depthwise, graph.nodes)) else graph


def _taps(padded: Tensor, window: Window, space: Ints) -> list[Tensor]:
    return [p.sliced(padded, (slice(None), slice(None), *key[1:])) for key in window.taps(window.places(space))]


def _weighted_sum(taps: list[Tensor], weight: Tensor) -> Tensor:
    channels = weight.shape[0]
    # Flattening the transpose copies it, so that one tap's weights lie side by side.
    by_tap = p.reshape(p.transpose(p.reshape(weight, (channels, len(taps))), (1, 0)), (-1,))
    shape = (1, channels, *[1] * (weight.ndim - 2))
    factors = (p.reshape(p.slice_axis(by_tap, 0, start, channels), shape) for start in itertools.count(0, channels))
    return functools.reduce(p.add, map(p.multiply, taps, factors))


def _data_gradient(g: Tensor, weight: Tensor, window: Window, shape: Ints) -> Tensor:
    """The gradient spread out by the stride, under the mirrored kernel."""
    reach = [dilation * (kernel - 1) for kernel, dilation in zip(window.kernel, window.dilation)]
    space = [extent + more for extent, more in zip(window.padded_space(shape[2:]), reach)]
    spread = p.overwrite(p.full((*shape[:2], *space), 0, g.dtype), g, (0, 0, *reach), (1, 1, *window.stride))
    needed = [extent + more for extent, more in zip(shape[2:], reach)]
    spread = p.strided_slice(spread, (0, 0, *window.before), (*shape[:2], *needed), (1,) * len(shape))
    ones, zeros = (1,) * len(reach), (0,) * len(reach)
    taps = _taps(spread, Window(window.kernel, ones, window.dilation, zeros, zeros), tuple(needed))
    return _weighted_sum(taps[::-1], weight)
