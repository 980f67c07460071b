"""Windows that slide over each channel, or each narrow group, as machine code: pooling and depthwise convolution.

Channels lie side by side and fill the vectors. The planner cuts the result into runs of places that meet the same
taps, and lists those taps, so padding, strides, dilation and the number of axes never reach this code.
"""

import enum
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu.llvm.emitter import Value, literal
from glueball.backends.cpu.routines.writer import FLOAT, WORD, Function, Word

TOGETHER = 3  # places, which share the loads of a tap's weights
FETCHED_AHEAD = 128  # bytes


class Fold(enum.Enum):
    """What becomes of the elements under a window."""

    WEIGHTED = "the sum of their products with the second operand"
    PRODUCTS = "likewise, but a sum for each member of a group, and those are rows of channels in the result"
    SUM = "their sum"
    MAXIMUM = "their maximum"
    WINNER = "the number of the last tap that meets their maximum, or -1"
    ROUTED = "the sum of those for which the second operand, laid out like the first, holds the tap's number"


class Job(NamedTuple):
    """The head of a call's table. Addresses are a slot and an offset; steps are in bytes."""

    source_slot: Any
    source: Any
    second_slot: Any
    second: Any
    result_slot: Any
    result: Any
    bias_slot: Any
    bias: Any
    source_sample: Any
    second_sample: Any
    result_sample: Any
    source_step: Any  # from one place of a run to the next
    result_step: Any
    channel_bytes: Any
    runs: Any
    run_count: Any  # in one sample
    has_bias: Any
    limits: Any


class Run(NamedTuple):
    """Offsets. Each line of the window has all the taps, and the two words of a line add to the two of a tap.

    Those are the source's offset, and the second operand's offset or the tap's number as a float.
    """

    source: Any
    second: Any
    result: Any
    places: Any
    lines: Any
    lines_end: Any
    taps: Any
    taps_end: Any


def _start(fold: Fold, lanes: int) -> list[Value]:
    lowest = float(np.finfo(np.float32).min)
    numbers = {Fold.MAXIMUM: [lowest], Fold.WINNER: [-1, lowest]}.get(fold, [0])
    return [literal(number, "float", lanes) for number in numbers]


def _spread(f: Function, x: Value, group: int) -> list[Value]:
    """For each position in a group of channels, `x` with that channel's value in the whole of each group."""
    firsts = [lane - lane % group for lane in range(x.width)]
    return [x] if group == 1 else [f.shuffle(x, [first + member for first in firsts]) for member in range(group)]


def _places(fold: Fold, lanes: int, group: int, has_lines: bool, count: int) -> Function:
    """All the channels of `count` places."""
    f = Function(f"places_{count}", 6)
    table, source, second, result, bias, run_address = f.parameters
    job, run, apart = f.record(Job, table), f.record(Run, run_address), group if fold is Fold.PRODUCTS else 1
    lines, lines_end, taps, taps_end = (table + offset for offset in run[-4:])

    def add_line(line: Word | None, state: list[Value]) -> list[Value]:
        first, weights = (channel, channel) if line is None else (channel + line[0], channel + line[1])
        offsets = [first + job.source_step * place for place in range(count)]
        starts = [source + x for x in offsets], [second + x for x in offsets], second + weights
        return f.folded(taps, taps_end, 2 * WORD, state, functools.partial(add_tap, line, starts))

    def add_tap(
        line: Word | None, starts: tuple[list[Word], list[Word], Word], tap: Word, state: list[Value]
    ) -> list[Value]:
        (sources, seconds, weights), offset, totals = starts, tap[0], state[: count * apart]
        xs = [f.read(x, lanes, offset) for x in sources]
        if fold is Fold.WEIGHTED:
            for member, members in enumerate(zip(*[_spread(f, x, group) for x in xs])):
                weight = f.read(weights + member * job.channel_bytes, lanes, tap[1])
                totals = [f.multiply_add(x, weight, total) for x, total in zip(members, totals)]
            return totals
        if fold is Fold.PRODUCTS:  # its taps are far apart, and come round again for the next channels
            f.fetch(sources[-1] + FETCHED_AHEAD, offset)
            f.fetch(weights + FETCHED_AHEAD, tap[1])
            weight, values = f.read(weights, lanes, tap[1]), [value for x in xs for value in _spread(f, x, group)]
            return [f.multiply_add(x, weight, total) for x, total in zip(values, totals)]
        if fold is Fold.MAXIMUM:
            return [f.select(f.compare("ogt", x, best), x, best) for x, best in zip(xs, totals)]
        number = f.read_repeated(tap, lanes, WORD)
        number = number if line is None else f.binary("fadd", number, f.read_repeated(line, lanes, WORD))
        if fold is Fold.WINNER:
            wins = [f.compare("oge", x, best) for x, best in zip(xs, state[count:])]
            return list(map(f.select, wins * 2, [number] * count + xs, state))
        if fold is Fold.ROUTED:
            xs = [f.select(f.compare("oeq", f.read(y, lanes, offset), number), x, 0) for x, y in zip(xs, seconds)]
        return [f.binary("fadd", total, x) for x, total in zip(xs, totals)]

    # The last vector overlaps the one before, instead of being partial.
    for position in f.steps(0, job.channel_bytes, lanes * FLOAT):
        channel = position.at_most(job.channel_bytes - lanes * FLOAT)
        start = [x for x in _start(fold, lanes) for _ in range(count * apart)]
        totals = f.folded(lines, lines_end, 2 * WORD, start, add_line) if has_lines else add_line(None, start)
        totals = totals[: count * apart]
        if fold is Fold.WEIGHTED:
            totals = f.with_addends(totals, job.has_bias, [(bias, channel)] * count)
            totals = f.within_limits(totals, job.limits, table)
        for (place, member), total in zip(itertools.product(range(count), range(apart)), totals):
            f.write(total, result + job.result_step * place + job.channel_bytes * member, channel)
    return f


def functions(fold: Fold, lanes: int, group: int = 1, has_lines: bool = False) -> list[Function]:
    """For at least `lanes` channels, which mix within each `group`. A unit of work is one run of one sample.

    Unless a window `has_lines`, its one list of taps is all of it.
    """
    f = Function("kernel", 4)
    table, frame, begin, end = f.parameters
    job = f.record(Job, table)
    for unit in f.steps(begin, end):
        run_address = table + job.runs + unit % job.run_count * (len(Run._fields) * WORD)
        sample, run = unit // job.run_count, f.record(Run, run_address)
        source = frame[job.source_slot] + job.source + sample * job.source_sample + run.source
        second = frame[job.second_slot] + job.second + sample * job.second_sample + run.second
        result = frame[job.result_slot] + job.result + sample * job.result_sample + run.result
        others = (frame[job.bias_slot] + job.bias, run_address)
        is_long = run.places >= TOGETHER
        for count, stop in ((TOGETHER, f.either(is_long, run.places, 0)), (1, f.either(is_long, 0, run.places))):
            for position in f.steps(0, stop, count):
                place = position.at_most(stop - count)
                moved = place * job.source_step
                starts = source + moved, second + moved if fold is Fold.ROUTED else second
                f.run(f"places_{count}", table, *starts, result + place * job.result_step, *others)
    return [*(_places(fold, lanes, group, has_lines, count) for count in (TOGETHER, 1)), f]
