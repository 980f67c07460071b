"""Arithmetic, comparisons, activations and conversions."""

import functools
import operator as python
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float32, float64, is_float
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.nn.activations import softplus
from glueball.ops.onnx.element_types import NARROW, converted, dtype_of
from glueball.ops.onnx.rules import Value, ints, rule
from glueball.ops.record import find_operator


def _unary(name: str, ours: str) -> None:
    rule(name)(lambda x: find_operator(ours).body(x))


def _binary(name: str, formula: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(name)
    def body(a: Tensor, b: Tensor, *, broadcast: int = 1, axis: int | None = None) -> Tensor:
        """Before opset 7, `axis` says where the axes of `b` lie among those of `a`."""
        if broadcast and axis is not None:
            b = p.reshape(b, (*b.shape, *[1] * (a.ndim - axis % a.ndim - b.ndim)))
        return formula(a, b)


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    working = float64 if is_float(exponent.dtype) and not is_float(base.dtype) else base.dtype
    return p.cast(p.cast(base, working) ** p.cast(exponent, working), base.dtype)


for _name in "Abs Ceil Cos Cosh Exp Expm1 Floor Log Log1p Reciprocal Sin Sinh Sqrt Tan Tanh IsNaN".split():  # noqa: SIM905
    _unary(_name, f"_npi_{_name.lower()}")
for _name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"):
    _unary(_name, f"_npi_arc{_name[1:]}")
for _name in ("Erf", "Relu", "Sigmoid", "Softsign"):
    _unary(_name, _name.lower())
_unary("Neg", "_npi_negative")
_unary("Round", "_npi_rint")
_unary("Not", "_npi_logical_not")
_unary("BitwiseNot", "_npi_bitwise_not")
_unary("Identity", "_np_copy")

_FORMULAS: dict[str, Callable[[Any, Any], Tensor]] = {
    "Add": python.add, "Sub": python.sub, "Mul": python.mul, "Div": python.truediv, "Pow": _power,
    "Equal": p.equal, "Less": python.lt, "LessOrEqual": python.le, "Greater": python.gt, "GreaterOrEqual": python.ge,
    "And": python.and_, "Or": python.or_, "Xor": python.xor,
    "BitwiseAnd": python.and_, "BitwiseOr": python.or_, "BitwiseXor": python.xor,
}  # fmt: skip
for _name, _formula in _FORMULAS.items():
    _binary(_name, _formula)

rule("Max")(lambda *data: functools.reduce(p.maximum, data))
rule("Min")(lambda *data: functools.reduce(p.minimum, data))
rule("Sum")(lambda *data: functools.reduce(p.add, data))
rule("Mean")(lambda *data: functools.reduce(p.add, data) / len(data))
rule("Where")(lambda condition, x, y: p.where(condition, x, y))
rule("Sign")(lambda x: p.where(p.is_nan(x), x, p.sign(x)))
rule("Softplus")(softplus)
rule("LeakyRelu")(lambda x, *, alpha=0.01: p.where(x < 0, x * alpha, x))


@rule("PRelu")
def _prelu(x: Tensor, slope: Tensor, *, opset: int) -> Tensor:
    if opset < 7 and slope.ndim == 1:  # one for each channel
        slope = p.reshape(slope, (*slope.shape, *[1] * (x.ndim - 2)))
    return p.where(x < 0, x * slope, x)


@rule("Mod")
def _mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if not fmod:
        return a % b
    if not is_float(a.dtype):
        return a - a / b * b
    magnitude = p.absolute(a) % p.absolute(b)
    return p.where((a < 0) | (1 / a < 0), -magnitude, magnitude)


@rule("BitShift")
def _bit_shift(x: Tensor, count: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return p.shift_left(x, count) if direction == "LEFT" else p.shift_right(x, count)


@rule("Clip")
def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else p.maximum(x, min)
    return x if max is None else p.minimum(x, max)


@rule("IsInf")
def _is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    found = p.full(x.shape, False, boolean)
    for infinity, is_sought in ((-np.inf, detect_negative), (np.inf, detect_positive)):
        found = found | p.equal(x, infinity) if is_sought else found
    return found


# `round_mode` concerns only a type that `dtype_of` refuses. A CastLike to a narrow type is read as a Cast.
@rule("Cast")
def _cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, to, bool(saturate))


@rule("CastLike")
def _cast_like(x: Tensor, target: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return p.cast(x, target.dtype)


@rule("BitCast")
def _bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    require(dtype.itemsize == x.dtype.itemsize and to not in NARROW, f"{dtype} is not as wide as {x.dtype}")
    return p.host_call(lambda array: array.view(dtype), [x], [(x.shape, dtype)])[0]


@rule("Dropout", is_random=True)
def _dropout(
    x: Tensor, ratio: Value = None, training_mode: Value = None, *, is_test: int = 1, seed: int = 0
) -> list[Tensor]:
    """It drops where the model says so, and under `autograd.record()`, as MXNet's does."""
    ratio = 0.5 if ratio is None else ratio.item()
    if not ratio or not (context.is_training() if training_mode is None else training_mode.item()):
        return [x, p.full(x.shape, True, boolean)]
    kept = p.random_uniform(p.derive_key(context.random_key(), seed), x.shape, float32) >= ratio
    return [p.where(kept, x / (1 - ratio), 0), kept]


def _key(seed: float) -> Tensor:
    """Random numbers follow `mx.random.seed`. A node's own seed chooses among streams."""
    return p.derive_key(context.random_key(), int(np.float32(seed).view(np.uint32)))


@rule("RandomUniform", "RandomUniformLike", is_random=True)
def _uniform(
    like: Any = None, *, shape: Any = (), dtype: int = 0, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return low + (high - low) * p.random_uniform(_key(seed), *_sample_type(like, shape, dtype))


@rule("RandomNormal", "RandomNormalLike", is_random=True)
def _normal(
    like: Any = None, *, shape: Any = (), dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Tensor:
    return mean + scale * p.random_normal(_key(seed), *_sample_type(like, shape, dtype))


def _sample_type(like: Tensor | None, shape: Any, code: int) -> tuple[Any, np.dtype]:
    if like is None:
        return ints(shape), dtype_of(code or 1)
    return like.shape, dtype_of(code) if code else like.dtype
