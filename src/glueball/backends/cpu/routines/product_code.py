"""The matrix product, as machine code.

Each of batch, rows, depth and columns is a nest of strided axes, and the left factor is read through tables of
offsets, so a convolution is a product without a copy of its patches. The right factor is read from panels, packed
beforehand or block by block. A block stays in the second-level cache while strips of rows pass over it, and each
strip's sums for one panel, a tile, stay in registers.
"""

import functools
from typing import Any, NamedTuple

from glueball.backends.cpu.llvm.emitter import Value
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.routines import packing_code
from glueball.backends.cpu.routines.packing_code import GROUP
from glueball.backends.cpu.routines.writer import FLOAT, WORD, Function, Registers, Word

HEIGHT = 6  # rows in a tile; more would not leave x86 a register for each row's address
LONGEST_CHUNK = 16 * HEIGHT  # rows whose addresses are worked out together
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
    chunk: Any
    result_row_step: Any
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
    spare_rows: Any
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
    # While the sums take their time, the following block is fetched from memory, and after that each next strip.
    ahead: Any
    ahead_end: Any
    ahead_step: Any
    left_step: Any
    left_row_bytes: Any


def _tiles(height: int, vectors: int, registers: Registers) -> Function:
    """The tiles of some strips of one height, from byte `begin` to `end` of their rows."""
    f = Function(f"tiles_{height}_{vectors}", 8)
    first_left, first_result, strips, begin, end, panels, bias, shared = f.parameters
    lanes, pitch = registers.lanes, panel_width(registers) * FLOAT
    across = range(0, vectors * lanes * FLOAT, lanes * FLOAT)

    def add_steps(count: int, entry: Word, state: list[Value]) -> list[Value]:
        panel, fetched, sums = Word(f, state[0]), Word(f, state[1]), state[2:]
        for more in range(count):
            if more % 2 == 0:
                f.fetch(fetched, fetch_step * more, level=2)
            step, rights = entry[more], [f.read(panel, lanes, more * pitch + at) for at in across]
            for number, row in enumerate(rows):
                left = f.read_repeated(row, lanes, step)
                for at, right in enumerate(rights, number * vectors):
                    sums[at] = f.multiply_add(left, right, sums[at])
        return [(panel + count * pitch).value, (fetched + fetch_step * count).value, *sums]

    def tile(column: Word, state: list[Value]) -> list[Value]:
        for row in range(height, 2 * height):  # of the next strip
            for at in across[:: max(CACHE_LINE // across.step, 1)]:
                f.fetch(results[row] + column, at)
        rest, steps_end, *_ = f.record(_Block, shared)
        running = [*state, *[f.zeros(lanes)] * (height * vectors)]
        if 2 * height > HEIGHT:  # lower tiles are rare, and not worth the time to compile
            steps, rest = rest, rest + ((steps_end - rest) & -(UNROLLED * WORD))
            running = f.folded(steps, rest, UNROLLED * WORD, running, functools.partial(add_steps, UNROLLED))
        _, fetched, *sums = f.folded(rest, steps_end, WORD, running, functools.partial(add_steps, 1))
        block = f.record(_Block, shared)  # read again, so that the loops above have the registers
        homes = [(start, at) for start in [results[row] + column for row in range(height)] for at in across]
        sums = f.with_addends(sums, bias, [(bias + column, at) for at in across] * height)
        sums = f.within_limits(f.with_addends(sums, block.accumulates, homes), block.limits)
        for total, home in zip(sums, homes):
            f.write(total, *home)
        return [(Word(f, state[0]) + block.panel_bytes).value, fetched]

    for strip in f.steps(0, strips * (height * WORD), height * WORD):
        block, lefts, results = f.record(_Block, shared), first_left + strip, first_result + strip
        rows, is_due = [lefts[row] for row in range(height)], block.ahead < block.ahead_end
        fetch_step = f.either(is_due, block.ahead_step, block.left_step)
        fetch = f.either(is_due, block.ahead, rows[0] + height * block.left_row_bytes)
        _, fetched = f.folded(begin, end, pitch, [panels.value, fetch.value], tile)
        shared[_Block._fields.index("ahead")] = f.either(is_due, Word(f, fetched), block.ahead)
    return f


def _strips() -> Function:
    """Cuts `count` rows into strips of even heights, since a low tile waits on its sums."""
    f = Function("strips", 9)
    count, vectors, lefts, results, *others = f.parameters
    strips = (count + HEIGHT - 1) // HEIGHT
    height, higher = count // strips, count % strips
    skipped = higher * (height + 1) * WORD
    with f.only_if(higher > 0):
        f.run("tiles", height + 1, vectors, lefts, results, higher, *others)
    f.run("tiles", height, vectors, lefts + skipped, results + skipped, strips - higher, *others)
    return f


def _chunk(registers: Registers) -> Function:
    """Some rows times a block. Columns that fill no vector pass through `spare`, whose last row is for the bias."""
    f = Function("chunk", 8)
    count, lefts, results, width, panels, bias, shared, spare = f.parameters
    block, vector, pitch = f.record(_Block, shared), registers.lanes * FLOAT, panel_width(registers) * FLOAT
    size = width * FLOAT
    whole = size & -pitch
    with f.only_if(whole > 0):
        f.run("strips", count, pitch // vector, lefts, results, 0, whole, panels, bias, shared)
    rest, last = size - whole, panels + whole // pitch * block.panel_bytes
    with f.only_if(rest > 0):
        vectors, ragged = (rest + vector - 1) // vector, rest % vector
        with f.only_if(ragged.equals(0)):
            f.run("strips", count, vectors, lefts, results, whole, size, last, bias, shared)
        with f.only_if(ragged > 0):
            spares, spare_bias = f.local(LONGEST_CHUNK + HEIGHT), f.either(bias.differs(0), spare + count * pitch, 0)
            with f.only_if(bias.differs(0)):
                f.copy(spare_bias, bias + whole, rest)
            for row in f.steps(0, count + HEIGHT):
                spares[row] = spare + row * pitch
            for row in f.steps(0, count * block.accumulates):
                f.copy(spares[row], results[row] + whole, rest)
            f.run("strips", count, vectors, lefts, spares, 0, rest, last, spare_bias, shared)
            for row in f.steps(0, count):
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
        """All the part's rows times one block."""
        f, job, part, scratch = self.f, self.job, self.part, self.scratch
        is_last, copies_left = k + depth >= job.depth, job.left_grain >= 0
        steps = scratch + f.either(copies_left, job.copy_steps, job.left_steps)
        pitch, strips = self.panel * FLOAT, (part.row_end - part.first_row + HEIGHT - 1) // HEIGHT
        shared = f.table(
            _Block(
                steps,
                steps_end=steps + depth * WORD,
                panel_bytes=job.block_depth * pitch,
                accumulates=f.either(k > 0, 1, job.accumulates),
                limits=f.either(is_last, f.either(job.limits.differs(0), self.table + job.limits, 0), 0),
                ahead=following,
                ahead_end=following + f.either(job.right_grain < 0, width * depth * FLOAT, 0),
                ahead_step=((strips + pitch - 1) // strips).at_least(SLOWEST_FETCH).at_most(FASTEST_FETCH),
                left_step=job.left_is_contiguous * ((width + HEIGHT * pitch - 1) // width),
                left_row_bytes=job.left_is_contiguous * depth * FLOAT,
            )
        )
        bias = f.either(is_last, job.has_bias * (self.bias + column * FLOAT), 0)
        for row in f.steps(part.first_row, part.row_end, job.chunk):
            count = (part.row_end - row).at_most(job.chunk)
            lefts = self.offsets(job.left_rows, row, count, self.left, scratch + job.left_addresses)
            first_result = self.result + column * FLOAT
            results = self.offsets(job.result_rows, row, count, first_result, scratch + job.result_addresses)
            for beyond in f.steps(count, count + HEIGHT):  # only for fetching ahead
                results[beyond] = results[beyond - 1] + job.result_row_step
            with f.only_if(copies_left):
                self.copy_left(lefts, count, depth, row, column.equals(part.first_column))
            f.run("chunk", count, lefts, results, width, panels, bias, shared, scratch + job.spare_rows)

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
    return [*helpers, *(_tiles(*size, registers) for size in sizes), _strips(), _chunk(registers), _Kernel(registers).f]
