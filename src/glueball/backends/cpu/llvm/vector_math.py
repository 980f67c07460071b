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
# (tanh(x) / x - 1) / x² in powers of x², |x| ≤ 0.625
_TANH = (-0.00571704451, 0.0206505868, -0.0537434979, 0.133314913, -0.333332839)
# erf(x) / x - 1 in powers of x², |x| ≤ 1
_ERF = (7.88912283e-05, -0.000802084227, 0.00518953545, -0.0268544446, 0.112836002, -0.376126271, 0.128379166)
# log(erfc(1 + t)), 0 ≤ t ≤ 3
_LOG_ERFC = (0.000185574071, -0.00182616346, 0.00989089223, -0.0415006884, -0.843118336, -2.63896682, -1.84960552)

_LN2_HIGH = 355 / 512  # few enough bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which then stands in the low bits
_ROUNDER_BITS = 0x4B400000
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


def _fma(e: Emitter, a: Value, b: Operand, c: Operand) -> Value:
    return e.intrinsic("fmuladd", a, b, c)


def _polynomial(e: Emitter, x: Value, coefficients: Sequence[float]) -> Value:
    total = e.like(coefficients[0], x)
    for coefficient in coefficients[1:]:
        total = _fma(e, total, x, coefficient)
    return total


def _at_most(e: Emitter, x: Value, limit: float) -> Value:
    return e.select(e.compare("ogt", x, limit), limit, x)  # NaN stays


def _at_least(e: Emitter, x: Value, limit: float) -> Value:
    return e.select(e.compare("olt", x, limit), limit, x)


def _power_of_two(e: Emitter, exponent: Value) -> Value:
    return e.convert("bitcast", e.binary("shl", e.binary("add", exponent, 127), _MANTISSA_BITS), "float")


def _reduced(e: Emitter, x: Value) -> tuple[Value, Value]:
    """n and expm1(r), where x = n ln 2 + r."""
    rounded = _fma(e, x, 1 / math.log(2), _ROUNDER)
    n = e.binary("fsub", rounded, _ROUNDER)
    r = _fma(e, n, -_LN2_LOW, _fma(e, n, -_LN2_HIGH, x))
    exponent = e.binary("sub", e.convert("bitcast", rounded, "i32"), _ROUNDER_BITS)
    return exponent, _fma(e, e.binary("fmul", r, r), _polynomial(e, r, _EXP), r)


def _moderate_exp(e: Emitter, x: Value) -> Value:
    """For |x| < 87, where neither overflow nor denormals arise."""
    exponent, fraction = _reduced(e, x)
    scale = _power_of_two(e, exponent)
    return _fma(e, fraction, scale, scale)


def exp(e: Emitter, x: Value) -> Value:
    vanishes = e.compare("olt", x, -103.98)
    exponent, fraction = _reduced(e, _at_most(e, _at_least(e, x, -104), 89))
    # An exact 0 beforehand spares masked logits the processor's slow path for underflow.
    mantissa = e.select(vanishes, 0, e.binary("fadd", fraction, 1))
    half = e.binary("ashr", exponent, 1)  # two factors reach both the denormals and infinity
    scaled = e.binary("fmul", mantissa, _power_of_two(e, half))
    return e.binary("fmul", scaled, _power_of_two(e, e.binary("sub", exponent, half)))


def expm1(e: Emitter, x: Value) -> Value:
    exponent, fraction = _reduced(e, _at_most(e, _at_least(e, x, -20), 89))
    half_scale = _power_of_two(e, e.binary("sub", exponent, 1))  # 2¹²⁸ itself is no float32
    doubled = e.binary("fmul", _fma(e, fraction, half_scale, e.binary("fsub", half_scale, 0.5)), 2)
    return e.select(e.compare("olt", e.intrinsic("fabs", x), 2**-25), x, doubled)


def log(e: Emitter, x: Value) -> Value:
    tiny = e.compare("olt", x, 2.0**-126)
    bits = e.convert("bitcast", e.select(tiny, e.binary("fmul", x, 2.0**_MANTISSA_BITS), x), "i32")
    exponent = e.binary("ashr", e.binary("sub", bits, _SQRT_HALF_BITS), _MANTISSA_BITS)
    mantissa = e.convert("bitcast", e.binary("sub", bits, e.binary("shl", exponent, _MANTISSA_BITS)), "float")
    n = e.binary("fsub", e.convert("sitofp", exponent, "float"), e.select(tiny, _MANTISSA_BITS, e.like(0, x)))
    f = e.binary("fsub", mantissa, 1)
    curve = _fma(e, _polynomial(e, f, _LOG), f, -0.5)
    small_terms = _fma(e, e.binary("fmul", f, f), curve, e.binary("fmul", n, _LN2_LOW))
    result = _fma(e, n, _LN2_HIGH, e.binary("fadd", f, small_terms))
    result = e.select(e.compare("olt", x, math.inf), result, x)
    return e.select(e.compare("ole", x, 0), e.select(e.compare("oeq", x, 0), -math.inf, e.like(math.nan, x)), result)


def log1p(e: Emitter, x: Value) -> Value:
    total = e.binary("fadd", x, 1)
    lost = e.binary("fdiv", e.binary("fsub", x, e.binary("fsub", total, 1)), total)  # what the sum rounded away
    return e.binary("fadd", log(e, total), e.select(e.compare("ord", lost, lost), lost, 0))


def sigmoid(e: Emitter, x: Value) -> Value:
    return e.binary("fdiv", 1, e.binary("fadd", exp(e, e.value(f"fneg {x}", x.element, x.width)), 1))


def tanh(e: Emitter, x: Value) -> Value:
    size, square = e.intrinsic("fabs", x), e.binary("fmul", x, x)
    near = _fma(e, e.binary("fmul", _polynomial(e, square, _TANH), square), size, size)
    grown = _moderate_exp(e, _at_most(e, e.binary("fadd", size, size), 20))
    far = e.binary("fsub", 1, e.binary("fdiv", 2, e.binary("fadd", grown, 1)))
    return e.intrinsic("copysign", e.select(e.compare("olt", size, 0.625), near, far), x)


def erf(e: Emitter, x: Value) -> Value:
    size = e.intrinsic("fabs", x)
    near = _fma(e, _polynomial(e, e.binary("fmul", x, x), _ERF), size, size)
    complement = _moderate_exp(e, _polynomial(e, e.binary("fsub", _at_most(e, size, 4), 1), _LOG_ERFC))
    return e.intrinsic("copysign", e.select(e.compare("olt", size, 1), near, e.binary("fsub", 1, complement)), x)


FLOAT32_FUNCTIONS = {function.__name__: function for function in (exp, expm1, log, log1p, sigmoid, tanh, erf)}
