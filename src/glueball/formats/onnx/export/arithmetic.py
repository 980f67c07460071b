"""Rules for the primitives that compute: element-wise ones, reductions, products and sorting."""

import math
from collections.abc import Callable

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, boolean, float64, int64, is_float
from glueball.core.extents import Extent
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import (
    PRIMITIVE_RULES,
    computed,
    floor_quotient,
    native,
    natives,
    roomy,
    vector,
)

rule = PRIMITIVE_RULES.add

_SAME = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max",
    "minimum": "Min", "negative": "Neg", "absolute": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "tanh": "Tanh",
    "sigmoid": "Sigmoid", "erf": "Erf", "sin": "Sin", "tan": "Tan", "arcsin": "Asin", "arccos": "Acos",
    "floor": "Floor", "ceil": "Ceil", "rint": "Round", "matmul": "MatMul",
}  # fmt: skip
_COMPARISONS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"}
_LOGICAL = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "bitwise_not": "Not"}
_REDUCTIONS = {"sum": "ReduceSum", "product": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}
_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "trunc": lambda x: p.where(x < 0, p.ceil(x), p.floor(x)),
    "shift_left": lambda x, count: x * _power_of_two(count),
    "shift_right": lambda x, count: floor_quotient(x, _power_of_two(count)),
}


@rule(*_SAME)
def _same(out: Tensor, *inputs: Tensor) -> Tensor:
    return computed(_SAME[out.primitive.name], out, *map(roomy, inputs))


@rule(*_COMPARISONS)
def _comparison(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return native(_COMPARISONS[out.primitive.name], [roomy(a), roomy(b)], out.type)


@rule("not_equal")
def _not_equal(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return native("IsNaN", [a], out.type) if a is b and is_float(a.dtype) else ~p.equal(a, b)


@rule(*_LOGICAL)
def _logical(out: Tensor, *inputs: Tensor) -> Tensor:
    return native(("" if out.dtype == boolean else "Bitwise") + _LOGICAL[out.primitive.name], inputs, out.type)


@rule(*_REDUCTIONS)
def _reduction(out: Tensor, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return computed(_REDUCTIONS[out.primitive.name], out, x, vector(axes))


@rule(*_COMPOSED)
def _composed(out: Tensor, *inputs: Tensor) -> Tensor:
    return _COMPOSED[out.primitive.name](*inputs)


def _power_of_two(exponent: Tensor) -> Tensor:
    return p.take(p.constant(1 << np.arange(8 * exponent.dtype.itemsize), exponent.dtype), exponent, 0)


@rule("cast")
def _cast(out: Tensor, x: Tensor, dtype: DType, implicit: bool) -> Tensor:
    return x if x.dtype == dtype else native("Cast", [x], out.type, to=dtype)


@rule("where")
def _where(out: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    a, b = roomy(a), roomy(b)
    return p.cast(native("Where", [condition, a, b], (out.shape, a.dtype)), out.dtype)


@rule("relu")
def _relu(out: Tensor, x: Tensor) -> Tensor:
    return native("Relu", [x], out.type) if is_float(x.dtype) else p.maximum(x, 0)


@rule("modulo")
def _modulo(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if not is_float(a.dtype):
        return computed("Mod", out, a, roomy(p.where(p.equal(b, 0), 1, b)))
    rest = native("Mod", [a, b], out.type, fmod=1)  # it has the dividend's sign
    return p.where(p.not_equal(rest, 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


@rule("cos")
def _cos(out: Tensor, x: Tensor) -> Tensor:
    """Up to 1.24, ONNX Runtime has only the sine in float64. Adding a right angle would round large arguments."""
    if x.dtype != float64:
        return native("Cos", [x], out.type)
    half = p.sin(x * 0.5)
    return 1 - 2 * half * half


@rule("log1p")
def _log1p(out: Tensor, x: Tensor) -> Tensor:
    """The ratio makes up for what the sum rounds away."""
    total = 1 + x
    kept = total - 1
    return p.where(p.equal(kept, 0), x, p.log(total) * p.where(p.equal(kept, x), 1, x / kept))


@rule("expm1")
def _expm1(out: Tensor, x: Tensor) -> Tensor:
    half = p.tanh(x * 0.5)
    return p.where(p.absolute(x) < 0.5, 2 * half / (1 - half), p.exp(x) - 1)


@rule("arctan2")
def _arctan2(out: Tensor, y: Tensor, x: Tensor) -> Tensor:
    def is_negative(value: Tensor) -> Tensor:
        return (value < 0) | (1 / value < 0)  # -0.0 too

    tie = p.cast(p.not_equal(y, 0), y.dtype)  # of two zeros or two infinities, whose ratio is NaN
    slope = p.where(p.equal(p.absolute(y), p.absolute(x)), tie, p.absolute(y / x))
    angle = native("Atan", [slope], out.type)
    angle = p.where(is_negative(x), math.pi - angle, angle)
    return p.where(is_negative(y), -angle, angle)


@rule("log2", "log10", "cbrt")
def _through_float64(out: Tensor, x: Tensor) -> Tensor:
    """The further digits make the result exact where it is a whole number."""
    wide, name = p.cast(x, float64), out.primitive.name
    if name == "cbrt":
        return p.cast(p.sign(wide) * p.absolute(wide) ** (1 / 3), x.dtype)
    return p.cast(p.log(wide) / math.log(2 if name == "log2" else 10), x.dtype)


@rule("cumsum")
def _cumsum(out: Tensor, x: Tensor, axis: int) -> Tensor:
    return computed("CumSum", out, x, p.constant(axis, int64))


@rule("cumprod")
def _cumprod(out: Tensor, x: Tensor, axis: int) -> Tensor:
    lines = p.move_axis(x, axis, 0)
    _, [products] = scan(
        lambda last, items, _: ([last[0] * items[0]],) * 2, [p.full(lines.shape[1:], 1, x.dtype)], [lines]
    )
    return p.move_axis(products, 0, axis)


@rule("argsort")
def _argsort(out: Tensor, x: Tensor, axis: int, descending: bool, count: Extent) -> Tensor:
    keys = p.where(p.is_nan(x), math.inf, x) if is_float(x.dtype) else roomy(x)
    types = [(out.shape, keys.dtype), out.type]
    return natives("TopK", [keys, vector([count])], types, axis=axis, largest=int(descending))[1]
