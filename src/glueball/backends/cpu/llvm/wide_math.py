"""sin, cos, tan and powers for vectors of float32. They are worked out in float64, where plain series are enough."""

import math

from glueball.backends.cpu.llvm.emitter import Emitter, Value
from glueball.backends.cpu.llvm.vector_math import at_least, at_most, fma, mantissa_and_exponent, polynomial

# Highest power first: (sin(r) / r - 1) / r² and atanh(z) / z in powers of the square, and 2ʳ.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6, 0, -1)]
_ATANH = [1 / (2 * k + 1) for k in range(6, -1, -1)]
_EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(9, -1, -1)]

_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, which then stands in the low bits
_LARGEST_ANGLE = 2**20  # beyond it, libm has the digits of π that are needed
_PI_HIGH = math.floor(math.pi * 2**28) / 2**28  # few enough bits that its product with a count of turns is exact
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)  # the last term is what float64 drops of π


def libm(e: Emitter, name: str, *operands: Value) -> Value:
    element = operands[0].element
    function = f"{name}f" if element == "float" else name
    return e.from_lanes([e.call(function, lane, element) for lane in zip(*map(e.lanes, operands))])


def _widened(e: Emitter, x: Value) -> Value:
    return e.convert("fpext", x, "double")


def _sine(e: Emitter, x: Value, phase: float) -> Value:
    """sin(x + phase π) = ± sin(r), where x + phase π = n π + r."""
    rounded = e.binary("fadd", fma(e, x, 1 / math.pi, phase), _ROUNDER)
    turns = e.binary("fsub", rounded, _ROUNDER)
    turns = e.binary("fsub", turns, phase) if phase else turns
    r = fma(e, turns, -_PI_LOW, fma(e, turns, -_PI_HIGH, x))
    square = e.binary("fmul", r, r)
    value = e.convert("bitcast", e.binary("fmul", fma(e, polynomial(e, square, _SINE), square, 1), r), "i64")
    return e.convert(
        "bitcast", e.binary("xor", value, e.binary("shl", e.convert("bitcast", rounded, "i64"), 63)), "double"
    )


def _of_angle(e: Emitter, name: str, x: Value, wide: Value) -> Value:
    near, moderate = e.convert("fptrunc", wide, "float"), e.compare("olt", e.intrinsic("fabs", x), _LARGEST_ANGLE)
    return e.choose(e.everywhere(moderate), lambda: near, lambda: e.select(moderate, near, libm(e, name, x)))


def sin(e: Emitter, x: Value) -> Value:
    return _of_angle(e, "sin", x, _sine(e, _widened(e, x), 0))


def cos(e: Emitter, x: Value) -> Value:
    return _of_angle(e, "cos", x, _sine(e, _widened(e, x), 0.5))


def tan(e: Emitter, x: Value) -> Value:
    wide = _widened(e, x)
    return _of_angle(e, "tan", x, e.binary("fdiv", _sine(e, wide, 0), _sine(e, wide, 0.5)))


def _log2(e: Emitter, size: Value) -> Value:
    mantissa, exponent = mantissa_and_exponent(e, size)
    exponent = e.select(
        e.compare("olt", size, math.inf), e.select(e.compare("oeq", size, 0), -math.inf, exponent), size
    )
    mantissa = _widened(e, mantissa)
    z = e.binary("fdiv", e.binary("fsub", mantissa, 1), e.binary("fadd", mantissa, 1))
    series = polynomial(e, e.binary("fmul", z, z), _ATANH)
    return fma(e, e.binary("fmul", z, 2 / math.log(2)), series, _widened(e, exponent))


def _exp2(e: Emitter, x: Value) -> Value:
    x = at_most(e, at_least(e, x, -200), 200)
    rounded = e.binary("fadd", x, _ROUNDER + 1023)
    scale = e.convert("bitcast", e.binary("shl", e.convert("bitcast", rounded, "i64"), 52), "double")
    fraction = e.binary("fsub", x, e.binary("fsub", rounded, _ROUNDER + 1023))
    return e.binary("fmul", polynomial(e, fraction, _EXP2), scale)


def power(e: Emitter, base: Value, exponent: Value) -> Value:
    def is_whole(x: Value) -> Value:
        return e.compare("oeq", e.intrinsic("trunc", x), x)

    size, whole = e.intrinsic("fabs", base), is_whole(exponent)
    result = e.convert("fptrunc", _exp2(e, e.binary("fmul", _widened(e, exponent), _log2(e, size))), "float")
    # These are 1 even where the product above is 0 times infinity, or has a NaN in it.
    is_one = e.binary("or", e.compare("oeq", exponent, 0), e.compare("oeq", e.select(whole, size, base), 1))
    result = e.select(is_one, 1, result)
    odd = e.binary("xor", whole, e.binary("and", whole, is_whole(e.binary("fmul", exponent, 0.5))))
    result = e.select(odd, e.intrinsic("copysign", result, base), result)
    negative = e.binary("and", e.compare("olt", base, 0), e.compare("ogt", base, -math.inf))
    return e.select(e.select(whole, 0, negative), math.nan, result)
