"""The transforms of Winograd's method, as machine code. Each takes a square `x` of vectors to `matrix @ x @ matrix.T`.

At each point there is a matrix whose rows are tiles, or channels of the filters, and whose columns fill the vectors.
"""

import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu.llvm.emitter import Value
from glueball.backends.cpu.routines.packing_code import GROUP, read_transposed, write_transposed
from glueball.backends.cpu.routines.product_code import panel_width
from glueball.backends.cpu.routines.winograd_matrices import POINTS, transforms
from glueball.backends.cpu.routines.writer import FLOAT, Function, Registers, Word

FILTER_ROWS = 64  # in one unit of work
ROWS_AHEAD = 8  # of the one that is transformed, for fetching


class Transform(enum.Enum):
    DATA = "data_to_points"
    RESULT = "points_to_result"
    FILTERS = "filters_to_points"
    COTANGENT = "cotangent_to_points"
    FILTER_GRADIENT = "points_to_filters"


class Job(NamedTuple):
    """The head of a call's table. Addresses are a slot and an offset; steps are in bytes."""

    array_slot: Any  # an image, or the filters
    array: Any
    points_slot: Any
    points: Any
    bias_slot: Any
    bias: Any
    scratch_slot: Any
    scratch: Any
    tile: Any
    point_step: Any
    columns: Any
    # Of images.
    sample_step: Any = 0
    down_step: Any = 0
    across_step: Any = 0
    height: Any = 0
    width: Any = 0
    tiles_down: Any = 0
    tiles_across: Any = 0
    top: Any = 0  # the padding
    left: Any = 0
    first_tile: Any = 0
    tiles: Any = 0
    shares: Any = 0
    has_bias: Any = 0
    accumulates: Any = 0
    limits: Any = 0
    # Of filters.
    rows: Any = 0
    row_step: Any = 0
    column_step: Any = 0
    block_depth: Any = 0
    mirrors: Any = 0


def _combined(f: Function, row: Sequence[float], values: Sequence[Value]) -> Value:
    (factor, total), *others = sorted((term for term in zip(row, values) if term[0]), key=lambda term: term[0] != 1)
    total = total if factor == 1 else f.binary("fmul", total, factor)
    for factor, value in others:
        is_sign = abs(factor) == 1
        total = (
            f.binary("fadd" if factor > 0 else "fsub", total, value)
            if is_sign
            else f.multiply_add(value, factor, total)
        )
    return total


def _applied(f: Function, matrix: np.ndarray, values: Sequence[Value]) -> list[Value]:
    """`matrix @ values`. Between 0 and infinity, points come in pairs ±a, which share their even and odd parts."""
    if len(matrix) < len(values):  # from the points
        matrix, values = matrix.copy(), list(values)
        for plus in range(1, len(values) - 1, 2):
            pair = slice(plus, plus + 2)
            values[pair] = [f.binary(opcode, *values[pair]) for opcode in ("fadd", "fsub")]
            matrix[:, pair] = matrix[:, pair] @ [[0.5, 0.5], [0.5, -0.5]]
        return [_combined(f, row, values) for row in matrix]
    results = [_combined(f, matrix[0], values)]
    for plus, minus in zip(matrix[1:-1:2], matrix[2:-1:2]):
        even, odd = (plus + minus) / 2, (plus - minus) / 2
        scale = odd[odd != 0][-1]
        parts = _combined(f, even, values), _combined(f, odd / scale, values)
        results += [_combined(f, (1, sign * scale), parts) for sign in (1, -1)]
    return [*results, _combined(f, matrix[-1], values)]


def _transformed(f: Function, matrix: np.ndarray, read: Callable[[int], Value]) -> Iterator[tuple[int, Value]]:
    """The elements of the result, each with its position. Positions count along the rows of a square."""
    high, wide = matrix.shape
    halfway = [_applied(f, matrix, [read(down * wide + across) for down in range(wide)]) for across in range(wide)]
    for down, line in enumerate(zip(*halfway)):
        yield from enumerate(_applied(f, matrix, line), down * high)


def _table_of_points(f: Function, job: Job, count: int) -> Word:
    """The offsets of the points. Loading one is cheaper than the registers that would hold them all."""
    table = f.local(count)
    for point in f.steps(0, count):
        table[point] = point * job.point_step
    return table


def _images(kind: Transform, tile: int, lanes: int) -> Function:
    """Between an image's tiles and the points. Pixels outside the image are a row of zeros in the scratch memory."""
    f = Function(f"transform_{tile}", 4)
    table, frame, begin, end = f.parameters
    job, data, _, result = f.record(Job, table), *transforms(tile)
    matrix = {Transform.DATA: data, Transform.COTANGENT: result, Transform.RESULT: result.T}[kind]
    side, size, vector = tile + 2 * (kind is Transform.DATA), job.columns * FLOAT, lanes * FLOAT
    pixels, offsets = f.local(side * side), _table_of_points(f, job, (tile + 2) ** 2)
    outside = frame[job.scratch_slot] + job.scratch + begin * ((size + 63) & -64)
    for position in f.steps(0, size, vector):
        f.write(f.zeros(lanes), outside, position)
    for within in f.steps(begin * job.tiles // job.shares, end * job.tiles // job.shares):
        number = job.first_tile + within
        line = number // job.tiles_across
        sample = frame[job.array_slot] + job.array + line // job.tiles_down * job.sample_step
        top, left = line % job.tiles_down * tile - job.top, number % job.tiles_across * tile - job.left
        for down in f.steps(0, side):
            y = top + down
            for across in range(side):
                x = left + across
                inside = f.binary("and", y.is_index_of(job.height), x.is_index_of(job.width))
                pixels[down * side + across] = f.either(
                    inside, sample + y * job.down_step + x * job.across_step, outside
                )
        row = frame[job.points_slot] + job.points + within * size
        # The last vector overlaps the one before, instead of being partial.
        for position in f.steps(0, size, vector):
            channel = position.at_most(size - vector)
            if kind is Transform.RESULT:
                _write_tile(f, job, matrix, lanes, row + channel, offsets, pixels, channel)
                continue
            at = row + channel
            for point, value in _transformed(f, matrix, lambda pixel, at=channel: f.read(pixels[pixel], lanes, at)):  # type: ignore[misc]
                f.write(value, at, offsets[point])
    return f


def _write_tile(
    f: Function, job: Job, matrix: np.ndarray, lanes: int, at: Word, offsets: Word, pixels: Word, channel: Word
) -> None:
    table, frame, *_ = f.parameters
    results = _transformed(f, matrix, lambda point: f.read(at, lanes, offsets[point]))
    for _, line in itertools.groupby(results, lambda found: found[0] // len(matrix)):
        homes, values = zip(*[(pixels[pixel] + channel, value) for pixel, value in line])
        totals = f.with_addends(values, job.has_bias, [(frame[job.bias_slot] + job.bias, channel)] * len(values))
        totals = f.with_addends(totals, job.accumulates, [(home, 0) for home in homes])
        for home, total in zip(homes, f.within_limits(totals, job.limits, table)):
            f.write(total, home)


def _filters(tile: int, panel: int) -> Function:
    """From filters to panels, as the product reads them. A unit of work is `FILTER_ROWS` of one panel."""
    f = Function(f"transform_{tile}", 4)
    table, frame, begin, end = f.parameters
    job = f.record(Job, table)
    count = (tile + 2) ** 2
    offsets, columns = _table_of_points(f, job, count), f.local(panel)
    filters, points = frame[job.array_slot] + job.array, frame[job.points_slot] + job.points
    bands = (job.rows + FILTER_ROWS - 1) // FILTER_ROWS
    for unit in f.steps(begin, end):
        first, top = unit // bands * panel, unit % bands * FILTER_ROWS
        for lane in f.steps(0, panel):
            columns[lane] = filters + (first + lane).at_most(job.columns - 1) * job.column_step
        for row in f.steps(top, job.rows.at_most(top + FILTER_ROWS)):
            within, step = row % job.block_depth, row * job.row_step
            home = (row - within) * ((job.columns + panel - 1) & -panel) + first * job.block_depth + within * panel
            for lane in f.steps(0, panel, GROUP):
                sources, at = [columns[lane + more] for more in range(GROUP)], points + (home + lane) * FLOAT
                for source in sources:
                    f.fetch(source, step + job.row_step * ROWS_AHEAD)
                taps = [*read_transposed(f, sources, step), *read_transposed(f, sources, step + 4 * FLOAT)]
                taps.append(read_transposed(f, sources, step + 5 * FLOAT)[-1])
                taps = f.changed_if(job.mirrors.differs(0), taps, taps[::-1].copy)
                for point, value in _transformed(f, transforms(tile).weight, taps.__getitem__):
                    f.write(value, at, offsets[point])
    return f


def _filter_gradient(tile: int) -> Function:
    """From the points to row-major filters. A unit of work is one filter."""
    f = Function(f"transform_{tile}", 4)
    table, frame, begin, end = f.parameters
    job = f.record(Job, table)
    offsets = _table_of_points(f, job, (tile + 2) ** 2)
    for row in f.steps(begin, end):
        for position in f.steps(0, job.columns, GROUP):
            element = row * job.columns + position.at_most(job.columns - GROUP)
            at = frame[job.points_slot] + job.points + element * FLOAT
            found = _transformed(f, transforms(tile).weight.T, lambda point, at=at: f.read(at, GROUP, offsets[point]))  # type: ignore[misc]
            taps, home = [value for _, value in found], frame[job.array_slot] + job.array + element * (9 * FLOAT)
            for tap in (0, 4, 5):
                write_transposed(f, taps[tap : tap + 4], [home + (lane * 9 + tap) * FLOAT for lane in range(GROUP)])
    return f


def functions(kind: Transform, registers: Registers) -> list[Function]:
    """With every size of tile, since the choice depends on the batch."""
    f = Function("kernel", 4)
    chosen = f.record(Job, f.parameters[0]).tile
    for tile in POINTS:
        with f.only_if(chosen.equals(tile)):
            f.run(f"transform_{tile}", *f.parameters)
    if kind is Transform.FILTERS:
        return [*(_filters(tile, panel_width(registers)) for tile in POINTS), f]
    if kind is Transform.FILTER_GRADIENT:
        return [*map(_filter_gradient, POINTS), f]
    return [*(_images(kind, tile, registers.lanes) for tile in POINTS), f]
