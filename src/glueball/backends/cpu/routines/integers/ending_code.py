"""From sums in registers to a layer's results in memory, as machine code."""

from typing import Any, NamedTuple

from glueball.backends.cpu.llvm.emitter import Value, literal
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.routines.writer import FLOAT, WORD, Function, Word

ROUNDER = 1.5 * 2**23  # added to a small float32, it leaves the nearest integer in the last bits


class Form(NamedTuple):
    """What happens to the sums, in this order. There is code for each form."""

    shifts: bool = False  # by an int32 for each filter
    scales: bool = False  # to floats, by a scale and a bias for each filter
    residual: bool = False
    relu: bool = False
    keeps_wide: bool = True  # the int32 or the floats are stored
    limits: tuple[int, int] | None = None  # of the bytes, if those are stored


class Operands(NamedTuple):
    """Addresses. A call's table has a slot and an offset for each."""

    shifts: Any
    scales: Any
    biases: Any
    residual: Any
    wide: Any
    bytes: Any


MULTIPLIER = 2 * len(Operands._fields)  # the word after those in the table: the float by which bytes are made


def resolve(f: Function, frame: Word, entries: Word) -> Word:
    """A table of the operands' addresses, and then the multiplier."""
    return f.table([*(frame[entries[at]] + entries[at + 1] for at in range(0, MULTIPLIER, 2)), entries[MULTIPLIER]])


class Finisher:
    """Writes the results of the filters from `first` on.

    A `place` is an offset in elements of the results, and `in_residual` one in bytes of the residual.
    """

    def __init__(self, f: Function, form: Form, resolved: Word, first: Word) -> None:
        self._f, self._form, self._resolved = f, form, resolved
        *wide, narrow = f.record(Operands, resolved)
        self._at = Operands._make([*(address + first * FLOAT for address in wide), narrow + first])

    def fetch(self, place: Word, in_residual: Word, filters: int) -> None:
        for line in range(0, filters * FLOAT, CACHE_LINE):
            if self._form.residual:
                self._f.fetch(self._at.residual + in_residual, line)
            if self._form.keeps_wide:
                self._f.fetch(self._at.wide + place * FLOAT, line)
        if self._form.limits:
            self._f.fetch(self._at.bytes, place)

    def write(self, x: Value, place: Word, in_residual: Word) -> None:
        f, form, at, lanes = self._f, self._form, self._at, x.width
        if form.shifts:
            x = f.binary("add", x, f.load(f.pointer(at.shifts.value), "i32", lanes))
        if form.scales:
            x = f.multiply_add(f.convert("sitofp", x, "float"), f.read(at.scales, lanes), f.read(at.biases, lanes))
        if form.residual:
            x = f.binary("fadd", x, f.read(at.residual, lanes, in_residual))
        if form.relu:
            x = f.select(f.compare("olt", x, 0), 0, x)
        if form.keeps_wide:
            f.write(x, at.wide, place * FLOAT)
        if form.limits:
            multiplier = f.read_repeated(self._resolved, lanes, len(at) * WORD)
            x = f.multiply_add(x, multiplier, literal(ROUNDER, "float", lanes))
            for predicate, limit in zip(("ogt", "olt"), form.limits):
                x = f.select(f.compare(predicate, x, ROUNDER + limit), x, ROUNDER + limit)
            f.write(f.convert("trunc", f.convert("bitcast", x, "i32"), "i8"), at.bytes, place)
