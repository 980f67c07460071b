"""Writes the text of one LLVM function. Only numbers and our own names ever reach it, never a user's text."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

SCALAR = 0  # the width of a plain scalar; data is always a vector, if only of one lane


class Value(NamedTuple):
    name: str
    element: str  # i1, i8, … i64, float, double or ptr
    width: int = SCALAR

    @property
    def type(self) -> str:
        return type_of(self.element, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Operand = Value | int | float


def type_of(element: str, width: int) -> str:
    return element if width == SCALAR else f"<{width} x {element}>"


def literal(number: float, element: str, width: int = SCALAR) -> Value:
    if element in ("float", "double"):
        exact = struct.unpack("f", struct.pack("f", number))[0] if element == "float" else number
        text = f"0x{struct.unpack('Q', struct.pack('d', exact))[0]:016X}"
    else:
        bits = int(element[1:])
        text = str((int(number) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))
    return Value(text if width == SCALAR else f"splat ({element} {text})", element, width)


def index(number: int) -> Value:
    return Value(str(number), "i64")


class Emitter:
    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.declarations: dict[str, None] = {}
        self.block = "entry"
        self._count = 0

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def value(self, instruction: str, element: str, width: int = SCALAR) -> Value:
        result = Value(self.fresh("%v"), element, width)
        self.lines.append(f"  {result.name} = {instruction}")
        return result

    def effect(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    @staticmethod
    def like(operand: Operand, model: Value) -> Value:
        return operand if isinstance(operand, Value) else literal(operand, model.element, model.width)

    def _pair(self, a: Operand, b: Operand) -> tuple[Value, Value]:
        model = a if isinstance(a, Value) else b
        assert isinstance(model, Value)
        return self.like(a, model), self.like(b, model)

    def binary(self, opcode: str, a: Operand, b: Operand) -> Value:
        a, b = self._pair(a, b)
        return self.value(f"{opcode} {a}, {b.name}", a.element, a.width)

    def compare(self, predicate: str, a: Operand, b: Operand) -> Value:
        a, b = self._pair(a, b)
        return self.value(f"{'i' if a.element[0] == 'i' else 'f'}cmp {predicate} {a}, {b.name}", "i1", a.width)

    def select(self, condition: Value, a: Operand, b: Operand) -> Value:
        a, b = self._pair(a, b)
        return self.value(f"select {condition}, {a}, {b}", a.element, a.width)

    def convert(self, opcode: str, x: Value, element: str) -> Value:
        return self.value(f"{opcode} {x} to {type_of(element, x.width)}", element, x.width)

    def call(self, function: str, arguments: Sequence[Value], element: str, width: int = SCALAR) -> Value:
        result = type_of(element, width)
        self.declarations[f"declare {result} @{function}({', '.join(x.type for x in arguments)})"] = None
        return self.value(f"call {result} @{function}({', '.join(map(str, arguments))})", element, width)

    def intrinsic(self, name: str, x: Value, *others: Operand) -> Value:
        suffix = {"float": "f32", "double": "f64"}.get(x.element, x.element)
        arguments = [x, *(self.like(other, x) for other in others)]
        return self.call(f"llvm.{name}.{f'v{x.width}' if x.width else ''}{suffix}", arguments, x.element, x.width)

    def shuffle(self, x: Value, lanes: Sequence[int], further: Value | None = None) -> Value:
        """The lanes of `further` are numbered after those of `x`."""
        second = further or f"{x.type} poison"
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.value(f"shufflevector {x}, {second}, <{len(lanes)} x i32> <{mask}>", x.element, len(lanes))

    def splat(self, x: Value, width: int) -> Value:
        if x.width == SCALAR:
            x = self.from_lanes([x])
        return x if x.width == width else self.shuffle(x, [0] * width)

    def lanes(self, x: Value) -> list[Value]:
        return [self.value(f"extractelement {x}, i32 {lane}", x.element) for lane in range(x.width)]

    def from_lanes(self, lanes: Sequence[Value]) -> Value:
        vector = Value("poison", lanes[0].element, len(lanes))
        for position, lane in enumerate(lanes):
            vector = self.value(f"insertelement {vector}, {lane}, i32 {position}", vector.element, vector.width)
        return vector

    def pointer(self, address: Value) -> Value:
        return self.convert("inttoptr", address, "ptr")

    def offset(self, pointer: Value, element: str, count: Operand) -> Value:
        return self.value(f"getelementptr {element}, {pointer}, {self.like(count, index(0))}", "ptr")

    def load(self, pointer: Value, element: str, width: int = SCALAR) -> Value:
        return self.value(f"load {type_of(element, width)}, {pointer}, align 1", element, width)

    def store(self, x: Value, pointer: Value) -> None:
        self.effect(f"store {x}, {pointer}, align 1")

    def prefetch(self, pointer: Value, for_writing: bool = False, level: int = 1) -> None:
        """Into the cache of that `level`."""
        self.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        self.effect(f"call void @llvm.prefetch.p0({pointer}, i32 {int(for_writing)}, i32 {4 - level}, i32 1)")

    def word(self, table: Value, position: Operand) -> Value:
        """An entry of a table of int64."""
        return self.load(self.offset(table, "i64", position), "i64")

    def _start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    @contextmanager
    def repeating(self, initial: Sequence[Value], condition: Callable[[list[Value]], Value]) -> Iterator[list[Value]]:
        """A loop that carries values while `condition` holds of them. The body leaves the next ones in its list."""
        head, inside, after, before = self.fresh("head"), self.fresh("body"), self.fresh("after"), self.block
        self.effect(f"br label %{head}")
        self._start(head)
        current = [self.value("", x.element, x.width) for x in initial]
        self.effect(f"br {condition(current)}, label %{inside}, label %{after}")
        self._start(inside)
        yield (following := list(current))
        self.effect(f"br label %{head}")
        for line, (first, then) in enumerate(zip(initial, following, strict=True), self.lines.index(f"{head}:") + 1):
            self.lines[line] += f"phi {first.type} [{first.name}, %{before}], [{then.name}, %{self.block}]"
        self._start(after)

    def loop_while(
        self,
        carried: Sequence[Value],
        condition: Callable[[list[Value]], Value],
        body: Callable[[list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """`while condition(carried): carried = body(carried)`. Gives the final values."""
        with self.repeating(carried, condition) as values:
            current = list(values)
            values[:] = body(current)
        return current

    def loop(
        self,
        start: Value,
        stop: Value,
        step: int,
        carried: Sequence[Value],
        body: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """`for i in range(start, stop, step): carried = body(i, carried)`."""
        return self.loop_while(
            [start, *carried],
            lambda values: self.compare("slt", values[0], stop),
            lambda values: self._advance(values[0], step, body(values[0], values[1:])),
        )[1:]

    def _advance(self, counter: Value, step: int, carried: Sequence[Value]) -> list[Value]:
        return [self.binary("add nsw", counter, step), *carried]

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        inside, after = self.fresh("then"), self.fresh("after")
        self.effect(f"br {condition}, label %{inside}, label %{after}")
        self._start(inside)
        yield
        self.effect(f"br label %{after}")
        self._start(after)

    def choose(self, condition: Value, usual: Callable[[], Value], rare: Callable[[], Value]) -> Value:
        """`usual()` if the condition holds, else `rare()`. Only one of them is computed."""
        blocks, after, arms = (self.fresh("usual"), self.fresh("rare")), self.fresh("after"), []
        self.effect(
            f'br {condition}, label %{blocks[0]}, label %{blocks[1]}, !prof !{{!"branch_weights", i32 999, i32 1}}'
        )
        for block, compute in zip(blocks, (usual, rare)):
            self._start(block)
            result = compute()
            arms.append(f"[{result.name}, %{self.block}]")
            self.effect(f"br label %{after}")
        self._start(after)
        return self.value(f"phi {result.type} {', '.join(arms)}", result.element, result.width)

    def everywhere(self, mask: Value) -> Value:
        return self.compare("eq", self.lanes_as_bits(mask), -1)

    def lanes_as_bits(self, mask: Value) -> Value:
        return self.value(f"bitcast {mask} to i{mask.width}", f"i{mask.width}")

    def module(self, signature: str) -> str:
        return "\n".join([*self.declarations, f"define {signature} nounwind {{", *self.lines, "  ret void", "}", ""])
