"""exp, log, tanh and erf for vectors of float32, within a few units in the last place.

A call to libm would take one lane at a time. The coefficients, highest power first, are minimax fits on the
stated intervals. NaN and the infinities come out as libm gives them.
"""

import math
from collections.abc import Sequence

from glueball.backends.cpu.llvm.emitter import Emitter, Operand, Value

# (expm1(r) - r) / r², |r| ≤ 0.35
_EXP = (0.00138823971, 0.00836717326, 0.041667221, 0.166665387, 0.49999998)
# (log1p(f) - f + f²/2) / f³, √½ ≤ 1 + f ≤ √2
_LOG = (-0.0763449302, 0.127615756, -0.131601831, 0.142017582, -0.166233573, 0.200012269, -0.25000821, 0.333333317)
# log(erfc(x)) / x + 1, 0 ≤ x ≤ 4, weighted by its effect on erf
_LOG_ERFC = (
    9.38776338e-06, -0.000118860116, 0.00063736079, -0.00167567399, 0.000169503488, 0.0191478226, -0.102776304,
    -0.636619568, -0.128379166,
)  # fmt: skip

_LN2_HIGH = 355 / 512  # few enough bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_BIAS = 127
_ROUNDER = 1.5 * 2**23 + _BIAS  # adding it rounds to an integer, which then stands in the low bits as an exponent does
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


def fma(e: Emitter, a: Value, b: Operand, c: Operand) -> Value:
    return e.intrinsic("fmuladd", a, b, c)


def polynomial(e: Emitter, x: Value, coefficients: Sequence[float]) -> Value:
    total = e.like(coefficients[0], x)
    for coefficient in coefficients[1:]:
        total = fma(e, total, x, coefficient)
    return total


def at_most(e: Emitter, x: Value, limit: float) -> Value:
    return e.select(e.compare("ogt", x, limit), limit, x)  # NaN stays


def at_least(e: Emitter, x: Value, limit: float) -> Value:
    return e.select(e.compare("olt", x, limit), limit, x)


def _power_of_two(e: Emitter, biased: Value) -> Value:
    return e.convert("bitcast", e.binary("shl", biased, _MANTISSA_BITS), "float")


def _reduced(e: Emitter, x: Value, rough: bool = False) -> tuple[Value, Value]:
    """expm1(r), and n as a biased exponent in the low 9 bits, where x = n ln 2 + r.

    `rough` lets r be off by 2e-9 n.
    """
    rounded = fma(e, x, 1 / math.log(2), _ROUNDER)
    n = e.binary("fsub", rounded, _ROUNDER)
    r = fma(e, n, -math.log(2), x) if rough else fma(e, n, -_LN2_LOW, fma(e, n, -_LN2_HIGH, x))
    return fma(e, e.binary("fmul", r, r), polynomial(e, r, _EXP), r), e.convert("bitcast", rounded, "i32")


def exp(e: Emitter, x: Value) -> Value:
    """Both ways give the same bits where both apply, so a lane's result does not depend on its neighbours."""

    def moderate() -> Value:
        fraction, exponent = _reduced(e, x)
        scale = _power_of_two(e, exponent)
        return fma(e, fraction, scale, scale)

    def extreme() -> Value:
        fraction, exponent = _reduced(e, at_most(e, at_least(e, x, -104), 89))
        # An exact 0 beforehand spares masked logits the processor's slow path for underflow.
        mantissa = e.select(e.compare("olt", x, -103.98), 0, e.binary("fadd", fraction, 1))
        both = e.binary("add", exponent, _BIAS)  # two factors reach both the denormals and infinity
        half = e.binary("lshr", both, 1)
        scaled = e.binary("fmul", mantissa, _power_of_two(e, half))
        return e.binary("fmul", scaled, _power_of_two(e, e.binary("sub", both, half)))

    return e.choose(e.everywhere(e.compare("olt", e.intrinsic("fabs", x), 70)), moderate, extreme)


def expm1(e: Emitter, x: Value) -> Value:
    fraction, exponent = _reduced(e, at_most(e, at_least(e, x, -20), 89))
    half_scale = _power_of_two(e, e.binary("sub", exponent, 1))  # 2¹²⁸ itself is no float32
    doubled = e.binary("fmul", fma(e, fraction, half_scale, e.binary("fsub", half_scale, 0.5)), 2)
    return e.select(e.compare("olt", e.intrinsic("fabs", x), 2**-25), x, doubled)


def mantissa_and_exponent(e: Emitter, x: Value) -> tuple[Value, Value]:
    """m and n as floats, where a positive x is m 2ⁿ and √½ ≤ m < √2."""
    tiny = e.compare("olt", x, 2.0**-126)
    bits = e.convert("bitcast", e.select(tiny, e.binary("fmul", x, 2.0**_MANTISSA_BITS), x), "i32")
    exponent = e.binary("ashr", e.binary("sub", bits, _SQRT_HALF_BITS), _MANTISSA_BITS)
    mantissa = e.convert("bitcast", e.binary("sub", bits, e.binary("shl", exponent, _MANTISSA_BITS)), "float")
    return mantissa, e.binary(
        "fsub", e.convert("sitofp", exponent, "float"), e.select(tiny, _MANTISSA_BITS, e.like(0, x))
    )


def log(e: Emitter, x: Value) -> Value:
    mantissa, n = mantissa_and_exponent(e, x)
    f = e.binary("fsub", mantissa, 1)
    curve = fma(e, polynomial(e, f, _LOG), f, -0.5)
    small_terms = fma(e, e.binary("fmul", f, f), curve, e.binary("fmul", n, _LN2_LOW))
    result = fma(e, n, _LN2_HIGH, e.binary("fadd", f, small_terms))
    result = e.select(e.compare("olt", x, math.inf), result, x)
    return e.select(e.compare("ole", x, 0), e.select(e.compare("oeq", x, 0), -math.inf, e.like(math.nan, x)), result)


def log1p(e: Emitter, x: Value) -> Value:
    total = e.binary("fadd", x, 1)
    lost = e.binary("fdiv", e.binary("fsub", x, e.binary("fsub", total, 1)), total)  # what the sum rounded away
    result = e.binary("fadd", log(e, total), e.select(e.compare("ord", lost, lost), lost, 0))
    return e.intrinsic("copysign", result, x)  # for -0


def sigmoid(e: Emitter, x: Value) -> Value:
    fraction, exponent = _reduced(e, at_most(e, at_least(e, e.binary("fsub", 0, x), -20), 89))
    return e.binary("fdiv", 1, fma(e, e.binary("fadd", fraction, 1), _power_of_two(e, exponent), 1))


def tanh(e: Emitter, x: Value) -> Value:
    size = at_most(e, e.intrinsic("fabs", x), 10)
    fraction, exponent = _reduced(e, e.binary("fmul", size, -2), rough=True)
    scale = _power_of_two(e, exponent)
    below, above = (fma(e, fraction, scale, e.binary("fadd", scale, one)) for one in (-1, 1))
    return e.intrinsic("copysign", e.binary("fdiv", below, above), x)


def erf(e: Emitter, x: Value) -> Value:
    size = at_most(e, e.intrinsic("fabs", x), 4)
    logarithm = fma(e, polynomial(e, size, _LOG_ERFC), size, e.value(f"fneg {size}", size.element, size.width))
    fraction, exponent = _reduced(e, logarithm, rough=True)
    scale = _power_of_two(e, exponent)
    return e.intrinsic("copysign", fma(e, fraction, scale, e.binary("fsub", scale, 1)), x)


FLOAT32_FUNCTIONS = {function.__name__: function for function in (exp, expm1, log, log1p, sigmoid, tanh, erf)}
