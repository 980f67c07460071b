"""Writes LLVM functions in the shape of Python: integers with operators, and loops as `for` statements."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.emitter import Emitter, Value, index, literal

FLOAT, WORD = 4, 8  # bytes
Record = TypeVar("Record", bound=tuple[Any, ...])


class Registers(NamedTuple):
    """The processor's vector registers."""

    lanes: int
    number: int


def host_registers() -> Registers:
    return _registers_of(jit.host_processor()[1])


@functools.cache
def _registers_of(processor: str) -> Registers:
    features = processor.split(",")
    if "+avx512f" in features:
        return Registers(16, 32)
    if "+avx" in features:
        return Registers(8, 16)
    return Registers(4, 16 if "+sse2" in features else 32)


def _operator(opcode: str) -> Callable[["Word", "Word | int"], "Word"]:
    return lambda a, b: Word(a.function, a.function.binary(opcode, a.value, _value(b)))


def _comparison(predicate: str) -> Callable[["Word", "Word | int"], Value]:
    return lambda a, b: a.function.compare(predicate, a.value, _value(b))


class Word:
    """An int64 of the function being written: a count, or an address. Only counts that are not negative divide."""

    def __init__(self, function: "Function", value: Value) -> None:
        self.function, self.value = function, value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __floordiv__, __mod__, __and__ = _operator("sub"), _operator("udiv"), _operator("urem"), _operator("and")
    __lt__, __le__, __gt__, __ge__ = _comparison("slt"), _comparison("sle"), _comparison("sgt"), _comparison("sge")
    equals, differs = _comparison("eq"), _comparison("ne")
    is_index_of = _comparison("ult")

    def at_most(self, other: "Word | int") -> "Word":
        return Word(self.function, self.function.intrinsic("smin", self.value, _value(other)))

    def at_least(self, other: "Word | int") -> "Word":
        return Word(self.function, self.function.intrinsic("smax", self.value, _value(other)))

    def __getitem__(self, position: "Word | int") -> "Word":
        """An entry of the table at this address."""
        return Word(self.function, self.function.word(self.function.pointer(self.value), _value(position)))

    def __setitem__(self, position: "Word | int", entry: "Word | int") -> None:
        function = self.function
        function.store(_value(entry), function.offset(function.pointer(self.value), "i64", _value(position)))


def _value(word: Word | int) -> Value:
    return word.value if isinstance(word, Word) else index(word)


class Function(Emitter):
    """A function of words, without a result. The one named `kernel` is what a launch calls."""

    def __init__(self, name: str, count: int) -> None:
        super().__init__()
        self.name = name
        self.parameters = [Word(self, Value(f"%p{position}", "i64")) for position in range(count)]

    def record(self, kind: type[Record], address: Word) -> Record:
        """The fields of a named tuple whose numbers lie at `address`."""
        return kind._make(address[position] for position in range(len(kind._fields)))  # type: ignore[attr-defined]

    def local(self, words: int) -> Word:
        """The address of a small table on the stack."""
        name = self.fresh("%local")
        self.lines.insert(1, f"  {name} = alloca [{words} x i64], align 64")
        return Word(self, self.convert("ptrtoint", Value(name, "ptr"), "i64"))

    def table(self, entries: Sequence[Word | int]) -> Word:
        table = self.local(len(entries))
        for position, entry in enumerate(entries):
            table[position] = entry
        return table

    def either(self, condition: Value, a: Word | int, b: Word | int) -> Word:
        return Word(self, self.select(condition, _value(a), _value(b)))

    def steps(self, start: Word | int, stop: Word | int, step: Word | int = 1) -> Iterator[Word]:
        """Like `range`, for a loop in the generated code. The body is written once."""
        for [counter] in self.counters(start, stop, step):
            yield counter

    def counters(
        self, start: Word | int, stop: Word | int, step: Word | int, *others: tuple[Word, Word | int]
    ) -> Iterator[list[Word]]:
        """Like `steps`, with further counters that each have a start and a step."""
        starts, strides = zip((start, step), *others)
        with self._loop(list(map(_value, starts)), stop) as values:
            words = [Word(self, value) for value in values]
            yield words
            values[:] = [(word + stride).value for word, stride in zip(words, strides)]

    def folded(
        self,
        start: Word | int,
        stop: Word | int,
        step: Word | int,
        carried: Sequence[Value],
        body: Callable[[Word, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """`for i in range(start, stop, step): carried = body(i, carried)`. Gives the final values."""
        with self._loop([_value(start), *carried], stop) as values:
            counter, *current = values
            values[1:] = body(Word(self, counter), list(current))
            values[0] = (Word(self, counter) + step).value
        return current

    def until(self, start: Word | int, stop: Word | int, body: Callable[[Word], Word]) -> None:
        """A loop whose body gives the length of its step."""
        with self._loop([_value(start)], stop) as values:
            counter = Word(self, values[0])
            values[0] = (counter + body(counter)).value

    def _loop(self, initial: Sequence[Value], stop: Word | int) -> AbstractContextManager[list[Value]]:
        """Runs while the first value is below `stop`."""
        return self.repeating(initial, lambda values: Word(self, values[0]) < stop)

    def changed_if(self, condition: Value, values: Sequence[Value], change: Callable[[], list[Value]]) -> list[Value]:
        before = self.block
        with self.only_if(condition):
            changed, last = change(), self.block
        pairs = zip(values, changed, strict=True)
        return [self.value(f"phi {a.type} [{a.name}, %{before}], [{b.name}, %{last}]", *a[1:]) for a, b in pairs]

    def run(self, name: str, *arguments: Word | int) -> None:
        self.effect(f"call void @{name}({', '.join(str(_value(x)) for x in arguments)})")

    def _at(self, address: Word, offset: Word | int) -> Value:
        return self.offset(self.pointer(address.value), "i8", _value(offset))

    def read(self, address: Word, lanes: int, offset: Word | int = 0) -> Value:
        return self.load(self._at(address, offset), "float", lanes)

    def read_repeated(self, address: Word, lanes: int, offset: Word | int = 0) -> Value:
        return self.splat(self.load(self._at(address, offset), "float"), lanes)

    def write(self, vector: Value, address: Word, offset: Word | int = 0) -> None:
        self.store(vector, self._at(address, offset))

    def fetch(self, address: Word, offset: Word | int = 0, level: int = 1) -> None:
        self.prefetch(self._at(address, offset), level=level)

    def copy(self, destination: Word, source: Word, size: Word) -> None:
        self.declarations["declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"] = None
        to, of = self._at(destination, 0), self._at(source, 0)
        self.effect(f"call void @llvm.memcpy.p0.p0.i64({to}, {of}, {size.value}, i1 false)")

    def multiply_add(self, a: Value, b: Value | float, c: Value) -> Value:
        return self.intrinsic("fmuladd", a, b, c)

    def with_addends(self, sums: Sequence[Value], flag: Word, places: Sequence[tuple[Word, Word | int]]) -> list[Value]:
        """Unless `flag` is 0, each sum gets the vector at its address and offset."""

        def added() -> list[Value]:
            return [self.binary("fadd", x, self.read(at, x.width, offset)) for x, (at, offset) in zip(sums, places)]

        return self.changed_if(flag.differs(0), sums, added)

    def within_limits(self, values: Sequence[Value], limits: Word, base: Word | int = 0) -> list[Value]:
        """Unless `limits` is 0, it is the offset from `base` of two floats. NaN stays."""

        def limited() -> list[Value]:
            low, high = (self.read_repeated(limits + base, values[0].width, at) for at in (0, FLOAT))
            raised = [self.select(self.compare("olt", x, low), low, x) for x in values]
            return [self.select(self.compare("ogt", x, high), high, x) for x in raised]

        return self.changed_if(limits.differs(0), values, limited)

    @staticmethod
    def zeros(lanes: int) -> Value:
        return literal(0, "float", lanes)


def module(functions: Sequence[Function]) -> str:
    lines = list({declaration: None for function in functions for declaration in function.declarations})
    for function in functions:
        parameters = ", ".join(str(word.value) for word in function.parameters)
        linkage = "" if function.name == "kernel" else "internal "
        lines += [f"define {linkage}void @{function.name}({parameters}) nounwind {{", *function.lines]
        lines += ["  ret void", "}"]
    return "\n".join(lines)


@functools.lru_cache(64)
def compiled(write: Callable[..., Sequence[Function]], *options: Any) -> jit.Code:
    """The machine code of `write(*options)`. The text is its own key in the disk cache, so that is never stale."""
    text = module(write(*options))
    return jit.load(text, lambda: text, ["kernel"])
