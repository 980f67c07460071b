"""Products of unsigned bytes with signed ones, or of int16 with int16, as machine code.

A step multiplies four bytes of each of some rows by four of each column of a panel. The rows are read through tables
of offsets, so a convolution copies no patches. A tile's int32 sums stay in registers for the whole depth.
"""

from typing import Any, NamedTuple

from glueball.backends.cpu.llvm.emitter import Value, literal
from glueball.backends.cpu.routines import packing_code
from glueball.backends.cpu.routines.integers.ending_code import Finisher, Form, resolve
from glueball.backends.cpu.routines.integers.instructions import Instructions
from glueball.backends.cpu.routines.writer import WORD, Function, Word

QUAD = 4  # bytes that one step takes of a row or a column, and that a sum has
LONGEST_CHUNK = 120  # rows; a multiple of each height
UNROLLED = 2
ROOM = LONGEST_CHUNK + 16  # entries in a table of rows, which goes on for two more tiles


class Tile(NamedTuple):
    itemsize: int  # of the factors
    height: int
    panel: int  # columns


class Job(NamedTuple):
    """The head of a call's table. A unit of work is a chunk of rows times one panel."""

    left_slot: Any
    left: Any
    right_slot: Any
    right: Any
    passes_slot: Any
    passes: Any  # an int64: 1, or 2 if the weights are the sum of two sets of panels
    ending: Any  # its entries in the table
    left_rows: Any  # this and the next two are nests of axes
    result_rows: Any  # in elements
    residual_rows: Any
    steps: Any  # for each step, its offset in a row
    depth: Any  # in steps
    rows: Any  # of each matrix; the matrices follow each other in the nests
    chunk: Any
    chunks: Any
    panels: Any
    panel_bytes: Any
    fetch_step: Any  # bytes of the next panel that are fetched ahead in each round of steps


def _joined(f: Function, vectors: list[Value]) -> Value:
    lanes = sum(x.width for x in vectors)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
        vectors = [f.shuffle(first, range(2 * first.width), second) for first, second in pairs]
    return f.shuffle(vectors[0], range(lanes))


def _strips(tile: Tile, form: Form, instructions: Instructions) -> Function:
    """The rows from entry `lefts` to `lefts_end` times one panel. `shared` holds what the innermost loop can spare.

    `results` is the table of their places; that of their places in the residual follows it.
    """
    f = Function("strips", 5)
    lefts, lefts_end, results, panel, shared = f.parameters
    element, height, lanes, pitch = f"i{8 * tile.itemsize}", tile.height, instructions.lanes, tile.panel * QUAD
    vectors = tile.panel // lanes

    def at(address: Word, offset: Word | int) -> Value:
        return f.offset(f.pointer(address.value), "i8", offset.value if isinstance(offset, Word) else offset)

    def add_steps(count: int, entry: Word, state: list[Value]) -> list[Value]:
        weights, fetched, sums = Word(f, state[0]), Word(f, state[1]), state[2:]
        f.fetch(fetched, level=2)
        for more in range(count):
            step = entry[more]
            rights = [f.load(at(weights, more * pitch + n * lanes * QUAD), "i32", lanes) for n in range(vectors)]
            for number, row in enumerate(rows):
                left = f.splat(f.load(at(row, step), "i32"), lanes)
                for place, right in enumerate(rights, number * vectors):
                    sums[place] = instructions.accumulate(f, sums[place], left, right, element)
        return [(weights + count * pitch).value, (fetched + fetch_step).value, *sums]

    def one_pass(_: Word, state: list[Value]) -> list[Value]:
        steps, end = shared[0], shared[1]
        rest = steps + ((end - steps) & -(UNROLLED * WORD))
        state = f.folded(steps, rest, UNROLLED * WORD, state, lambda entry, now: add_steps(UNROLLED, entry, now))
        return f.folded(rest, end, WORD, state, lambda entry, now: add_steps(1, entry, now))

    for entry, homes in f.counters(lefts, lefts_end, height * WORD, (results, height * WORD)):
        rows, fetch_step = [entry[row] for row in range(height)], shared[3]
        finisher = Finisher(f, form, shared[6], shared[5])
        for row in range(height, 2 * height):
            finisher.fetch(homes[row], homes[ROOM + row], tile.panel)
        zeros = [literal(0, "i32", lanes)] * (height * vectors)
        _, fetched, *sums = f.folded(0, shared[2], 1, [panel.value, shared[4].value, *zeros], one_pass)
        shared[4] = Word(f, fetched)
        finisher = Finisher(f, form, shared[6], shared[5])  # read again, which leaves the loop its registers
        for row in range(height):
            finisher.write(_joined(f, sums[row * vectors : (row + 1) * vectors]), homes[row], homes[ROOM + row])
    return f


def _kernel(tile: Tile) -> Function:
    f = Function("kernel", 4)
    table, frame, begin, end = f.parameters
    job = f.record(Job, table)
    lefts, results, ending = f.local(ROOM), f.local(2 * ROOM), resolve(f, frame, table + job.ending)
    nests = [
        (job.left_rows, frame[job.left_slot] + job.left, lefts),
        (job.result_rows, 0, results),
        (job.residual_rows, 0, results + ROOM * WORD),
    ]
    steps, panel_bytes = table + job.steps, job.panel_bytes
    passes = (frame[job.passes_slot] + job.passes)[0]
    for chunk in f.steps(begin // job.panels, (end + job.panels - 1) // job.panels):
        matrix, skipped, first_unit = chunk // job.chunks, chunk % job.chunks * job.chunk, chunk * job.panels
        first_row, count = matrix * job.rows + skipped, (job.rows - skipped).at_most(job.chunk)
        for nest, base, rows in nests:
            f.run("offsets", table + nest, first_row, count, base, rows)
            for row in f.steps(count, count + 2 * tile.height):  # the last strip is filled by doing the last row again
                rows[row] = rows[count - 1]
        for number in f.steps((begin - first_unit).at_least(0), (end - first_unit).at_most(job.panels)):
            panel = frame[job.right_slot] + job.right + (matrix * job.panels + number) * panel_bytes
            shared = [steps, steps + job.depth * WORD, passes, job.fetch_step, panel + panel_bytes, number * tile.panel]
            f.run("strips", lefts, lefts + count * WORD, results, panel, f.table([*shared, ending]))
    return f


def functions(tile: Tile, form: Form, instructions: Instructions) -> list[Function]:
    return [packing_code.offsets(), _strips(tile, form, instructions), _kernel(tile)]
