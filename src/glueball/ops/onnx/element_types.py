"""ONNX's element types. Those that the engine lacks are held in a wider one, which has all their values."""

import math
from typing import NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import as_dtype, extremes, float32, float64, int8, int64, uint8
from glueball.core.errors import require
from glueball.core.primitives.custom import with_gradient
from glueball.core.tensor import Tensor

# The position of a name here is ONNX's number for that type.
_TYPES = ("", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "", "bool", "float16", "float64",
          "uint32", "uint64")  # fmt: skip


class _Float(NamedTuple):
    digits: int  # binary ones, after the point
    least_exponent: int
    largest: float
    beyond: float  # what a greater number becomes
    may_saturate: bool = True


_FLOATS = {
    16: _Float(7, -126, 255 * 2.0**120, math.inf, may_saturate=False),  # bfloat16
    17: _Float(3, -6, 448, math.nan),  # the four of 8 bits: E4M3FN, E4M3FNUZ, E5M2 and E5M2FNUZ
    18: _Float(3, -7, 240, math.nan),
    19: _Float(2, -14, 57344, math.inf),
    20: _Float(2, -15, 57344, math.nan),
    23: _Float(1, 0, 6, 6),  # E2M1
}
_INTEGERS = {21: (0, 15), 22: (-8, 7), 25: (0, 3), 26: (-2, 1)}  # of 4 and of 2 bits
NARROW = {*_FLOATS, *_INTEGERS}


def dtype_of(code: int) -> np.dtype:
    if code in NARROW:
        return float32 if code in _FLOATS else int8 if _INTEGERS[code][0] else uint8
    require(0 <= code < len(_TYPES) and _TYPES[code], f"ONNX's element type {code} is not supported")
    return as_dtype(_TYPES[code])


def integer_limits(code: int) -> tuple[int, int]:
    return _INTEGERS.get(code) or extremes(dtype_of(code))


def converted(x: Tensor, code: int, saturate: bool = True) -> Tensor:
    """`x` as that type would hold it. A gradient passes as through any cast between floats."""
    if code in _INTEGERS:
        low, high = _INTEGERS[code]
        return p.cast((p.cast(x, int64) - low) % (high - low + 1) + low, dtype_of(code))
    if code not in _FLOATS:
        return p.cast(x, dtype_of(code))
    form, wide = _FLOATS[code], p.cast(x, float64)
    size = p.absolute(wide)
    exponent = p.floor(p.log(p.clip(size, 2.0**form.least_exponent, form.largest)) / math.log(2))
    step = 2.0 ** (p.maximum(exponent, form.least_exponent) - form.digits)
    # At a power of two the exponent may come out one too low, which is harmless: the number fits both grids.
    size = p.rint(size / step) * step
    size = p.where(size > form.largest, form.largest if saturate and form.may_saturate else form.beyond, size)
    rounded = p.cast(p.where(wide < 0, -size, size), float32)
    return with_gradient(rounded, [p.cast(x, float32)], lambda g, out, x: (g,))
