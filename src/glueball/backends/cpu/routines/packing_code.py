"""Reading a strided operand: the offsets of its elements, and copying it into panels that are read in order."""

import enum
from collections.abc import Sequence

from glueball.backends.cpu.llvm.emitter import Value
from glueball.backends.cpu.routines.writer import FLOAT, WORD, Function, Word

STEPS_AHEAD = 8  # of the one that is copied, for fetching
GROUP = 8  # lanes that are copied together


class Grain(enum.IntEnum):
    """Along what a factor's elements lie side by side."""

    NONE = 0
    LANES = 1
    DEPTH = 2


def offsets() -> Function:
    """Fills `out` with `base` plus the offsets of `count` elements of a nest of axes, from the one at `begin`.

    `axes` holds their number, then each one's extent and stride, innermost first.
    """
    f = Function("offsets", 5)
    axes, begin, count, base, out = f.parameters
    rank, extent, stride = axes[0], axes[1], axes[2]

    def further_axis(axis: Word, state: list[Value]) -> list[Value]:
        rest, at = (Word(f, value) for value in state)
        own_extent = axes[2 * axis + 1]
        return [(rest // own_extent).value, (at + rest % own_extent * axes[2 * axis + 2]).value]

    def run(done: Word) -> Word:
        position = begin + done
        first = position % extent
        length = (extent - first).at_most(count - done)
        _, start = f.folded(1, rank, 1, [(position // extent).value, (base + first * stride).value], further_axis)
        for entry, at in f.counters(done, done + length, 1, (Word(f, start), stride)):
            out[entry] = at
        return length

    f.until(0, count, run)
    return f


def _transposed(f: Function, vectors: Sequence[Value]) -> list[Value]:
    """Four vectors as two 4×4 matrices side by side, each transposed."""
    (a, b, c, d), columns = vectors, []
    for pairs in ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)):
        upper, lower = f.shuffle(a, pairs, b), f.shuffle(c, pairs, d)
        columns += [f.shuffle(upper, x, lower) for x in ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15))]
    return columns


def read_transposed(f: Function, rows: Sequence[Word], offset: Word) -> list[Value]:
    """Four elements of each of eight rows, as four vectors of one element from each row."""
    pairs = zip(rows, rows[4:])
    return _transposed(f, [f.shuffle(f.read(x, 4, offset), range(GROUP), f.read(y, 4, offset)) for x, y in pairs])


def write_transposed(f: Function, columns: Sequence[Value], rows: Sequence[Word]) -> None:
    """The way back."""
    for both, x, y in zip(_transposed(f, columns), rows, rows[4:]):
        f.write(f.shuffle(both, range(4)), x)
        f.write(f.shuffle(both, range(4, GROUP)), y)


def pack(padding: int) -> Function:
    """Copies `count` lanes by `depth` into panels of `width` lanes, a power of two, each `room` deep.

    `lanes` holds addresses, and `steps` offsets from them. The last lane is repeated up to a multiple of `padding`.
    """
    f = Function("pack", 8)
    lanes, count, steps, depth, grain, out, width, room = f.parameters
    pitch = width * FLOAT

    def home(lane: Word) -> Word:
        within = lane & (width - 1)
        return out + ((lane - within) * room + within) * FLOAT

    # Four steps of every group at a time, so that memory is read along its grain.
    whole, fours = f.either(grain.equals(int(Grain.LANES)), count & -GROUP, 0), depth & -4
    for start, stop, together in ((0, fours, 4), (fours, depth, 1)):
        for k in f.steps(start, stop, together):
            sources = [steps[k + more] for more in range(together)]
            later = [steps[(k + STEPS_AHEAD + more).at_most(depth - 1)] for more in range(together)]
            for lane in f.steps(0, whole, GROUP):
                source, target = lanes[lane], home(lane) + k * pitch
                for more, step in enumerate(sources):
                    f.fetch(source, later[more])
                    f.write(f.read(source, GROUP, step), target, pitch * more)

    transposed = f.either(grain.equals(int(Grain.DEPTH)), fours, 0)
    for lane in f.steps(whole, (count + padding - 1) & -padding, GROUP):
        rows, first = [lanes[(lane + more).at_most(count - 1)] for more in range(GROUP)], home(lane)
        for entry, target in f.counters(steps, steps + transposed * WORD, 4 * WORD, (first, 4 * pitch)):
            for more, column in enumerate(read_transposed(f, rows, entry[0])):
                f.write(column, target, pitch * more)
        rest = (first + transposed * pitch, pitch)
        for entry, target in f.counters(steps + transposed * WORD, steps + depth * WORD, WORD, rest):
            step = entry[0]
            f.write(f.from_lanes([f.read(row, 0, step) for row in rows]), target)
    return f
