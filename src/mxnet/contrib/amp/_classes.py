"""The operators' classes of precision, which their records hold."""

from typing import Any

import numpy as np

from glueball.core.errors import InvalidValue
from glueball.ops import OPERATORS, Operator
from glueball.ops.mixed_precision import LowType


def low_type(target_dtype: Any) -> LowType:
    if str(target_dtype) == "bfloat16" or getattr(target_dtype, "names", None) == ("bfloat16",):
        return "bfloat16"
    if str(target_dtype) == "float16" or target_dtype is np.float16:
        return "float16"
    raise InvalidValue(f"target_dtype must be 'float16' or 'bfloat16', not {target_dtype!r}")


def _records(target_dtype: Any) -> list[tuple[str, Operator]]:
    low_type(target_dtype)  # both types have the same classes
    return sorted(OPERATORS.items())


def _named(target_dtype: Any, *precisions: str) -> list[str]:
    return [name for name, one in _records(target_dtype) if one.default_precision in precisions]


def _takes_one_input(name: str) -> bool:
    return len(OPERATORS[name].declared_inputs) < 2 and not OPERATORS[name].is_variadic


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators that compute in `target_dtype`."""
    return _named(target_dtype, "low")


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators whose inputs are raised to float32."""
    return _named(target_dtype, "full", "loss")


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that take their inputs as they come."""
    single = filter(_takes_one_input, _named(target_dtype, "widest"))
    return sorted([*_named(target_dtype, "own"), *(name for name in single if not OPERATORS[name].full_precision_if)])


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators whose inputs are all raised to float32 if one of them has it."""
    widest = _named(target_dtype, "widest")
    return [name for name in widest if not _takes_one_input(name) and not OPERATORS[name].full_precision_if]


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[Any]]]:
    """Triples of an operator, an attribute, and the values of it with which the operator computes in float32."""
    records = _records(target_dtype)
    return [(name, key, list(values)) for name, one in records for key, values in one.full_precision_if.items()]


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The operators that start a backward pass with a gradient of their own."""
    return _named(target_dtype, "loss")


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]]:
    """For low-precision operators, the inputs that are not lowered."""
    return {name: list(one.exact_inputs) for name, one in _records(target_dtype) if one.exact_inputs}
