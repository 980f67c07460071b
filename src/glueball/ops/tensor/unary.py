"""Functions of one element. The formulas with public names also serve `mx.np`."""

import functools
import math
from collections.abc import Callable
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import float64, is_float
from glueball.core.errors import require
from glueball.core.primitives import special
from glueball.core.primitives.elementwise import narrow
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Scalar
from glueball.ops.record import Precision, operator

# Above this, x * x + 1 is x * x in every dtype.
_HUGE = 1e9


def in_floats(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`formula`, worked wholly in float32 or float64 and then converted to the dtype of its first operand."""

    @functools.wraps(formula)
    def convert(x: Tensor, *others: Any) -> Tensor:
        def lift(operand: Any) -> Any:
            if not isinstance(operand, Tensor) or operand.weak:
                return operand
            require(operand.dtype == x.dtype, f"operands must have one dtype, but {x.dtype} meets {operand.dtype}")
            return p.widen(operand) if is_float(x.dtype) else p.cast(operand, float64)

        return p.cast(narrow(formula(lift(x), *map(lift, others)), x.dtype), x.dtype)

    return convert


def _cosh_value(x: Tensor) -> Tensor:
    root = p.exp(p.absolute(x) * 0.5)  # exp(|x|) itself overflows before the result does
    return (0.5 * root) * root + 0.5 / (root * root)


@in_floats
def cosh(x: Tensor) -> Tensor:
    return p.with_gradient(_cosh_value(x), [x], lambda g, out, x: (g * sinh(x),))


@in_floats
def sinh(x: Tensor) -> Tensor:
    return p.with_gradient(p.tanh(x) * _cosh_value(x), [x], lambda g, out, x: (g * cosh(x),))


def arctan(x: Tensor) -> Tensor:
    return p.arctan2(x, 1)


@in_floats
def arcsinh(x: Tensor) -> Tensor:
    def root(x: Tensor) -> Tensor:
        is_huge = p.absolute(x) > _HUGE
        tame = p.where(is_huge, 0, x)  # an overflow would spoil the next derivative even where it is not chosen
        return p.where(is_huge, p.absolute(x), p.sqrt(1 + tame * tame))

    size = p.absolute(x)
    moderate = p.log1p(size + size * size / (1 + p.sqrt(1 + size * size)))
    value = p.where(size > _HUGE, p.log(size) + math.log(2), moderate)
    return p.with_gradient(p.where(x < 0, -value, value), [x], lambda g, out, x: (g / root(x),))


@in_floats
def arccosh(x: Tensor) -> Tensor:
    def root(x: Tensor) -> Tensor:
        return p.sqrt(x - 1) * p.sqrt(x + 1)

    value = p.where(x > _HUGE, p.log(x) + math.log(2), p.log1p(x - 1 + root(x)))
    return p.with_gradient(value, [x], lambda g, out, x: (g / root(x),))


@in_floats
def arctanh(x: Tensor) -> Tensor:
    return 0.5 * (p.log1p(x) - p.log1p(-x))


@in_floats
def degrees(x: Tensor) -> Tensor:
    return x * (180 / math.pi)


@in_floats
def radians(x: Tensor) -> Tensor:
    return x * (math.pi / 180)


@in_floats
def softsign(x: Tensor) -> Tensor:
    return x / (1 + p.absolute(x))


def _nearest(x: Tensor, halves_up: bool) -> Tensor:
    """The nearest integer. Negative halves go down. Adding 0.5 first would misround the float just below it."""
    if not is_float(x.dtype):
        return x
    whole = p.trunc(x)
    fraction = x - whole
    goes_up = fraction >= 0.5 if halves_up else fraction > 0.5
    return p.where(goes_up, whole + 1, p.where(fraction <= -0.5, whole - 1, whole))


def round_half_away(x: Tensor) -> Tensor:
    return _nearest(x, halves_up=True)


def _unary(names: str, formula: Callable[[Tensor], Tensor], doc: str, precision: Precision = "widest") -> None:
    def body(data: Tensor) -> Tensor:
        return formula(data)

    body.__doc__ = doc
    operator(*names.split(), same_shape=True, precision=precision)(body)


_unary("negative", lambda x: -x, "Each element with the opposite sign.")
_unary("abs", p.absolute, "The magnitude of each element.")
_unary("sign", p.sign, "-1, 0 or 1 for each element.")
_unary("logical_not", lambda x: p.cast(p.equal(x, 0), x.dtype), "1 for each element that is 0, else 0.")
_unary("relu _npx_relu", p.relu, "max(x, 0) for each element.")
_unary("sigmoid _npx_sigmoid", p.sigmoid, "1 / (1 + exp(-x)) for each element.")
_unary("softsign", softsign, "x / (1 + |x|) for each element.")

_unary("floor", p.floor, "Each element rounded down.")
_unary("ceil", p.ceil, "Each element rounded up.")
_unary("trunc", p.trunc, "Each element without its fraction.")
_unary("fix", p.trunc, "Each element rounded towards 0.")
_unary("round", round_half_away, "The integer nearest to each element. Halves go away from 0.")
_unary("rint", lambda x: _nearest(x, halves_up=False), "The integer nearest to each element. Halves go down.")

_unary("square", lambda x: x * x, "Each element times itself.", "full")
_unary("reciprocal", in_floats(lambda x: 1 / x), "1 divided by each element.", "full")
_unary("sqrt", p.sqrt, "The square root of each element.")
_unary("rsqrt", in_floats(lambda x: 1 / p.sqrt(x)), "1 divided by the square root of each element.", "full")
_unary("cbrt", special.cbrt, "The real cube root of each element.")
_unary("rcbrt", in_floats(lambda x: 1 / special.cbrt(x)), "1 divided by the real cube root of each element.", "full")

_unary("exp", p.exp, "e to the power of each element.", "full")
_unary("expm1", p.expm1, "exp(x) - 1 for each element, accurate near 0.", "full")
_unary("log", p.log, "The natural logarithm of each element.", "full")
_unary("log2", special.log2, "The logarithm of each element to base 2.", "full")
_unary("log10", special.log10, "The logarithm of each element to base 10.", "full")
_unary("log1p", p.log1p, "log(1 + x) for each element, accurate near 0.", "full")

_unary("sin", p.sin, "The sine of each element, an angle in radians.")
_unary("cos", p.cos, "The cosine of each element, an angle in radians.")
_unary("tan", p.tan, "The tangent of each element, an angle in radians.", "full")
_unary("arcsin", p.arcsin, "The angle in [-pi/2, pi/2] whose sine each element is.", "full")
_unary("arccos", p.arccos, "The angle in [0, pi] whose cosine each element is.", "full")
_unary("arctan", arctan, "The angle in [-pi/2, pi/2] whose tangent each element is.")
_unary("degrees", degrees, "Angles in radians, converted to degrees.")
_unary("radians", radians, "Angles in degrees, converted to radians.")
_unary("sinh", sinh, "The hyperbolic sine of each element.", "full")
_unary("cosh", cosh, "The hyperbolic cosine of each element.", "full")
_unary("tanh", p.tanh, "The hyperbolic tangent of each element.")
_unary("arcsinh", arcsinh, "The number whose hyperbolic sine each element is.")
_unary("arccosh", arccosh, "The non-negative number whose hyperbolic cosine each element is.")
_unary("arctanh", arctanh, "The number whose hyperbolic tangent each element is.", "full")

_unary("erf _npx_erf", p.erf, "The error function of each element.")
_unary("erfinv _npx_erfinv", special.erfinv, "The number whose error function each element is.", "full")
_unary("gamma _npx_gamma", special.gamma, "The gamma function of each element: (x - 1)! for a whole number.", "full")
_unary(
    "gammaln _npx_gammaln", special.lgamma, "The logarithm of the magnitude of each element's gamma function.", "full"
)


@operator("clip", "_npi_clip", same_shape=True)
def clip(data: Tensor, *, a_min: Scalar, a_max: Scalar) -> Tensor:
    """Each element limited to [a_min, a_max]. The gradient passes inside the interval and on its ends."""
    if is_float(data.dtype):
        return p.clip(data, a_min, a_max)
    # A bound that the dtype cannot hold (-1 for uint8, infinity) would wrap if it were converted first.
    below, above = p.cast(data, a_min.dtype) < a_min, p.cast(data, a_max.dtype) > a_max
    return p.where(above, a_max, p.where(below, a_min, data))


@operator("hard_sigmoid", same_shape=True)
def hard_sigmoid(data: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """`alpha * x + beta` for each element, limited to [0, 1]. No gradient passes at the limits."""

    @in_floats
    def ramp(x: Tensor) -> Tensor:
        line = x * alpha + beta
        return p.where(line >= 1, 1, p.relu(line))

    return ramp(data)


@operator("smooth_l1", "_npx_smooth_l1", same_shape=True, precision="full")
def smooth_l1(data: Tensor, *, scalar: float = 1.0) -> Tensor:
    """`(scalar * x)**2 / 2` where `|x| < 1 / scalar**2`, continued beyond that with slope 1."""
    curvature = scalar * scalar
    knee = 1 / curvature if curvature else math.inf

    @in_floats
    def huber(x: Tensor) -> Tensor:
        return p.where(p.absolute(x) > knee, p.absolute(x) - 0.5 * knee, x * x * (0.5 * curvature))

    return huber(data)
