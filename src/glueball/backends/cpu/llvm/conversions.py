"""Casts between dtypes. A float16 is held as its 16 bits, so no runtime helper of LLVM's is ever needed."""

import numpy as np

from glueball.backends.cpu.llvm.emitter import Emitter, Value

_FLOATS = {"float32": "float", "float64": "double"}


def element_of(dtype: str) -> str:
    """The LLVM type of a dtype in a register."""
    return "i1" if dtype == "bool" else _FLOATS.get(dtype) or f"i{8 * np.dtype(dtype).itemsize}"


def stored_element_of(dtype: str) -> str:
    return "i8" if dtype == "bool" else element_of(dtype)


def is_signed(dtype: str) -> bool:
    return dtype.startswith("int")


def cast(e: Emitter, x: Value, source: str, target: str) -> Value:
    if source == target:
        return x
    if source == "float16":
        return cast(e, _from_half(e, x), "float32", target)
    if target == "float16":
        return _to_half(e, _rounded_to_odd(e, x) if source == "float64" else cast(e, x, source, "float32"))
    element = element_of(target)
    if target == "bool":
        return e.compare("une" if source in _FLOATS else "ne", x, 0)
    if source in _FLOATS:
        if target in _FLOATS:
            return e.convert("fpext" if target == "float64" else "fptrunc", x, element)
        # Out of range, LLVM's result is poison; `freeze` makes it whatever the processor gives, as in NumPy.
        through = "i64" if target in ("int64", "uint64", "uint32") else "i32"
        whole = e.convert("fptoui" if target == "uint64" else "fptosi", x, through)
        return _resized(e, e.value(f"freeze {whole}", through, x.width), element, signed=True)
    if target in _FLOATS:
        return e.convert("sitofp" if is_signed(source) else "uitofp", x, element)
    return _resized(e, x, element, is_signed(source))


def _resized(e: Emitter, x: Value, element: str, signed: bool) -> Value:
    if x.element == element:
        return x
    return e.convert("trunc" if int(element[1:]) < int(x.element[1:]) else "sext" if signed else "zext", x, element)


def _from_half(e: Emitter, half: Value) -> Value:
    bits = e.convert("zext", half, "i32")
    shifted = e.binary("shl", e.binary("and", bits, 0x7FFF), 13)
    # The product moves the exponent's bias from 15 to 127, and normalizes the denormals on the way.
    finite = e.convert("bitcast", e.binary("fmul", e.convert("bitcast", shifted, "float"), 2.0**112), "i32")
    size = e.select(e.compare("sge", shifted, 0x7C00 << 13), e.binary("or", shifted, 0x7F800000), finite)
    return e.convert("bitcast", e.binary("or", size, e.binary("shl", e.binary("and", bits, 0x8000), 16)), "float")


def _to_half(e: Emitter, x: Value) -> Value:
    size = e.intrinsic("fabs", x)
    bits = e.convert("bitcast", size, "i32")
    # Beside 0.5, a float32's last place is a float16 denormal's, so the addition does the rounding.
    denormal = e.binary("sub", e.convert("bitcast", e.binary("fadd", size, 0.5), "i32"), 0x3F000000)
    odd = e.binary("and", e.binary("lshr", bits, 13), 1)
    normal = e.binary("lshr", e.binary("add", e.binary("add", bits, 0xFFF - (112 << 23)), odd), 13)
    half = e.select(e.compare("olt", size, 2.0**-14), denormal, normal)
    half = e.select(e.compare("oge", size, 2.0**16), 0x7C00, half)
    half = e.select(e.compare("uno", size, size), 0x7E00, half)
    sign = e.binary("and", e.binary("lshr", e.convert("bitcast", x, "i32"), 16), 0x8000)
    return e.convert("trunc", e.binary("or", half, sign), "i16")


def _rounded_to_odd(e: Emitter, x: Value) -> Value:
    """A float64 as a float32 that remembers being inexact, so that rounding it again equals rounding once."""
    bits = e.convert("bitcast", x, "i64")
    inexact = e.convert("zext", e.compare("ne", e.binary("and", bits, 2**29 - 1), 0), "i64")
    sticky = e.binary("or", e.binary("and", bits, -(2**29)), e.binary("shl", inexact, 29))
    return e.convert("fptrunc", e.convert("bitcast", sticky, "double"), "float")
