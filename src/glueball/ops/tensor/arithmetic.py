"""Arithmetic, comparisons and logic of two operands, each in three forms: same shape, broadcast and scalar."""

import math
from collections.abc import Callable
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float64, is_float
from glueball.core.errors import require
from glueball.core.extents import agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Scalar
from glueball.ops.record import Precision, operator
from glueball.ops.tensor.unary import in_floats

Formula = Callable[[Any, Any], Tensor]


def modulo(a: Any, b: Any) -> Tensor:
    """MXNet's remainder is 0 for a divisor of 0, in floats too. An integer one has no gradient."""
    remainder = p.where(p.equal(b, 0), 0, a % b)
    return remainder if is_float(remainder.dtype) else p.stop_gradient(remainder)


@in_floats
def hypot(a: Tensor, b: Any) -> Tensor:
    """Scaled by the larger side, so that the squares neither overflow nor vanish. The gradient at (0, 0) is 0."""
    larger = p.stop_gradient(p.maximum(p.absolute(a), p.absolute(b)))
    is_origin = p.equal(larger, 0)
    scale = p.where(is_origin, 1, larger)
    is_infinite = p.equal(p.absolute(a), math.inf) | p.equal(p.absolute(b), math.inf)  # even beside NaN
    first, second = a / scale, b / scale
    return p.where(is_infinite, math.inf, larger * p.sqrt(p.where(is_origin, 1, first * first + second * second)))


def _truth(x: Tensor) -> Tensor:
    return p.cast(x, boolean)


def _as_number(predicate: Formula) -> Formula:
    """`nd` answers with 0 and 1 in the operands' dtype."""

    def answer(a: Tensor, b: Tensor) -> Tensor:
        if not b.weak:
            return p.cast(predicate(a, b), a.dtype)
        # A number is rounded as float data was. Integers are converted instead, or 0 would equal 0.5 and 256.
        common = a.dtype if is_float(a.dtype) else b.dtype
        return p.cast(predicate(p.cast(a, common), p.cast(b, common)), a.dtype)

    return answer


def _promoted(data: Tensor, is_int: bool) -> Tensor:
    return data if is_int or is_float(data.dtype) else p.cast(data, float64)


def _family(
    formula: Formula,
    doc: str,
    same: str,
    broadcast: str,
    scalar: str,
    reflected: str = "",
    precision: Precision = "widest",
    reflected_precision: Precision | None = None,
) -> None:
    """Register the forms of one operation. Each is given as its name and aliases, with spaces between."""

    def same_shape(lhs: Tensor, rhs: Tensor) -> Tensor:
        agree_shapes(lhs.shape, rhs.shape, "the operands must have the same shape (the broadcast_ operators do not)")
        return formula(lhs, rhs)

    def broadcasting(lhs: Tensor, rhs: Tensor) -> Tensor:
        return formula(lhs, rhs)

    def with_scalar(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
        return formula(_promoted(data, is_int), scalar)

    def scalar_first(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
        return formula(scalar, _promoted(data, is_int))

    forms: list[tuple[Callable[..., Tensor], str, str]] = [
        (same_shape, same, "for arrays of one shape"),
        (broadcasting, broadcast, "with broadcasting"),
        (with_scalar, scalar, "for an array and a number, in the array's dtype (float64 for integers unless `is_int`)"),
        (scalar_first, reflected, "for a number and an array, in its dtype (float64 for integers unless `is_int`)"),
    ]
    for body, names, form in forms:
        if names:
            body.__doc__ = f"{doc}, element by element, {form}."
            own = reflected_precision if body is scalar_first else None
            operator(*names.split(), same_shape=body is not broadcasting, precision=own or precision)(body)


# fmt: off
_family(lambda a, b: a + b, "The sum", "elemwise_add _add _plus _Plus _grad_add", "broadcast_add broadcast_plus",
        "_plus_scalar _PlusScalar")
_family(lambda a, b: a - b, "The difference", "elemwise_sub _sub _minus _Minus", "broadcast_sub broadcast_minus",
        "_minus_scalar _MinusScalar", "_rminus_scalar _RMinusScalar")
_family(lambda a, b: a * b, "The product", "elemwise_mul _mul _Mul", "broadcast_mul", "_mul_scalar _MulScalar")
_family(lambda a, b: a / b, "The quotient (truncated for integers)", "elemwise_div _div _Div",
        "broadcast_div", "_div_scalar _DivScalar", "_rdiv_scalar _RDivScalar", reflected_precision="full")
_family(modulo, "The remainder with the divisor's sign", "_mod _Mod", "broadcast_mod", "_mod_scalar _ModScalar",
        "_rmod_scalar _RModScalar")
_family(lambda a, b: a**b, "The power", "_power _Power", "broadcast_power", "_power_scalar _PowerScalar",
        "_rpower_scalar _RPowerScalar", precision="full")
_family(p.maximum, "The larger", "_maximum _Maximum", "broadcast_maximum _npi_maximum",
        "_maximum_scalar _MaximumScalar _npi_maximum_scalar")
_family(p.minimum, "The smaller", "_minimum _Minimum", "broadcast_minimum _npi_minimum",
        "_minimum_scalar _MinimumScalar _npi_minimum_scalar")
_family(hypot, "The hypotenuse", "_hypot _Hypot", "broadcast_hypot", "_hypot_scalar _HypotScalar _npi_hypot_scalar")

_family(_as_number(p.equal), "1 where equal, else 0", "_equal _Equal", "broadcast_equal",
        "_equal_scalar _EqualScalar")
_family(_as_number(p.not_equal), "1 where unequal, else 0", "_not_equal _Not_Equal", "broadcast_not_equal",
        "_not_equal_scalar _NotEqualScalar")
_family(_as_number(lambda a, b: a > b), "1 where the first is greater, else 0", "_greater _Greater",
        "broadcast_greater", "_greater_scalar _GreaterScalar")
_family(_as_number(lambda a, b: a >= b), "1 where the first is greater or equal, else 0",
        "_greater_equal _Greater_Equal", "broadcast_greater_equal", "_greater_equal_scalar _GreaterEqualScalar")
_family(_as_number(lambda a, b: a < b), "1 where the first is less, else 0", "_lesser _Lesser", "broadcast_lesser",
        "_lesser_scalar _LesserScalar")
_family(_as_number(lambda a, b: a <= b), "1 where the first is less or equal, else 0", "_lesser_equal _Lesser_Equal",
        "broadcast_lesser_equal", "_lesser_equal_scalar _LesserEqualScalar")
_family(_as_number(lambda a, b: _truth(a) & _truth(b)), "1 where neither is 0, else 0", "_logical_and _Logical_And",
        "broadcast_logical_and", "_logical_and_scalar _LogicalAndScalar")
_family(_as_number(lambda a, b: _truth(a) | _truth(b)), "0 where both are 0, else 1", "_logical_or _Logical_Or",
        "broadcast_logical_or", "_logical_or_scalar _LogicalOrScalar")
_family(_as_number(lambda a, b: _truth(a) ^ _truth(b)), "1 where just one is 0, else 0", "_logical_xor _Logical_Xor",
        "broadcast_logical_xor", "_logical_xor_scalar _LogicalXorScalar")
# fmt: on


@operator("add_n", "ElementWiseSum", same_shape=True, count_attribute="num_args")
def add_n(*args: Tensor) -> Tensor:
    """The sum of any number of arrays of one shape."""
    require(args, "there must be at least one input")
    total = args[0]
    for term in args[1:]:
        agree_shapes(total.shape, term.shape, "the operands must have the same shape")
        total = total + term
    return total


@operator("where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`x` where `condition` is not 0, else `y`. A condition with one axis chooses whole rows."""
    shape = agree_shapes(x.shape, y.shape, "x and y must have the same shape")
    rule = "the condition must have the shape of x, or one element for each of its rows"
    agree_shapes(condition.shape, shape[:1] if condition.ndim == 1 else shape, rule)
    return p.where(p.reshape(condition, (*condition.shape, *[1] * (x.ndim - condition.ndim))), x, y)
