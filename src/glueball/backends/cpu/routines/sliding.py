"""Plans pooling, depthwise convolution and their gradients, as runs of places that meet the same taps."""

import functools
import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines import sliding_code
from glueball.backends.cpu.routines.phases import Phase, backward_phases, forward_phase
from glueball.backends.cpu.routines.routine import Routine, native_call, splitting_off_residual
from glueball.backends.cpu.routines.sliding_code import TOGETHER, Fold, Job, Run
from glueball.backends.cpu.routines.tables import Table, address, parts_of
from glueball.backends.cpu.routines.writer import FLOAT, WORD, compiled, host_registers
from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.layout import COPY
from glueball.compiler.plan import LibraryLaunch, View
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides
from glueball.core import primitives as p
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import (
    CONVOLUTION,
    CONVOLUTION_DATA_GRADIENT,
    CONVOLUTION_WEIGHT_GRADIENT,
    Ints,
    Window,
)
from glueball.core.primitives.pooling import MAX_POOL, MAX_POOL_SCATTER, SUM_POOL, SUM_POOL_SPREAD
from glueball.core.tensor import Primitive, Tensor

POOLS = (MAX_POOL, MAX_POOL_SCATTER, SUM_POOL, SUM_POOL_SPREAD)
LONGEST_RUN = 64 * TOGETHER  # places; threads share runs
BAND = 1 << 15  # the elements that a weight gradient sums before it writes; they stay in the second-level cache
NARROW_GROUPS = (2, 4)
MOST_TAPS_IN_ONE_LINE = 49
TAP = 2 * WORD  # the bytes of an entry in a list of taps

WINNERS = Primitive("max_pool_winners", MAX_POOL.infer, None)


def is_depthwise(node: Tensor) -> bool:
    """Whether a convolution's groups are too narrow for a matrix product, and fit the lanes of a vector."""
    filters, members, *_ = (node if node.primitive is CONVOLUTION_WEIGHT_GRADIENT else node.inputs[1]).shape
    groups = node.params["groups"]
    return groups > 1 and (members == 1 or (members in NARROW_GROUPS and filters == groups * members))


def pooling(node: Tensor) -> Tensor:
    if node.primitive is MAX_POOL_SCATTER:
        x, g = node.inputs
        winners = SLIDING.node(WINNERS.bind(x, **node.params), [x], fold=Fold.WINNER)
        return SLIDING.node(node, [g, winners], fold=Fold.ROUTED)
    return SLIDING.node(node, node.inputs, fold=Fold.MAXIMUM if node.primitive is MAX_POOL else Fold.SUM)


def depthwise(node: Tensor, has_fixed_weight: bool) -> Tensor:
    first, second, *_ = node.inputs
    window, groups, is_forward = node.params["window"], node.params["groups"], node.primitive is CONVOLUTION
    if node.primitive is CONVOLUTION_WEIGHT_GRADIENT:
        return _weight_gradient(node, _repeated(first, second.shape[1]), second, window)
    filters, members, *_ = second.shape
    # By tap, then by the member of a group that is read, then by the channel that is written. Flattening copies it.
    by_group = p.reshape(second, (filters // members, members, members, size_of(window.kernel)))
    by_tap = p.reshape(p.transpose(by_group, (3, 2, 0, 1) if is_forward else (3, 1, 0, 2)), (second.size,))
    by_tap = COPY.bind(by_tap) if has_fixed_weight else by_tap  # a mere view would not be kept between calls
    if is_forward:
        node, finish = splitting_off_residual(node)
        inputs = [_repeated(first, filters), by_tap, *node.inputs[2:]]
        return finish(SLIDING.node(node, inputs, fold=Fold.WEIGHTED, group=members))
    batch, channels, *space = node.shape
    spread = SLIDING.node(node, [first, by_tap], (batch, filters, *space), fold=Fold.WEIGHTED, group=members)
    if filters == channels:
        return spread
    return p.reduce_sum(p.reshape(spread, (batch, groups, filters // groups, *space)), (2,))


def _repeated(x: Tensor, filters: int) -> Tensor:
    """`x` with a channel for each filter."""
    batch, channels, *space = x.shape
    if channels == filters:
        return x
    wide = p.broadcast_to(p.expand_dims(x, 2), (batch, channels, filters // channels, *space))
    return p.reshape(wide, (batch, filters, *space))


def _band_height(shape: Ints) -> int:
    return max(BAND // (shape[1] * size_of(shape[3:])), 1)


def _weight_gradient(node: Tensor, x: Tensor, g: Tensor, window: Window) -> Tensor:
    """The gradient slides over the data. Each sample and band of rows gives a kernel, and those are added."""
    padded, (filters, members, *_) = p.pad(x, [(0, 0), (0, 0), *zip(window.before, window.after)]), node.shape
    shape = (g.shape[0], members * filters, parts_of(g.shape[2], _band_height(g.shape)), *window.kernel)
    partial = SLIDING.node(node, [padded, g], shape, fold=Fold.PRODUCTS, group=members)
    return p.swap_axes(p.reshape(p.reduce_sum(partial, (0, 2)), (members, filters, *window.kernel)), 0, 1)


class _Taps(NamedTuple):
    """Along one axis."""

    numbers: range  # of all the phase's taps
    inside: range  # the positions among those of the ones that meet the source, and not its padding


class _Stretch(NamedTuple):
    """Along one axis, places that meet the same taps."""

    first: int
    places: int
    source: int  # of the first place and the phase's first tap
    taps: _Taps


def _inside(source: int, phase: Phase, extent: int) -> range:
    """The positions of the taps that lie within `extent`, if the first lies at `source`."""
    ahead = source if phase.reach > 0 else extent - 1 - source
    low, high = (min(max(parts_of(edge - ahead, abs(phase.reach)), 0), phase.taps) for edge in (0, extent))
    return range(low, high)


def _stretches(phase: Phase, extent: int, longest: int) -> list[_Stretch]:
    """`extent` is the source's."""
    step, numbers = phase.source_step, range(phase.first_tap, phase.first_tap + phase.taps * phase.tap_step)
    sources = [phase.first_source + n * phase.reach for n in range(phase.taps)]
    edges = {min(max(parts_of(edge - at, step), 0), phase.places) for at in sources for edge in (0, extent)}
    stretches = []
    for begin, end in itertools.pairwise(sorted({0, phase.places, *edges})):
        taps = _Taps(numbers[:: phase.tap_step], _inside(phase.first_source + begin * step, phase, extent))
        for start in range(begin, end, longest):
            first, source = phase.first + start * phase.step, phase.first_source + start * step
            stretches.append(_Stretch(first, min(longest, end - start), source, taps))
    return stretches


def _offset(index: Sequence[int], strides: Sequence[int]) -> int:
    return sum(at * stride for at, stride in zip(index, strides)) * FLOAT


class _Runs(NamedTuple):
    runs: list[Run]
    source_step: int
    result_step: int


def _has_lines(node: Tensor) -> bool:
    """One loop over a small window is quicker. A large one meets the borders in too many ways to list them all."""
    return node.params["fold"] is not Fold.PRODUCTS and size_of(node.params["window"].kernel) > MOST_TAPS_IN_ONE_LINE


def _axis_of_runs(space: Ints) -> int:
    """The last that has room for one. A sequence is often an image of one column."""
    return max(range(len(space)), key=lambda axis: (min(space[axis], TOGETHER), axis))


def _window_runs(node: Tensor, source: View, result: View, table: Table) -> _Runs:
    window, fold = node.params["window"], node.params["fold"]
    if node.primitive in (CONVOLUTION_DATA_GRADIENT, MAX_POOL_SCATTER, SUM_POOL_SPREAD):
        by_axis = list(map(backward_phases, node.shape[2:], *window[:4]))
    else:
        by_axis = [[phase] for phase in map(forward_phase, node.shape[2:], *window[:4])]
    along = _axis_of_runs(node.shape[2:])
    longest = [LONGEST_RUN if axis == along else 1 for axis in range(len(by_axis))]
    stretches = [
        sorted(one for phase in phases for one in _stretches(phase, extent, most))
        for phases, extent, most in zip(by_axis, source.shape[2:], longest)
    ]
    reach = [phases[0].reach * stride for phases, stride in zip(by_axis, source.strides[2:])]
    tap_strides = dense_strides(window.kernel)

    @functools.cache
    def listed(first_axis: int, by_own_axis: tuple[_Taps, ...]) -> tuple[int, int]:
        if len(by_own_axis) == 1 and len((taps := by_own_axis[0]).inside) < len(taps.numbers):
            # A part of the whole list, since a long window meets the borders in as many ways as it has taps.
            start, end = listed(first_axis, (taps._replace(inside=range(len(taps.numbers))),))
            low, high = taps.inside.start * TAP, taps.inside.stop * TAP
            return (end - high, end - low) if fold is Fold.WINNER else (start + low, start + high)
        words = []
        for met in itertools.product(*[taps.inside for taps in by_own_axis]):
            number = _offset([x.numbers[at] for x, at in zip(by_own_axis, met)], tap_strides[first_axis:]) // FLOAT
            if fold is Fold.WEIGHTED:
                second = number * node.params["group"] * node.shape[1] * FLOAT
            else:
                [second] = struct.unpack("q", struct.pack("2f", number, 0))
            words.append((_offset(met, reach[first_axis:]), second))
        # The first of equals wins, by coming last.
        return _add_taps(table, words[::-1] if fold is Fold.WINNER else words)

    cut, runs = (len(by_axis) - 1) * _has_lines(node), []
    for region in itertools.product(*stretches):
        firsts, places, sources, taps = zip(*region)
        start, home = _offset(sources, source.strides[2:]), _offset(firsts, result.strides[2:])
        lists = (*listed(0, taps[:cut]), *listed(cut, taps[cut:]))
        runs.append(Run(start, start * (fold is Fold.ROUTED), home, places[along], *lists))
    phase, axis = by_axis[along][0], 2 + along
    return _Runs(runs, phase.source_step * source.strides[axis] * FLOAT, phase.step * result.strides[axis] * FLOAT)


def _weight_gradient_runs(node: Tensor, x: View, g: View, result: View, table: Table) -> _Runs:
    """Here the places are the kernel's taps, and the taps are the places of a band."""
    window, (rows, *others), height = node.params["window"], g.shape[2:], _band_height(g.shape)
    slide, reach = ([a * b for a, b in zip(steps, x.strides[2:])] for steps in (window.stride, window.dilation))
    band = itertools.product(range(min(height, rows)), *map(range, others))
    taps, _ = _add_taps(table, [(_offset(index, slide), _offset(index, g.strides[2:])) for index in band])
    one_line, runs = _add_taps(table, [(0, 0)]), []
    for number, row in enumerate(range(0, rows, height)):
        taps_end = taps + min(height, rows - row) * size_of(others) * TAP
        for line in itertools.product(*map(range, window.kernel[:-1])):
            starts = _offset([row], slide) + _offset(line, reach), _offset([row], g.strides[2:])
            home = _offset([number, *line], result.strides[2:])
            runs.append(Run(*starts, home, window.kernel[-1], *one_line, taps, taps_end))
    return _Runs(runs, reach[-1] * FLOAT, result.strides[-1] * FLOAT)


def _add_taps(table: Table, taps: Sequence[tuple[int, int]]) -> tuple[int, int]:
    start = table.add(word for tap in taps for word in tap)
    return start, start + len(taps) * TAP


class _Sliding(Routine):
    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        order = channels_last(len(shape)) if len(shape) > 1 else (0,)
        must_be_dense = len(shape) == 1 or node.params["fold"] is Fold.ROUTED
        fits = strides == dense_strides(shape, order) if must_be_dense else strides[1] == 1 or shape[1] == 1
        return None if fits else order

    def result_order(self, node: Tensor) -> Order:
        return channels_last(node.ndim)

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        node, result, table, epilogue = launch.node, launch.writes[0], Table(Job._fields), epilogue_of(launch.node)
        source, second, bias = (*launch.reads, result, result)[:3]
        if node.primitive is CONVOLUTION_WEIGHT_GRADIENT:
            runs, *steps = _weight_gradient_runs(node, source, second, result, table)
        else:
            runs, *steps = _window_runs(node, source, result, table)
        head = Job._make(
            [
                *(word for view in (source, second, result, bias) for word in address(view)),
                *(view.strides[0] * FLOAT * (len(view.shape) > 1) for view in (source, second, result)),
                *steps,
                source.shape[1] * FLOAT,
                table.add(word for run in runs for word in run),
                len(runs),
                epilogue.bias,
                table.add_limits(epilogue),
            ]
        )
        fold, group, channels = node.params["fold"], node.params.get("group", 1), source.shape[1]
        vectors = 1 if fold is Fold.PRODUCTS and group > 1 else 2  # for each sum; they must all fit the registers
        lanes = min(vectors * max(host_registers().lanes, 8), 1 << channels.bit_length() - 1)
        taps = sum(x.places * (1 + (x.lines_end - x.lines) * (x.taps_end - x.taps) // TAP**2) for x in runs)
        work = node.shape[0] * parts_of(channels, lanes) * taps * 4 * group
        code = compiled(sliding_code.functions, fold, lanes, group, _has_lines(node))
        return [native_call(code, table.with_head(head), node.shape[0] * len(runs), work, threads)]


SLIDING = _Sliding()
