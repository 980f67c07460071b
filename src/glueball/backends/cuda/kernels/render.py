"""The loop IR as one CUDA C function. Nothing of a user's reaches the source: only dtypes, primitives and numbers.

In the source, `pN` is operand N's address, `rowN` and `atN` are the offsets of a row and of a vector for the operands
that walk as N does, `mN` holds the elements that op N loads or stores, and `vN` is its value in one lane.
"""

import contextlib
from collections.abc import Hashable, Iterator, Sequence

from glueball.backends.cuda.kernels import arithmetic
from glueball.backends.cuda.kernels.job import Schema, Variant, number_count, number_names
from glueball.backends.cuda.status import BAD_INDEX, DIVIDED_BY_ZERO
from glueball.compiler.loops import EFFECTS, Access, Level, Op


def render(variant: Variant) -> str:
    return _Renderer(variant).render()


class _Renderer:
    def __init__(self, variant: Variant) -> None:
        self.variant, self.ops, self.operands = variant, variant.kernel.ops, variant.kernel.operands
        self.walks = sorted(set(variant.walks))
        self.lines: list[str] = []
        self.depth = 0

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def lanes(self) -> contextlib.AbstractContextManager[None]:
        self.line("#pragma unroll")
        return self.block(f"for (int32 lane = 0; lane < {self.variant.width}; ++lane)")

    def number(self, *name: Hashable) -> str:
        return f"job.n[{number_names(self.variant)[name if len(name) > 1 else name[0]]}]"

    def fault(self, code: int) -> str:
        return f"job.status, {self.number('tag')} + {code}"

    def render(self) -> str:
        variant = self.variant
        self.line(f"typedef {variant.offsets} Index;")
        self.line(
            f"struct Job {{ char* base[{len(self.operands)}]; char* status; Index n[{number_count(variant)}]; }};"
        )
        self.line(f"struct Jobs {{ Job at[{variant.jobs}]; }};")
        head = 'extern "C" __global__ void __launch_bounds__(MOST_THREADS) kernel(const __grid_constant__ Jobs jobs)'
        with self.block(head):
            self.line("Index block = blockIdx.x;")
            self.line("int32 chosen = 0;")
            if variant.jobs > 1:
                self.line("while (block >= jobs.at[chosen].n[0]) block -= jobs.at[chosen++].n[0];")
            self.line("const Job& job = jobs.at[chosen];")
            for at, operand in enumerate(self.operands):
                kind = "int64" if operand.virtual else f"{operand.dtype}*"
                self.line(f"{kind} p{at} = ({kind})job.base[{at}];")
            if variant.schema is not Schema.MAP:
                self.line("__shared__ uint64 shared[MOST_THREADS];")
            self.locate()
            {Schema.MAP: self.map, Schema.COLUMNS: self.columns, Schema.FOLD: self.fold, Schema.ROWS: self.rows}[
                variant.schema
            ]()
        philox = arithmetic.PHILOX if any(op.code == "philox" for op in self.ops) else ""
        return philox + "\n".join(self.lines) + "\n"

    def locate(self) -> None:
        """Find the thread's row. One beyond the end takes the last row and writes nothing, since barriers need it."""
        variant, units = self.variant, self.number("units")
        axis = "y" if variant.schema is Schema.ROWS else "x"
        self.line(f"Index rest = block * Index(blockDim.{axis}) + Index(threadIdx.{axis});")
        self.line(f"bool active = rest < {units};")
        self.line(f"if (!active) rest = {units} - 1;")
        if variant.schema is not Schema.ROWS:
            vector = f"peel(rest, &{self.number('vectors')})" if variant.outer_rank else "rest"
            self.line(f"Index position = {vector} * {variant.width};")
        self.peel("outer", variant.outer_rank)
        for walk in self.walks:
            self.line(f"Index row{walk} = {self.moved('outer', variant.outer_rank, walk)};")
        self.line(f"Index length = {self.number('inner')};")
        if variant.tiled:
            self.line(f"length -= {self.moved('outer', variant.outer_rank, 'inner_start')};")
            self.line(f"length = minimum()(length, {self.number('tile')});")
        if variant.middle_rank:
            self.line(f"Index first = {self.moved('outer', variant.outer_rank, 'middle_start')};")
            self.line(f"Index lines = minimum()({self.number('chunk')}, Index({self.number('middle')} - first));")

    def peel(self, loop: str, rank: int) -> None:
        for axis in reversed(range(rank)):
            self.line(f"Index {loop}{axis} = {f'peel(rest, &{self.number(loop, axis)})' if axis else 'rest'};")

    def moved(self, loop: str, rank: int, what: Hashable) -> str:
        return " + ".join(f"{loop}{axis} * {self.number(loop, axis, what)}" for axis in range(rank)) or "0"

    def place_vector(self, line: str | None) -> None:
        """The offsets of the vector at `position`, in iteration `line` of the middle loop."""
        rank = self.variant.middle_rank if line else 0
        if rank:
            self.line(f"Index rest = first + {line};")
            self.peel("middle", rank)
        for walk in self.walks:
            middle = "0" if self.variant.fixed[walk] else self.moved("middle", rank, walk)
            self.line(f"Index at{walk} = row{walk} + {middle} + position * {self.inner_stride(walk)};")

    def inner_stride(self, operand: int) -> str:
        known = {Access.CONTIGUOUS: "1", Access.REPEATED: "0"}
        return known.get(self.operands[operand].access) or self.number("inner", self.variant.walks[operand])

    def offset(self, op: Op, in_lanes: bool) -> str:
        walk = self.variant.walks[op.operand]
        return f"at{walk} + lane * {self.inner_stride(op.operand)}" if in_lanes else f"row{walk}"

    def element(self, op: Op, offset: str) -> str:
        return f"p{op.operand} + {offset}" if self.operands[op.operand].virtual else f"p{op.operand}[{offset}]"

    def pack(self, op: Op) -> str:
        return f"Pack<{op.dtype}, {self.variant.width}>"

    def whole_pack(self, op: Op) -> str:
        return f"*({self.pack(op)}*)(p{op.operand} + at{self.variant.walks[op.operand]})"

    def load(self, position: int) -> None:
        op = self.ops[position]
        if self.variant.packed[op.operand]:
            self.line(f"{self.pack(op)} m{position} = {self.whole_pack(op)};")
            return
        self.line(f"{self.pack(op)} m{position};")
        with self.lanes():
            self.line(f"m{position}.at[lane] = {self.element(op, self.offset(op, True))};")

    def store(self, position: int) -> None:
        op = self.ops[position]
        if self.variant.packed[op.operand]:
            self.line(f"{self.whole_pack(op)} = m{position};")
            return
        with self.lanes():
            self.line(f"{self.element(op, self.offset(op, True))} = m{position}.at[lane];")

    def indexed(self, op: Op, in_lanes: bool) -> str:
        bound, step = self.number("bound", op.operand), self.number("step", op.operand)
        index = f"Index(checked_index(v{op.args[-1]}, {bound}, {self.fault(BAD_INDEX)}))"
        return self.element(op, f"{self.offset(op, in_lanes)} + {index} * {step}")

    def evaluate(self, position: int, in_lanes: bool) -> None:
        op = self.ops[position]
        args = [f"v{arg}" for arg in op.args]
        if op.code == "load":
            value = f"m{position}.at[lane]" if in_lanes else self.element(op, self.offset(op, False))
        elif op.code == "fold":
            value = f"total{position}"
        elif op.code == "gather":
            value = self.indexed(op, in_lanes)
        elif op.code == "cast":
            value = arithmetic.cast(args[0], self.ops[op.args[0]].dtype, op.dtype)
        else:
            value = arithmetic.apply(op.code, self.ops[op.args[-1]].dtype, args, self.fault(DIVIDED_BY_ZERO))
        self.line(f"{op.dtype} v{position} = {value};")

    def consume(self, position: int) -> None:
        op = self.ops[position]
        value, total = f"v{op.args[0]}", f"v{position}" if op.code == "reduce" else f"m{position}.at[lane]"
        if op.code == "scatter":
            self.line(f"add_at(&{self.indexed(op, True)}, {value});")
        else:
            self.line(f"{total} = {value if op.code == 'store' else f'{op.combiner}()({total}, {value})'};")

    def vector(self, values: Sequence[int], sinks: Sequence[int], loaded: Sequence[int] = ()) -> None:
        """All loads come before all stores, so a kernel may write over what it reads."""
        stores = [position for position in sinks if self.ops[position].code == "store"]
        for position in values:
            if self.ops[position].code == "load" and position not in loaded:
                self.load(position)
        for position in stores:
            self.line(f"{self.pack(self.ops[position])} m{position};")
        with self.lanes():
            for position in values:
                self.evaluate(position, True)
            for position in sinks:
                self.consume(position)
        for position in stores:
            self.store(position)

    def positions_of(self, *codes: str) -> list[int]:
        return [position for position, op in enumerate(self.ops) if op.code in codes]

    def all_values(self) -> list[int]:
        return [position for position, op in enumerate(self.ops) if op.code not in EFFECTS]

    def map(self) -> None:
        self.line("if (!active || position >= length) return;")
        self.place_vector(None)
        self.vector(self.all_values(), self.positions_of(*EFFECTS))

    def columns(self) -> None:
        totals = self.positions_of("accumulate")
        loaded = [position for position in self.positions_of("load") if self.variant.fixed[self.ops[position].operand]]
        self.place_vector(None)
        for position in loaded:
            self.load(position)
        for position in totals:
            op = self.ops[position]
            self.line(f"{self.pack(op)} m{position};")
            with self.lanes():
                self.line(f"m{position}.at[lane] = {arithmetic.identity(op.combiner, op.dtype)};")
        self.line("#pragma unroll 4")
        with self.block("for (Index line = active ? threadIdx.y : lines; line < lines; line += blockDim.y)"):
            self.place_vector("line")
            self.vector(self.all_values(), self.positions_of(*EFFECTS), loaded)
        for position in totals:
            with self.lanes():
                total = f"m{position}.at[lane]"
                self.line(f"{total} = across_y({total}, {self.ops[position].combiner}(), shared);")
        self.line("if (!active || threadIdx.y) return;")
        for position in totals:
            self.store(position)

    def fold(self) -> None:
        self.line("if (position >= length) active = false, position = 0;")
        self.place_vector(None)
        for position in self.positions_of("fold"):
            op, total = self.ops[position], f"total{position}"
            step, bound = self.number("step", op.operand), self.number("bound", op.operand)
            piece = self.element(op, f"at{self.variant.walks[op.operand]} + piece * {step}")
            self.line(f"{op.dtype} {total} = {arithmetic.identity(op.combiner, op.dtype)};")
            self.line("#pragma unroll 4")
            with self.block(f"for (Index piece = threadIdx.y; piece < {bound}; piece += blockDim.y)"):
                self.line(f"{total} = {op.combiner}()({total}, {piece});")
            self.line(f"{total} = across_y({total}, {op.combiner}(), shared);")
        self.line("if (!active || threadIdx.y) return;")
        self.vector(self.all_values(), self.positions_of(*EFFECTS))

    def rows(self) -> None:
        """For each stage, the values of the whole row and then a pass over its elements."""
        for stage in range(max(op.stage for op in self.ops) + 1):
            here = [(position, op) for position, op in enumerate(self.ops) if op.stage == stage]
            for position, op in here:
                if op.code == "reduce":
                    self.line(f"{op.dtype} v{position} = {arithmetic.identity(op.combiner, op.dtype)};")
                elif op.level < Level.ELEMENT and op.code == "store":
                    destination = self.element(op, self.offset(op, False))
                    self.line(f"if (active && !threadIdx.x) {destination} = v{op.args[0]};")
                elif op.level < Level.ELEMENT:
                    self.evaluate(position, False)
            reductions = [position for position, op in here if op.code == "reduce"]
            effects = [position for position, op in here if op.level is Level.ELEMENT and op.code in EFFECTS]
            if reductions or effects:
                self.pass_over_row([*reductions, *effects])
            for position in reductions:
                self.line(f"v{position} = across_x(v{position}, {self.ops[position].combiner}(), shared);")

    def pass_over_row(self, sinks: Sequence[int]) -> None:
        width, vectors = self.variant.width, self.number("vectors")
        count = f"lines * {vectors}" if self.variant.middle_rank else f"length / {width}"
        self.line("#pragma unroll 2")
        with self.block(f"for (Index turn = threadIdx.x, end = active ? {count} : 0; turn < end; turn += blockDim.x)"):
            if self.variant.middle_rank:
                self.line(f"Index line = turn, position = peel(line, &{vectors}) * {width};")
                if self.variant.tiled:
                    self.line("if (position >= length) continue;")
            else:
                self.line(f"Index position = turn * {width};")
            self.place_vector("line")
            self.vector(self.needed_by(sinks), sinks)

    def needed_by(self, sinks: Sequence[int]) -> list[int]:
        """The ops that a pass evaluates for each element."""
        needed = {arg for sink in sinks for arg in self.ops[sink].args}
        for position in reversed(range(len(self.ops))):
            if position in needed and self.ops[position].level is Level.ELEMENT:
                needed.update(self.ops[position].args)
        return sorted(position for position in needed if self.ops[position].level is Level.ELEMENT)
