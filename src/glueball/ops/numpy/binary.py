"""Functions of two elements, each for two arrays and for an array and a number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float64, int64, is_float
from glueball.core.errors import require
from glueball.core.extents import broadcast_shapes
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Scalar
from glueball.ops.numpy.promotion import beside_scalar, floating, promoted
from glueball.ops.record import operator
from glueball.ops.tensor.arithmetic import hypot, modulo

Formula = Callable[[Tensor, Tensor], Tensor]
Conversion = Callable[[Tensor, bool], Tensor]

_OVERFLOWING = ("power", "rpower", "rtrue_divide")  # they soon leave the range of float16


def _for_arrays(name: str, formula: Formula, doc: str) -> None:
    def body(lhs: Tensor, rhs: Tensor) -> Tensor:
        return formula(*promoted(lhs, rhs))

    def numbered(x1: Tensor, x2: Tensor) -> Tensor:
        return body(x1, x2)

    chosen: Formula = numbered if name in ("arctan2", "hypot") else body  # as MXNet names their inputs
    chosen.__doc__ = f"{doc}, element by element, with broadcasting."
    operator(f"_npi_{name}", precision="full" if name in _OVERFLOWING else "widest")(chosen)


def _for_scalar(name: str, formula: Formula, doc: str, convert: Conversion) -> None:
    def body(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
        return formula(convert(data, is_int), scalar)

    body.__doc__ = f"{doc}, element by element, for an array and a number."
    operator(f"_npi_{name}_scalar", same_shape=True, precision="full" if name in _OVERFLOWING else "widest")(body)


def _family(
    name: str, formula: Formula, doc: str, reflected: bool = False, convert: Conversion = beside_scalar
) -> None:
    _for_arrays(name, formula, doc)
    _for_scalar(name, formula, doc, convert)
    if reflected:
        _for_scalar(f"r{name}", lambda a, b: formula(b, a), f"{doc}, with the operands exchanged", convert)


def _array_among(a: Tensor, b: Tensor) -> Tensor:
    return b if a.weak else a


def _true_divide(a: Tensor, b: Tensor) -> Tensor:
    return (a if a.weak else floating(a)) / (b if b.weak else floating(b))


def _is_negative(x: Tensor) -> Tensor:
    """The sign bit, which -0.0 has too."""
    x = x if is_float(x.dtype) else p.cast(x, float64)
    return (x < 0) | (1 / x < 0)


def _copysign(magnitude: Tensor, sign: Tensor) -> Tensor:
    magnitude = p.cast(magnitude, _array_among(magnitude, sign).dtype)
    return p.where(_is_negative(magnitude) ^ _is_negative(sign), -magnitude, magnitude)


def _ldexp(mantissa: Tensor, exponent: Tensor) -> Tensor:
    # In float64, since the power alone may overflow where the product does not.
    product = p.cast(mantissa, float64) * 2.0 ** p.cast(exponent, float64)
    return p.cast(product, _array_among(mantissa, exponent).dtype)


def _lcm(a: Tensor, b: Tensor) -> Tensor:
    require(a.dtype.kind in "iu", "only integers have a least common multiple")
    return p.host_call(np.lcm, [a, p.cast(b, a.dtype)], [(broadcast_shapes(a.shape, b.shape), a.dtype)])[0]


def _as_it_is(x: Tensor, is_int: bool) -> Tensor:
    return x


def _for_bits(x: Tensor, is_int: bool) -> Tensor:
    require(is_int, "the number must be an integer")
    return x


def _for_comparison(x: Tensor, is_int: bool) -> Tensor:
    """Wide enough to hold the number: no uint8 equals 256."""
    return p.cast(x, int64) if is_int and x.dtype.itemsize < 8 and not is_float(x.dtype) else beside_scalar(x, is_int)


def _bitwise(formula: Formula) -> Formula:
    return lambda a, b: formula(a, p.cast(b, boolean) if a.dtype == boolean else b)


_family("add", lambda a, b: a + b, "The sum")
_family("subtract", lambda a, b: a - b, "The difference", reflected=True)
_family("multiply", lambda a, b: a * b, "The product")
_family("true_divide", _true_divide, "The quotient (float32 for integers)", reflected=True, convert=_as_it_is)
_family("mod", modulo, "The remainder with the divisor's sign", reflected=True)
_family("power", lambda a, b: a**b, "The power", reflected=True)
_family("copysign", _copysign, "The first operand with the sign of the second", reflected=True)
_family("arctan2", p.arctan2, "The angle of the point (second, first)", reflected=True)
_family("ldexp", _ldexp, "The first operand times 2 to the power of the second", reflected=True)
_family("lcm", _lcm, "The least common multiple")
_for_arrays("hypot", hypot, "The hypotenuse")

_family("bitwise_and", _bitwise(lambda a, b: a & b), "The bits that both have", convert=_for_bits)
_family("bitwise_or", _bitwise(lambda a, b: a | b), "The bits that either has", convert=_for_bits)
_family("bitwise_xor", _bitwise(lambda a, b: a ^ b), "The bits that just one has", convert=_for_bits)

_COMPARISONS: dict[str, tuple[Callable[[Any, Any], Tensor], str]] = {
    "equal": (p.equal, "equal to"),
    "not_equal": (p.not_equal, "different from"),
    "greater": (lambda a, b: a > b, "greater than"),
    "greater_equal": (lambda a, b: a >= b, "at least"),
    "less": (lambda a, b: a < b, "less than"),
    "less_equal": (lambda a, b: a <= b, "at most"),
}
for _name, (_compare, _relation) in _COMPARISONS.items():
    _family(_name, _compare, f"Whether the first operand is {_relation} the second", convert=_for_comparison)
