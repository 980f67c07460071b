"""The processor's instructions for products of small integers, and the tiles of sums that suit them."""

import functools
from typing import NamedTuple

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.emitter import Emitter, Value, literal
from glueball.backends.cpu.routines.tables import rounded_up

NARROWEST_PANEL = 16  # columns

# By the lanes of a vector of sums, and the factors' element.
_PAIR_SUMS = {
    (8, "i8"): "llvm.x86.avx2.pmadd.ub.sw",
    (8, "i16"): "llvm.x86.avx2.pmadd.wd",
    (16, "i8"): "llvm.x86.avx512.pmaddubs.w.512",
    (16, "i16"): "llvm.x86.avx512.pmaddw.d.512",
}
_DOT_PRODUCTS = {"i8": "llvm.x86.avx512.vpdpbusd", "i16": "llvm.x86.avx512.vpdpwssd"}  # AVX-VNNI goes by these too


class Instructions(NamedTuple):
    lanes: int  # sums in a vector
    is_x86: bool
    has_vnni: bool
    heights: tuple[int, ...]  # of the tiles; with its operands, the highest fills the registers
    widest_panel: int

    @property
    def saturates(self) -> bool:
        """Without VNNI, two products of bytes are first added in 16 bits."""
        return not self.has_vnni

    def panel_for(self, columns: int) -> int:
        """The widest of those that compute few columns in vain."""
        panels = range(self.widest_panel, 0, -NARROWEST_PANEL)
        return min(panels, key=lambda panel: rounded_up(columns, panel) * (1 + 0.5 * self.lanes / panel))

    def height_for(self, rows: int) -> int:
        """The greatest of those that compute few rows in vain."""
        return min(self.heights, key=lambda height: rounded_up(rows, height) * (1 + 0.2 / height))

    def accumulate(self, e: Emitter, sums: Value, left: Value, right: Value, element: str) -> Value:
        """Each lane of the factors holds four bytes, which are unsigned on the left, or two int16."""
        if self.has_vnni:
            return e.call(f"{_DOT_PRODUCTS[element]}.{32 * self.lanes}", [sums, left, right], "i32", self.lanes)
        width = 32 * self.lanes // int(element[1:])
        left, right = (e.value(f"bitcast {x} to <{width} x {element}>", element, width) for x in (left, right))
        if element == "i8":
            left, right = self._pair_sums(e, left, right, "i16"), literal(1, "i16", 2 * self.lanes)
        return e.binary("add", sums, self._pair_sums(e, left, right, "i32"))

    def _pair_sums(self, e: Emitter, a: Value, b: Value, element: str) -> Value:
        if self.is_x86:
            return e.call(_PAIR_SUMS[self.lanes, a.element], [a, b], element, a.width // 2)
        wide = e.convert("zext" if a.element == "i8" else "sext", a, element), e.convert("sext", b, element)
        products = e.binary("mul", *wide)
        return e.binary("add", *(e.shuffle(products, range(first, a.width, 2)) for first in (0, 1)))


def host_instructions() -> Instructions:
    return instructions_of(jit.host_processor()[1])


@functools.cache
def instructions_of(processor: str) -> Instructions:
    features = processor.split(",")
    if "+avx512bw" in features:
        return Instructions(16, True, "+avx512vnni" in features, (6, 5), 64)
    if "+avxvnni" in features:
        return Instructions(8, True, True, (6, 5), 16)
    return Instructions(8, "+avx2" in features, False, (5, 4), 16)
