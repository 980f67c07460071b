"""Python's arithmetic and comparison operators on arrays, by the shortest way into the runtime."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.ops import OPERATORS
from glueball.ops.attributes import parse_number
from glueball.runtime.array import Array
from glueball.runtime.dispatch import invoke, invoke_pair, invoke_with_number, prepare
from mxnet.base import numeric_types


def binary_method(
    with_array: str, with_scalar: str, swapped: bool = False, in_place: bool = False
) -> Callable[..., Any]:
    """An arithmetic method. Its calls are prepared once, so `a + b` and `a * 2` cost one lookup."""
    array_call, _ = prepare(OPERATORS[with_array], {})
    scalar_calls = {kind: prepare(OPERATORS[with_scalar], {"scalar": kind(0)})[0] for kind in (int, float)}

    def method(self: Array, other: Any) -> Any:
        if isinstance(other, Array):
            if in_place:
                return invoke(array_call, (self, other), (), type(self), [self])[0]
            if swapped:
                return invoke_pair(array_call, other, self, type(self))
            return invoke_pair(array_call, self, other, type(self))
        if type(other) is not float:
            if not isinstance(other, numeric_types):
                return NotImplemented
            other = parse_number(other)
        if not in_place:
            return invoke_with_number(scalar_calls[type(other)], self, other, type(self))
        scalar = np.array(other, np.float64 if type(other) is float else np.int64)
        return invoke(scalar_calls[type(other)], (self,), (scalar,), type(self), [self])[0]

    return method


def arithmetic_methods(with_array: str, with_scalar: str, scalar_first: str | None = None) -> tuple[Any, Any, Any]:
    """The plain, reflected and in-place methods of one operation."""
    return (
        binary_method(with_array, with_scalar),
        binary_method(with_array, scalar_first or with_scalar, swapped=True),
        binary_method(with_array, with_scalar, in_place=True),
    )
