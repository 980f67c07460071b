"""The matrix product, as machine code.

Each of batch, rows, depth and columns is a nest of strided axes, and the left factor is read through tables of
offsets, so a convolution is a product without a copy of its patches. The right factor is read from panels, packed
beforehand or block by block. A block stays in the second-level cache while strips of rows pass over it, and each
strip's sums for one panel, a tile, stay in registers.
"""

import functools
from typing import Any, NamedTuple

from glueball.backends.cpu.llvm.emitter import Value
from glueball.backends.cpu.routines import packing_code
from glueball.backends.cpu.routines.packing_code import GROUP
from glueball.backends.cpu.routines.writer import FLOAT, WORD, Function, Registers, Word

HEIGHT = 6  # rows in a tile; more would not leave x86 a register for each row's address
CACHE_LINE = 64
UNROLLED = 4  # steps in depth
SLOWEST_FETCH, FASTEST_FETCH = 16, 32  # bytes that are fetched ahead for each step


def panel_width(registers: Registers) -> int:
    """Three quarters of the registers hold sums."""
    return registers.lanes * registers.number // 8


class Job(NamedTuple):
    """The head of a call's table. Addresses are a slot and an offset; other tables are offsets from this one."""

    left_slot: Any
    left: Any
    right_slot: Any
    right: Any
    result_slot: Any
    result: Any
    bias_slot: Any
    bias: Any
    scratch_slot: Any
    scratch: Any
    # Nests of axes, as `offsets` reads them.
    left_batch: Any
    left_rows: Any
    left_depth: Any
    right_batch: Any
    right_columns: Any
    right_depth: Any
    result_batch: Any
    result_rows: Any
    bias_batch: Any
    parts: Any
    limits: Any  # two floats that the result is kept between, or 0
    depth: Any
    block_depth: Any
    block_width: Any
    chunk: Any  # the rows whose addresses are worked out together
    padded_columns: Any
    left_grain: Any  # or IN_PLACE
    right_grain: Any  # or IN_PLACE
    left_copy_pitch: Any  # bytes for each row of the left factor's copy; 0 if no chunk's is needed twice
    left_is_contiguous: Any  # a strip's elements in one block follow those of the strip before
    has_bias: Any
    accumulates: Any
    only_packs: Any  # the result is the right factor's panels
    # Offsets in each part's scratch memory.
    left_steps: Any
    right_steps: Any
    copy_steps: Any
    left_addresses: Any
    right_addresses: Any
    result_addresses: Any
    spare_tile: Any
    right_copy: Any
    left_copy: Any


IN_PLACE = -1


class Part(NamedTuple):
    """One thread's share."""

    first_batch: Any
    batch_end: Any
    first_row: Any
    row_end: Any
    first_column: Any
    column_end: Any
    scratch: Any


class _Block(NamedTuple):
    """What all the tiles of a block share."""

    steps: Any
    steps_end: Any
    panel_bytes: Any
    accumulates: Any
    limits: Any
    ahead_step: Any


def _tiles(height: int, vectors: int, registers: Registers) -> Function:
    """The tiles of one strip, from byte `begin` to `end` of its rows. Meanwhile it fetches memory from `ahead` on."""
    f = Function(f"tiles_{height}_{vectors}", 8)
    lefts, results, begin, end, panels, bias, ahead, shared = f.parameters
    lanes, pitch = registers.lanes, panel_width(registers) * FLOAT
    rows, across = [lefts[row] for row in range(height)], range(0, vectors * lanes * FLOAT, lanes * FLOAT)
    steps, steps_end, panel_bytes, *_, ahead_step = f.record(_Block, shared)

    def add_steps(count: int, entry: Word, state: list[Value]) -> list[Value]:
        panel, fetched, sums = Word(f, state[0]), Word(f, state[1]), state[2:]
        for more in range(count):
            if more % 2 == 0:
                f.prefetch(fetched, ahead_step * more, level=2)
            step, rights = entry[more], [f.read(panel, lanes, more * pitch + at) for at in across]
            for number, row in enumerate(rows):
                left = f.read_repeated(row, lanes, step)
                for at, right in enumerate(rights, number * vectors):
                    sums[at] = f.multiply_add(left, right, sums[at])
        return [(panel + count * pitch).value, (fetched + ahead_step * count).value, *sums]

    def tile(column: Word, state: list[Value]) -> list[Value]:
        for row in range(height):
            for at in across[:: max(CACHE_LINE // across.step, 1)]:
                f.prefetch(results[row + height] + column, at)  # for the next strip
        running, first = [*state, *[f.zeros(lanes)] * (height * vectors)], steps
        if 2 * height > HEIGHT:  # lower tiles are rare, and not worth the time to compile
            first = steps + ((steps_end - steps) & -(UNROLLED * WORD))
            running = f.folded(steps, first, UNROLLED * WORD, running, functools.partial(add_steps, UNROLLED))
        _, fetched, *sums = f.folded(first, steps_end, WORD, running, functools.partial(add_steps, 1))
        block = f.record(_Block, shared)  # read again, so that the loop above has the registers
        homes = [(start, at) for start in [results[row] + column for row in range(height)] for at in across]
        sums = f.with_addends(sums, bias, [(bias + column, at) for at in across] * height)
        sums = f.within_limits(f.with_addends(sums, block.accumulates, homes), block.limits)
        for total, home in zip(sums, homes):
            f.write(total, *home)
        return [(Word(f, state[0]) + panel_bytes).value, fetched]

    f.folded(begin, end, pitch, [panels.value, ahead.value], tile)
    return f


def _strip(registers: Registers) -> Function:
    """A few rows times a block. Columns that fill no vector pass through `spare`, which has a row for the bias."""
    f = Function("strip", 9)
    height, lefts, results, width, panels, bias, ahead, shared, spare = f.parameters
    block, vector, pitch = f.record(_Block, shared), registers.lanes * FLOAT, panel_width(registers) * FLOAT
    size = width * FLOAT
    whole = size & -pitch
    with f.only_if(whole > 0):
        f.run("tiles", height, pitch // vector, lefts, results, 0, whole, panels, bias, ahead, shared)
    rest, last = size - whole, panels + whole // pitch * block.panel_bytes
    with f.only_if(rest > 0):
        vectors, is_ragged = (rest + vector - 1) // vector, (rest % vector).differs(0)
        with f.only_if((rest % vector).equals(0)):
            f.run("tiles", height, vectors, lefts, results, whole, size, last, bias, last, shared)
        with f.only_if(is_ragged):
            spares = f.table([spare + row * pitch for row in range(HEIGHT)] * 2)
            spare_bias = f.either(bias.differs(0), spare + HEIGHT * pitch, 0)
            with f.only_if(bias.differs(0)):
                f.copy(spare_bias, bias + whole, rest)
            for row in f.steps(0, height * block.accumulates):
                f.copy(spares[row], results[row] + whole, rest)
            f.run("tiles", height, vectors, lefts, spares, 0, rest, last, spare_bias, last, shared)
            for row in f.steps(0, height):
                f.copy(results[row] + whole, spares[row], rest)
    return f


def _choice_of_tiles(sizes: list[tuple[int, int]]) -> Function:
    f = Function("tiles", 10)
    height, vectors, *arguments = f.parameters
    chosen = vectors * (HEIGHT + 1) + height
    for size in sizes:
        with f.only_if(chosen.equals(size[1] * (HEIGHT + 1) + size[0])):
            f.run("tiles_{}_{}".format(*size), *arguments)
    return f


class _Kernel:
    """Runs some parts of a job."""

    def __init__(self, registers: Registers) -> None:
        self.f = f = Function("kernel", 4)
        self.table, frame, begin, end = f.parameters
        self.job = job = f.record(Job, self.table)
        self.panel = panel_width(registers)
        for number in f.steps(begin, end):
            self.part = part = f.record(Part, self.table + job.parts + number * (len(Part._fields) * WORD))
            self.scratch = scratch = frame[job.scratch_slot] + job.scratch + part.scratch
            for k in f.steps(0, f.either(job.left_grain >= 0, job.block_depth, 0)):
                (scratch + job.copy_steps)[k] = k * (GROUP * FLOAT)
            for batch in f.steps(part.first_batch, part.batch_end):
                self.left = self.start(frame[job.left_slot] + job.left, job.left_batch, batch)
                self.right = self.start(frame[job.right_slot] + job.right, job.right_batch, batch)
                self.result = self.start(frame[job.result_slot] + job.result, job.result_batch, batch)
                self.bias = self.start(frame[job.bias_slot] + job.bias, job.bias_batch, batch)
                # Without any depth there is still one pass, which writes the zeros.
                for k in f.steps(0, f.either(job.depth > 0, job.depth, 1), job.block_depth):
                    self.layer(k, (job.depth - k).at_most(job.block_depth))

    def offsets(self, axes: Word, begin: Word, count: Word | int, base: Word | int, out: Word) -> Word:
        self.f.run("offsets", self.table + axes, begin, count, base, out)
        return out

    def start(self, base: Word, axes: Word, batch: Word) -> Word:
        return self.offsets(axes, batch, 1, base, self.f.local(1))[0]

    def layer(self, k: Word, depth: Word) -> None:
        """The blocks that lie side by side at one depth."""
        f, job, part, scratch = self.f, self.job, self.part, self.scratch
        is_packed = job.right_grain < 0
        self.offsets(job.left_depth, k, depth, 0, scratch + job.left_steps)
        right_steps = self.offsets(job.right_depth, k, f.either(is_packed, 0, depth), 0, scratch + job.right_steps)

        def in_panels(k: Word, column: Word) -> Word:
            return (k * job.padded_columns + column * job.block_depth) * FLOAT

        for column in f.steps(part.first_column, part.column_end, job.block_width):
            width, packs_only = (part.column_end - column).at_most(job.block_width), job.only_packs.differs(0)
            copy = f.either(packs_only, self.result + in_panels(k, column), scratch + job.right_copy)
            with f.only_if(job.right_grain >= 0):
                lanes = self.offsets(job.right_columns, column, width, self.right, scratch + job.right_addresses)
                f.run("pack", lanes, width, right_steps, depth, job.right_grain, copy, self.panel, job.block_depth)
            with f.only_if(job.only_packs.equals(0)):
                following = f.either(
                    column + width < part.column_end,
                    in_panels(k, column + width),
                    in_panels(k + job.block_depth, part.first_column),
                )
                panels = f.either(is_packed, self.right + in_panels(k, column), copy)
                self.block(k, depth, column, width, panels, f.either(is_packed, self.right + following, copy))

    def block(self, k: Word, depth: Word, column: Word, width: Word, panels: Word, following: Word) -> None:
        """All the part's rows times one block, meanwhile fetching the `following` block, then each next strip."""
        f, job, part, scratch = self.f, self.job, self.part, self.scratch
        is_last, copies_left = k + depth >= job.depth, job.left_grain >= 0
        steps = scratch + f.either(copies_left, job.copy_steps, job.left_steps)
        pitch, rows = self.panel * FLOAT, part.row_end - part.first_row
        strips = (rows + HEIGHT - 1) // HEIGHT
        ahead_step = ((strips + pitch - 1) // strips).at_least(SLOWEST_FETCH).at_most(FASTEST_FETCH)
        shared = f.table(
            _Block(
                steps,
                steps + depth * WORD,
                job.block_depth * pitch,
                f.either(k > 0, 1, job.accumulates),
                f.either(is_last, f.either(job.limits.differs(0), self.table + job.limits, 0), 0),
                ahead_step,
            )
        )
        bias = f.either(is_last, job.has_bias * (self.bias + column * FLOAT), 0)
        fetched_by_a_strip = (width + self.panel - 1) // self.panel * depth * ahead_step
        ahead, ahead_end = f.table([following]), following + f.either(job.right_grain < 0, width * depth * FLOAT, 0)
        left_step = job.left_is_contiguous * ((width + HEIGHT * FLOAT * self.panel - 1) // width)
        for row in f.steps(part.first_row, part.row_end, job.chunk):
            count = (part.row_end - row).at_most(job.chunk)
            lefts = self.offsets(job.left_rows, row, count, self.left, scratch + job.left_addresses)
            first_result = self.result + column * FLOAT
            results = self.offsets(job.result_rows, row, count, first_result, scratch + job.result_addresses)
            with f.only_if(copies_left):
                self.copy_left(lefts, count, depth, row, column.equals(part.first_column))

            def strip(done: Word, count: Word = count, lefts: Word = lefts, results: Word = results) -> Word:
                remaining = (count - done + HEIGHT - 1) // HEIGHT
                height = (count - done + remaining - 1) // remaining  # even heights: a low tile waits on its sums
                at, spare, fetch = done * WORD, scratch + job.spare_tile, ahead[0]
                ahead[0] = fetch + fetched_by_a_strip
                is_due = fetch < ahead_end
                shared[_Block._fields.index("ahead_step")] = f.either(is_due, ahead_step, left_step)
                fetch = f.either(is_due, fetch, lefts[done] + height * depth * FLOAT)
                f.run("strip", height, lefts + at, results + at, width, panels, bias, fetch, shared, spare)
                return height

            f.until(0, count, strip)

    def copy_left(self, lefts: Word, count: Word, depth: Word, row: Word, is_first_block: Value) -> None:
        """Point `lefts` at a copy of their rows, in which a step in depth is not a step to another cache line."""
        f, job, scratch = self.f, self.job, self.scratch
        copy = scratch + job.left_copy + (row - self.part.first_row) * job.left_copy_pitch
        with f.only_if(is_first_block):
            f.run("pack", lefts, count, scratch + job.left_steps, depth, job.left_grain, copy, GROUP, job.block_depth)
        for lane in f.steps(0, count):
            lefts[lane] = copy + ((lane & -GROUP) * job.block_depth + (lane & (GROUP - 1))) * FLOAT


def functions(registers: Registers) -> list[Function]:
    widest = panel_width(registers) // registers.lanes
    sizes = [(height, vectors) for vectors in range(widest, 0, -1) for height in range(HEIGHT, 0, -1)]
    helpers = [packing_code.offsets(), packing_code.pack(max(GROUP, registers.lanes)), _choice_of_tiles(sizes)]
    return [*helpers, *(_tiles(*size, registers) for size in sizes), _strip(registers), _Kernel(registers).f]
