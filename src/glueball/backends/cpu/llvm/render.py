"""The loop IR as one LLVM function: `kernel(arguments, frame, begin, end)` runs a range of outer iterations."""

from collections.abc import Callable, Sequence

import numpy as np

from glueball.backends.cpu.llvm import arithmetic
from glueball.backends.cpu.llvm.arguments import BAD_INDEX, DIVIDED_BY_ZERO, STATUS, Field, Header, walked_operands
from glueball.backends.cpu.llvm.conversions import cast, element_of, stored_element_of
from glueball.backends.cpu.llvm.emitter import Emitter, Value, index, literal
from glueball.backends.cpu.llvm.vector_math import FLOAT32_FUNCTIONS
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.compiler.loops import EFFECTS, Access, Kernel, Level, Op, is_guarded
from glueball.core.primitives.reduction import identity_of

# The inner loop runs at each width in turn. 16 lanes are one AVX-512 register, two of AVX2 or four of NEON;
# the narrower ones finish the row without masks, so no lane ever holds a value that is not there.
WIDTHS = (16, 4, 1)
# A polynomial is one long chain of dependent instructions, and it takes this many lanes to keep the processor busy.
WIDTHS_FOR_CHAINS = (32, 8, 1)
MOST_CHAINS = 2  # a pass with more has enough independent work as it is
SUMMED_LANES = 8  # wider vectors are halved down to this in float32, on their way into a float64 sum
LOOKAHEAD = 1024  # bytes
SIGNATURE = "void @kernel(ptr %arguments, ptr %frame, i64 %begin, i64 %end)"

_ARGUMENTS, _FRAME = Value("%arguments", "ptr"), Value("%frame", "ptr")

Cursors = dict[int, Value]  # each operand's address at the start of the current row


def render(kernel: Kernel) -> str:
    return _Renderer(kernel).render()


def _identity(op: Op, width: int) -> Value:
    return literal(identity_of(op.combiner, np.dtype(op.dtype)), element_of(op.dtype), width)


class _Renderer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.ops, self.e = kernel, kernel.ops, Emitter()
        self.walked = walked_operands(kernel)
        self.values: dict[int, Value] = {}  # of the ops outside the inner loop
        self.row_strides: dict[int, Value] = {}  # how far each operand's next row mostly lies
        self.passes = len({op.stage for op in self.ops if op.level is Level.ELEMENT or op.code == "reduce"})

    def header(self, field: Header) -> Value:
        return self.e.word(_ARGUMENTS, int(field))

    def field(self, operand: int, field: Field) -> Value:
        return self.e.word(_ARGUMENTS, len(Header) + operand * len(Field) + field)

    def render(self) -> str:
        e, count = self.e, len(self.kernel.operands)
        slots = [e.word(_FRAME, self.field(operand, Field.SLOT)) for operand in range(count)]
        bases = {
            operand: e.binary("add", slot, self.field(operand, Field.OFFSET)) for operand, slot in enumerate(slots)
        }
        for position, op in enumerate(self.ops):
            if op.level is Level.UNIFORM:
                self.values[position] = self.evaluate(op, [self.values[arg] for arg in op.args], bases, None, 1)
        outer_table, outer_rank = (
            e.offset(_ARGUMENTS, "i64", len(Header) + count * len(Field)),
            self.header(Header.OUTER_RANK),
        )
        self.middle_table = e.offset(outer_table, "i64", e.binary("mul", outer_rank, 3 + len(self.walked)))
        begin, end = Value("%begin", "i64"), Value("%end", "i64")
        self.walk(outer_table, outer_rank, begin, end, bases, [], self.row)
        return e.module(SIGNATURE)

    def walk(
        self,
        table: Value,
        rank: Value,
        begin: Value,
        end: Value,
        bases: Cursors,
        carried: Sequence[Value],
        body: Callable[[Value, Value, Cursors, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Loop over part of a flattened nest. Only the start of each run along its last axis needs divisions."""
        e, columns = self.e, 2 + len(self.walked)
        extent, *strides = (e.word(table, column) for column in range(columns + 1))

        self.row_strides = self.row_strides or dict(zip(self.walked, strides[2:]))

        def moved(cursors: Sequence[Value], position: Value, strides: Sequence[Value]) -> list[Value]:
            return [e.binary("add", at, e.binary("mul", position, stride)) for at, stride in zip(cursors, strides)]

        def further_axis(axis: Value, state: list[Value]) -> list[Value]:
            own_table = e.offset(table, "i64", e.binary("mul", axis, columns + 1))
            own_extent, *own_strides = (e.word(own_table, column) for column in range(columns + 1))
            position = e.binary("urem", state[0], own_extent)
            return [e.binary("udiv", state[0], own_extent), *moved(state[1:], position, own_strides)]

        def iteration(_: Value, state: list[Value]) -> list[Value]:
            cursors = state[:columns]
            results = body(cursors[0], cursors[1], bases | dict(zip(self.walked, cursors[2:])), state[columns:])
            return [*(e.binary("add", at, stride) for at, stride in zip(cursors, strides)), *results]

        def run(state: list[Value]) -> list[Value]:
            first = e.binary("urem", state[0], extent)
            length = e.intrinsic("smin", e.binary("sub", extent, first), e.binary("sub", end, state[0]))
            cursors = moved([index(0), index(0), *(bases[operand] for operand in self.walked)], first, strides)
            cursors = e.loop(index(1), rank, 1, [e.binary("udiv", state[0], extent), *cursors], further_axis)[1:]
            results = e.loop(index(0), length, 1, [*cursors, *state[1:]], iteration)[columns:]
            return [e.binary("add", state[0], length), *results]

        return e.loop_while([begin, *carried], lambda state: e.compare("slt", state[0], end), run)[1:]

    def row(self, inner_start: Value, middle_start: Value, cursors: Cursors, _: list[Value]) -> list[Value]:
        """One outer iteration: for each stage, the values of the whole row and then a pass over its elements."""
        e = self.e
        length = e.intrinsic("smin", self.header(Header.TILE), e.binary("sub", self.header(Header.INNER), inner_start))
        for stage in range(max(op.stage for op in self.ops) + 1):
            here = [(position, op) for position, op in enumerate(self.ops) if op.stage == stage]
            once = [(position, op) for position, op in here if op.level is Level.ROW and op.code != "reduce"]
            for position, op in sorted(once, key=lambda item: item[1].code == "store"):  # loads first: see `in_place`
                self.values[position] = self.evaluate(op, [self.values[arg] for arg in op.args], cursors, None, 1)
            reductions = [position for position, op in here if op.code == "reduce"]
            effects = [position for position, op in here if op.level is Level.ELEMENT and op.code in EFFECTS]
            if reductions or effects:
                totals = self.pass_over_row(reductions, effects, length, middle_start, cursors)
                self.values.update(zip(reductions, totals))
        return []

    def pass_over_row(
        self, reductions: list[int], effects: list[int], length: Value, middle_start: Value, cursors: Cursors
    ) -> list[Value]:
        e = self.e
        for op in (self.ops[position] for position in effects):
            if op.code == "accumulate":
                self.clear_partials(op, cursors, length)
        totals = [_identity(self.ops[position], 1) for position in reductions]
        if not self.kernel.has_middle:
            return self.inner_loops(reductions, effects, length, cursors, totals)
        end = e.intrinsic("smin", e.binary("add", middle_start, self.header(Header.CHUNK)), self.header(Header.MIDDLE))
        return self.walk(
            self.middle_table,
            self.header(Header.MIDDLE_RANK),
            middle_start,
            end,
            cursors,
            totals,
            lambda _inner, _middle, cursors, totals: self.inner_loops(reductions, effects, length, cursors, totals),
        )

    def clear_partials(self, op: Op, cursors: Cursors, length: Value) -> None:
        def clear(position: Value, _: list[Value]) -> list[Value]:
            self.store(op, _identity(op, 1), cursors[op.operand], position)
            return []

        self.e.loop(index(0), length, 1, [], clear)

    def needed_by(self, roots: Sequence[int]) -> list[int]:
        """The ops that a pass evaluates for each element, and those outside the loop that it reads."""
        needed = {arg for root in roots for arg in self.ops[root].args}
        for position in reversed(range(len(self.ops))):
            if position in needed and self.ops[position].level is Level.ELEMENT:
                needed.update(self.ops[position].args)
        return sorted(needed)

    def inner_loops(
        self, reductions: list[int], effects: list[int], length: Value, cursors: Cursors, totals: list[Value]
    ) -> list[Value]:
        e, needed, start = self.e, self.needed_by([*reductions, *effects]), index(0)
        folds = [self.ops[position] for position in reductions]
        chains = sum(self.ops[at].code in FLOAT32_FUNCTIONS and self.ops[at].level is Level.ELEMENT for at in needed)
        widths = (
            WIDTHS_FOR_CHAINS if 0 < chains <= MOST_CHAINS or (folds and not chains and len(needed) < 12) else WIDTHS
        )
        ahead = self.cursors_ahead(cursors, self.ops[(reductions + effects)[0]].stage, chains > 0)
        most_lanes = [SUMMED_LANES if self.is_loose_sum(op) else widths[0] for op in folds]
        lanes = [_identity(op, most) for op, most in zip(folds, most_lanes)]
        for width in widths:
            invariant = {at: e.splat(self.values[at], width) for at in needed if self.ops[at].level < Level.ELEMENT}

            def elements(
                position: Value, lanes: list[Value], values: dict[int, Value] = invariant, width: int = width
            ) -> list[Value]:
                if ahead and width == widths[0]:
                    self.prefetch(ahead, position, width)
                self.elements(needed, effects, values, cursors, position, width)
                return [self.combine(op, lane, self.term(op, values, lane.width)) for op, lane in zip(folds, lanes)]

            stop = e.binary("and", length, -width)
            lanes = e.loop(start, stop, width, [self.narrowed(op, x, width) for op, x in zip(folds, lanes)], elements)
            start = stop
        return [self.combine(op, total, lane) for op, total, lane in zip(folds, totals, lanes)]

    def is_loose_sum(self, reduction: Op) -> bool:
        source = self.ops[reduction.args[0]]
        return source.code == "cast" and source.combiner == "add" and source.level is Level.ELEMENT

    def term(self, reduction: Op, values: dict[int, Value], width: int) -> Value:
        """What the current elements add to a reduction, in `width` lanes."""
        if not self.is_loose_sum(reduction):
            return values[reduction.args[0]]
        source = self.ops[reduction.args[0]].args[0]
        narrow = self.narrowed(reduction._replace(dtype=self.ops[source].dtype), values[source], width)
        return cast(self.e, narrow, self.ops[source].dtype, reduction.dtype)

    def cursors_ahead(self, cursors: Cursors, stage: int, is_slow: bool) -> Cursors:
        """What a pass fetches early, so that memory is not idle meanwhile: the next row, or more of this one."""
        costs = [0] * (max(op.stage for op in self.ops) + 1)
        for op in self.ops:
            costs[op.stage] += (op.level is Level.ELEMENT) * (20 if op.code in FLOAT32_FUNCTIONS else 1)
        by_rows = self.passes > 1 and not self.kernel.has_middle
        if stage != costs.index(max(costs)) or not (by_rows or is_slow):
            return {}
        return {
            number: self.e.binary("add", cursors[number], self.row_strides[number] if by_rows else LOOKAHEAD)
            for number, operand in enumerate(self.kernel.operands)
            if operand.access is Access.CONTIGUOUS and not operand.virtual
        }

    def prefetch(self, cursors: Cursors, position: Value, width: int) -> None:
        e, written = self.e, {op.operand for op in self.ops if op.code in EFFECTS}
        for number, cursor in cursors.items():
            dtype = self.kernel.operands[number].dtype
            first = e.offset(e.pointer(cursor), stored_element_of(dtype), position)
            for line in range(0, width * np.dtype(dtype).itemsize, CACHE_LINE):
                e.prefetch(e.offset(first, "i8", line), number in written)

    def elements(
        self,
        needed: list[int],
        effects: list[int],
        values: dict[int, Value],
        cursors: Cursors,
        position: Value,
        width: int,
    ) -> None:
        for at in (*needed, *effects):  # loads first: see `in_place`
            op = self.ops[at]
            if op.level is Level.ELEMENT:
                args = [values[arg] for arg in op.args]
                if op.code in ("gather", "scatter") and self.ops[op.args[-1]].level < Level.ELEMENT:
                    args[-1] = self.values[op.args[-1]]  # one index for the row, so its elements move as a vector
                values[at] = self.evaluate(op, args, cursors, position, width)

    def combine(self, op: Op, a: Value, b: Value) -> Value:
        return arithmetic.apply(self.e, op.combiner, op.dtype, [a, b])

    def narrowed(self, op: Op, lanes: Value, width: int) -> Value:
        while lanes.width > width:
            half = lanes.width // 2
            lanes = self.combine(op, self.e.shuffle(lanes, range(half)), self.e.shuffle(lanes, range(half, 2 * half)))
        return lanes

    def evaluate(self, op: Op, args: list[Value], cursors: Cursors, position: Value | None, width: int) -> Value:
        """One op for `width` elements from `position` on. An effect gives back the value that it wrote."""
        e = self.e
        if op.code == "load":
            return self.load(op, cursors[op.operand], position, width)
        if op.code == "scatter":
            self.scatter(op, args[0], args[1], cursors[op.operand], position)
            return args[0]
        if op.code in EFFECTS:
            [value] = args
            if op.code == "accumulate":
                value = self.combine(op, self.load(op, cursors[op.operand], position, width), value)
            self.store(op, value, cursors[op.operand], position)
            return value
        if op.code == "gather":
            return self.gather(op, args[0], cursors[op.operand], position, width)
        if op.code == "fold":
            return self.fold(op, cursors[op.operand], position, width)
        source = self.ops[op.args[-1]].dtype
        if op.code == "cast":
            return cast(e, args[0], source, op.dtype)
        if is_guarded(op):
            self.report(e.compare("eq", args[1], 0), DIVIDED_BY_ZERO)
        return arithmetic.apply(e, op.code, source, args)

    def report(self, wrong: Value, status: int) -> None:
        e = self.e
        anywhere = e.compare("ne", e.lanes_as_bits(wrong), 0)
        with e.only_if(anywhere):
            e.store(index(status), e.offset(_FRAME, "i64", STATUS))

    def lane_addresses(self, op: Op, cursor: Value, position: Value | None, width: int) -> list[Value]:
        e = self.e
        if position is None or self.kernel.operands[op.operand].access is Access.REPEATED:
            return [cursor] * width
        stride = self.field(op.operand, Field.INNER_STRIDE)
        addresses = [e.binary("add", cursor, e.binary("mul", position, stride))]
        while len(addresses) < width:
            addresses.append(e.binary("add", addresses[-1], stride))
        return addresses

    def from_addresses(self, op: Op, addresses: Sequence[Value]) -> Value:
        e = self.e
        if self.kernel.operands[op.operand].virtual:
            return e.from_lanes(addresses)
        return self.unpacked(op, e.from_lanes([e.load(e.pointer(at), stored_element_of(op.dtype)) for at in addresses]))

    def unpacked(self, op: Op, stored: Value) -> Value:
        return self.e.compare("ne", stored, 0) if op.dtype == "bool" else stored

    def load(self, op: Op, cursor: Value, position: Value | None, width: int) -> Value:
        e, operand, element = self.e, self.kernel.operands[op.operand], stored_element_of(op.dtype)
        if position is None or operand.access is Access.REPEATED:
            return e.splat(self.from_addresses(op, [cursor]), width)
        if operand.access is Access.STRIDED:
            return self.from_addresses(op, self.lane_addresses(op, cursor, position, width))
        if operand.virtual:
            ramp = Value(f"<{', '.join(f'i64 {lane}' for lane in range(width))}>", "i64", width)
            return e.binary("add", e.splat(e.binary("add", cursor, position), width), ramp)
        return self.unpacked(op, e.load(e.offset(e.pointer(cursor), element, position), element, width))

    def store(self, op: Op, value: Value, cursor: Value, position: Value | None) -> None:
        e = self.e
        value = e.convert("zext", value, "i8") if op.dtype == "bool" else value
        if position is not None and self.kernel.operands[op.operand].access is Access.CONTIGUOUS:
            e.store(value, e.offset(e.pointer(cursor), value.element, position))
            return
        for lane, address in zip(e.lanes(value), self.lane_addresses(op, cursor, position, value.width)):
            e.store(lane, e.pointer(address))

    def indexed_offsets(self, op: Op, indices: Value) -> list[Value]:
        """A wrong index is reported, and stands for 0 until the kernel ends."""
        e = self.e
        outside = e.compare("uge", indices, e.splat(self.field(op.operand, Field.BOUND), indices.width))
        self.report(outside, BAD_INDEX)
        step = self.field(op.operand, Field.STEP)
        return [e.binary("mul", lane, step) for lane in e.lanes(e.select(outside, 0, indices))]

    def gather(self, op: Op, indices: Value, cursor: Value, position: Value | None, width: int) -> Value:
        e, offsets = self.e, self.indexed_offsets(op, indices)
        if indices.width == 1:
            return self.load(op, e.binary("add", cursor, offsets[0]), position, width)
        starts = self.lane_addresses(op, cursor, position, width)
        return self.from_addresses(op, [e.binary("add", start, offset) for start, offset in zip(starts, offsets)])

    def scatter(self, op: Op, value: Value, indices: Value, cursor: Value, position: Value | None) -> None:
        e, offsets = self.e, self.indexed_offsets(op, indices)

        def add_at(address: Value, position: Value | None, addend: Value) -> None:
            total = arithmetic.apply(e, "add", op.dtype, [self.load(op, address, position, addend.width), addend])
            self.store(op, total, address, position)

        if indices.width == 1 and self.kernel.operands[op.operand].access is not Access.REPEATED:
            add_at(e.binary("add", cursor, offsets[0]), position, value)
            return
        starts = self.lane_addresses(op, cursor, position, value.width)
        for lane, start in enumerate(starts):  # one by one, since two lanes may name the same element
            add_at(e.binary("add", start, offsets[lane % len(offsets)]), None, e.shuffle(value, [lane]))

    def fold(self, op: Op, cursor: Value, position: Value | None, width: int) -> Value:
        step = self.field(op.operand, Field.STEP)

        def piece(_: Value, state: list[Value]) -> list[Value]:
            at, total = state
            return [self.e.binary("add", at, step), self.combine(op, total, self.load(op, at, position, width))]

        return self.e.loop(index(0), self.field(op.operand, Field.BOUND), 1, [cursor, _identity(op, width)], piece)[1]
