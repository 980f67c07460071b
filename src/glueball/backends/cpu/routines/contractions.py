"""Matrix products and the three forms of convolution, each as sums over nests of its operands' axes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from glueball.backends.cpu.routines.phases import backward_phases
from glueball.core import primitives as p
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, Ints, Window
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import Tensor

CHANNEL_RUN = 16  # a cache line


class Move(NamedTuple):
    """A loop of `extent` iterations, each of which goes `step` elements along an operand's `axis`."""

    extent: int
    axis: int
    step: int = 1


Nest = tuple[Move, ...]  # outermost first


class Side(NamedTuple):
    """An operand as a batch of matrices. A factor's lanes are its rows or its columns; the result has both."""

    batch: Nest
    lanes: Nest
    depth: Nest
    start: Ints = ()


class Contraction(NamedTuple):
    """The result's `depth` stands for its columns, which must lie side by side."""

    left: Side
    right: Side
    result: Side


def extent_of(nest: Nest) -> int:
    return size_of(move.extent for move in nest)


def _along(extents: Sequence[int], steps: Sequence[int] | None = None) -> Nest:
    """Over the spatial axes."""
    return tuple(map(Move, extents, itertools.count(2), steps or itertools.repeat(1)))


def _patch(channels: int, axis: int, taps: Nest) -> Nest:
    """Taps and channels, in an order in which both the weights and channels-last data use their cache lines whole."""
    run = CHANNEL_RUN if channels % CHANNEL_RUN == 0 else channels
    return (Move(channels // run, axis, run), *taps, Move(run, axis))


def matrix_product(a: Ints, b: Ints, shape: Ints) -> Contraction:
    rank = len(shape)

    def over(axes: Sequence[int], own: Ints) -> Nest:
        missing = rank - len(own)
        return tuple(Move(shape[axis], max(axis - missing, 0), int(axis >= missing)) for axis in axes)

    # Where the right factor is the same for the whole batch, the batch is only more rows.
    stacked = (1,) * (rank - len(b)) + b
    batch = [axis for axis in range(rank - 2) if stacked[axis] != 1]
    rows = [axis for axis in range(rank - 1) if axis not in batch]
    return Contraction(
        Side(over(batch, a), over(rows, a), (Move(a[-1], len(a) - 1),)),
        Side(over(batch, b), over([rank - 1], b), (Move(b[-2], len(b) - 2),)),
        Side(over(batch, shape), over(rows, shape), over([rank - 1], shape)),
    )


def _forward(weight: Ints, shape: Ints, window: Window, groups: int) -> Contraction:
    filters, channels, samples = weight[0] // groups, weight[1], Move(shape[0], 0)
    places, taps = _along(shape[2:], window.stride), _along(window.kernel, window.dilation)
    return Contraction(
        Side((Move(groups, 1, channels),), (samples, *places), _patch(channels, 1, taps)),
        Side((Move(groups, 0, filters),), (Move(filters, 0),), _patch(channels, 1, _along(window.kernel))),
        Side((Move(groups, 1, filters),), (samples, *_along(shape[2:])), (Move(filters, 1),)),
    )


def _weight_gradient(g: Ints, shape: Ints, window: Window, groups: int) -> Contraction:
    filters, channels, samples = shape[0] // groups, shape[1], Move(g[0], 0)
    patch = (Move(channels, 1), *_along(window.kernel, window.dilation))
    return Contraction(
        Side((Move(groups, 1, filters),), (Move(filters, 1),), (samples, *_along(g[2:]))),
        Side((Move(groups, 1, channels),), patch, (samples, *_along(g[2:], window.stride))),
        Side((Move(groups, 0, filters),), (Move(filters, 0),), (Move(channels, 1), *_along(window.kernel))),
    )


def _data_gradient(
    g: Tensor, weight: Ints, shape: Ints, window: Window, groups: int
) -> tuple[Tensor, list[Contraction]]:
    filters, channels, samples = weight[0] // groups, weight[1], Move(shape[0], 0)
    by_axis = list(map(backward_phases, shape[2:], *window[:4]))
    widths = []
    for phases, places in zip(by_axis, g.shape[2:]):
        lowest = min([0, *(x.first_source + (x.taps - 1) * x.reach for x in phases if x.taps)])
        widths.append((-lowest, max([places, *(x.first_source + x.places for x in phases if x.taps)]) - places))
    contractions = []
    for combination in itertools.product(*by_axis):
        first, elements, _, first_tap, taps, tap_step, first_place, _, place_step = zip(*combination)
        corner = (0, 0, *(place + low for place, (low, _) in zip(first_place, widths)))
        reach, mirrored = _patch(filters, 1, _along(taps, place_step)), _patch(filters, 0, _along(taps, tap_step))
        spread = (samples, *_along(elements, window.stride))
        contractions.append(
            Contraction(
                Side((Move(groups, 1, filters),), (samples, *_along(elements)), reach, corner),
                Side((Move(groups, 0, filters),), (Move(channels, 1),), mirrored, (0, 0, *first_tap)),
                Side((Move(groups, 1, channels),), spread, (Move(channels, 1),), (0, 0, *first)),
            )
        )
    return p.pad(g, [(0, 0), (0, 0), *widths]), contractions


def as_contractions(node: Tensor) -> tuple[Tensor, Tensor, list[Contraction]]:
    """The left and right factors, padded where windows need it, and the contractions that fill the node."""
    first, second = node.inputs[:2]
    if node.primitive is MATMUL:
        return first, second, [matrix_product(first.shape, second.shape, node.shape)]
    window, groups = node.params["window"], node.params["groups"]
    if node.primitive is CONVOLUTION_DATA_GRADIENT:
        padded, contractions = _data_gradient(first, second.shape, node.shape, window, groups)
        return padded, second, contractions
    padded = p.pad(first, [(0, 0), (0, 0), *zip(window.before, window.after)])
    if node.primitive is CONVOLUTION:
        return padded, second, [_forward(second.shape, node.shape, window, groups)]
    return second, padded, [_weight_gradient(second.shape, node.shape, window, groups)]
