"""The element-wise primitives as CUDA C expressions. `{T}` is the operands' type, and `{U}` an unsigned one."""

import math
from collections.abc import Sequence

import numpy as np

from glueball.core.primitives.random import PHILOX_KEY_STEP, PHILOX_MULTIPLIER, PHILOX_ROUNDS
from glueball.core.primitives.reduction import identity_of

PHILOX = f"""
INLINE int64 philox(int64 key, int64 counter) {{
  uint64 block = uint64(counter) + uint64(key);
  uint32 left = block, right = block >> 32, round_key = uint64(key) >> 32;
  for (int32 round = 0; round < {PHILOX_ROUNDS}; ++round, round_key += {PHILOX_KEY_STEP}u) {{
    uint64 product = left * {PHILOX_MULTIPLIER}ull;
    left = uint32(product >> 32) ^ round_key ^ right;
    right = product;
  }}
  return uint64(right) << 32 | left;
}}
"""

_SAME_NAME = "sqrt exp expm1 log log1p log2 log10 cbrt tanh erf erfinv lgamma sin cos tan floor ceil trunc rint"
_FUNCTIONS = {name: name for name in _SAME_NAME.split()} | {"arcsin": "asin", "arccos": "acos", "gamma": "tgamma"}

_ANY = {"where": "{0} ? {1} : {2}"}
_NUMBER = _ANY | {
    "maximum": "maximum()({0}, {1})",
    "minimum": "minimum()({0}, {1})",
    "relu": "{0} < 0 ? {T}(0) : {0}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
}
_FLOAT = _NUMBER | {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "modulo": "with_divisor_sign(fmod({0}, {1}), {1})",
    "power": "{1} == 2 ? {0} * {0} : pow({0}, {1})",  # an imperative `x ** 2` has its exponent as data
    "negative": "-{0}",
    "absolute": "fabs({0})",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "arctan2": "atan2({0}, {1})",
    **{name: f"{function}({{0}})" for name, function in _FUNCTIONS.items()},
}
# Signed overflow is undefined in C, so integers wrap in unsigned arithmetic.
_INTEGER = _NUMBER | {
    "add": "{U}({0}) + {U}({1})",
    "subtract": "{U}({0}) - {U}({1})",
    "multiply": "{U}({0}) * {U}({1})",
    "divide": "checked_divide({0}, {1}, {fault})",
    "modulo": "integer_modulo({0}, {1})",
    "power": "integer_power({0}, {1})",
    "negative": "0 - {U}({0})",
    "absolute": "{0} < 0 ? 0 - {U}({0}) : {U}({0})",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "bitwise_not": "~{0}",
    "shift_left": "uint64({1}) < 8 * sizeof({T}) ? {U}({0}) << {1} : 0",
    "shift_right": "uint64({1}) < 8 * sizeof({T}) ? {T}({0} >> {1}) : {T}({0} < 0 ? -1 : 0)",
    "philox": "philox({0}, {1})",
}
_BOOLEAN = _INTEGER | {"bitwise_not": "!{0}"}


def rules_for(dtype: str) -> dict[str, str]:
    """The primitives that kernels can compute on operands of this dtype."""
    return {"float16": _ANY, "float32": _FLOAT, "float64": _FLOAT, "bool": _BOOLEAN}.get(dtype, _INTEGER)


def apply(name: str, dtype: str, operands: Sequence[str], fault: str) -> str:
    """`fault` spells the last two arguments of the prelude's checked functions."""
    unsigned = "uint64" if dtype.endswith("64") else "uint32"
    return rules_for(dtype)[name].format(*operands, T=dtype, U=unsigned, fault=fault)


def cast(value: str, source: str, target: str) -> str:
    if source == target:
        return value
    if source == "float16":
        return cast(f"widened({value})", "float32", target)
    if target == "float16":
        return f"halved({value if source == 'float64' else cast(value, source, 'float32')})"
    if source.startswith("float") and target in ("int8", "uint8", "int16", "uint16", "uint32"):
        return f"{target}({'int64' if target == 'uint32' else 'int32'}({value}))"  # so that it wraps, as on a CPU
    return f"{target}({value})"


def identity(combiner: str, dtype: str) -> str:
    value = identity_of(combiner, np.dtype(dtype))
    if math.isinf(value):
        return f"{dtype}({'-' * (value < 0)}INFINITE)"
    return f"{dtype}({int(value) % 2**64}ull)"
