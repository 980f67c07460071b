"""The dtype in which operands of different dtypes meet."""

import functools

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, boolean, float32, float64, int32, int64, is_float
from glueball.core.tensor import Tensor


def _meet(a: DType, b: DType) -> DType:
    if is_float(a) != is_float(b):  # unlike in NumPy, an integer never widens a float
        return a if is_float(a) else b
    if {a.name, b.name} == {"int8", "uint8"}:
        return int32
    return np.promote_types(a, b)


def promoted(*operands: Tensor) -> list[Tensor]:
    """The operands in their common dtype."""
    dtype = functools.reduce(_meet, (x.dtype for x in operands))
    return [p.cast(x, dtype) for x in operands]


def beside_scalar(x: Tensor, is_int: bool) -> Tensor:
    """`x` in the dtype of its arithmetic with a Python int or float."""
    if is_float(x.dtype):
        return x
    if not is_int:
        return p.cast(x, float64)
    return p.cast(x, int64) if x.dtype == boolean else x


def floating(x: Tensor) -> Tensor:
    """Integers and booleans as float32, the dtype of their quotients and means."""
    return x if is_float(x.dtype) else p.cast(x, float32)
