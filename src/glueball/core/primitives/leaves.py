"""Primitives without inputs."""

from typing import Any

import numpy as np

from glueball.core.dtypes import DType, convert, float64, int64
from glueball.core.extents import Dim, Extent
from glueball.core.tensor import Kind, Primitive, Tensor


def _constant_value(data: bytes, shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    return np.frombuffer(data, dtype).reshape(shape)


# Bytes hash and compare exactly: -0.0 is not 0.0, and NaN is itself.
CONSTANT = Primitive("constant", lambda data, shape, dtype: (shape, dtype), _constant_value, kind=Kind.LEAF)
EXTENT = Primitive("extent", lambda extent, dtype: ((), dtype), None, kind=Kind.LEAF)
IOTA = Primitive("iota", lambda count: ((count,), int64), lambda count: np.arange(count, dtype=int64), kind=Kind.LEAF)


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """A number, an extent or a NumPy array as a tensor. A number without a dtype is weak."""
    if isinstance(value, Dim):
        tensor = EXTENT.bind(extent=value, dtype=dtype or int64)
    else:
        array = np.asarray(value) if dtype is None else convert(value, dtype)
        if array.dtype == object:  # an int beyond 64 bits
            array = array.astype(float64)
        tensor = CONSTANT.bind(data=array.tobytes(), shape=array.shape, dtype=array.dtype)
    tensor.weak = dtype is None and not isinstance(value, np.ndarray)
    return tensor


def value_of(tensor: Tensor) -> np.ndarray | None:
    """The read-only value of a constant; None for any other tensor."""
    return _constant_value(**tensor.params) if tensor.primitive is CONSTANT else None


def iota(count: Extent) -> Tensor:
    """0, 1, … count - 1, as int64."""
    return IOTA.bind(count=count)
