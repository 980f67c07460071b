"""Element types. A dtype is NumPy's own object."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from glueball.core.errors import InvalidValue

DType: TypeAlias = np.dtype[Any]

boolean = np.dtype("bool")
int8 = np.dtype("int8")
uint8 = np.dtype("uint8")
int32 = np.dtype("int32")
int64 = np.dtype("int64")
float16 = np.dtype("float16")
float32 = np.dtype("float32")
float64 = np.dtype("float64")

# The position of a dtype here is its number in MXNet's files.
BY_CODE: tuple[DType, ...] = (
    float32, float64, float16, uint8, int32, int8, int64, boolean,
    np.dtype("int16"), np.dtype("uint16"), np.dtype("uint32"), np.dtype("uint64"),
)  # fmt: skip
CODE_OF: dict[DType, int] = {dtype: code for code, dtype in enumerate(BY_CODE)}
NAME_OF: dict[DType, str] = {dtype: dtype.name for dtype in BY_CODE}  # NumPy spells a name anew each time


def as_dtype(description: Any) -> DType:
    """The supported dtype that a name, a scalar type or a dtype stands for."""
    try:
        return BY_CODE[CODE_OF[np.dtype("" if description is None else description)]]  # NumPy reads None as float64
    except (TypeError, KeyError, SyntaxError, ValueError):
        known = ", ".join(dtype.name for dtype in BY_CODE)
        raise InvalidValue(f"dtype {description!r} is not supported; choose from {known}") from None


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f"


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The values that no element lies below and above."""
    if is_float(dtype):
        return -np.inf, np.inf
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_integer(dtype) else (False, True)


def convert(value: Any, dtype: DType) -> np.ndarray:
    """`value` as a new array of `dtype`, wrapping or overflowing silently as C does."""
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtype, order="C")


def halves_in_float32(product: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A function of two arrays that, given float16, works in float32 and rounds once."""

    def evaluate(a: np.ndarray, b: np.ndarray, **params: Any) -> np.ndarray:
        if a.dtype != float16:
            return product(a, b, **params)
        return product(a.astype(float32), b.astype(float32), **params).astype(float16)

    return evaluate
