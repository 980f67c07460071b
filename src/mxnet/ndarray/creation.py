"""Making arrays."""

from typing import Any

import numpy as np

from glueball.core.dtypes import as_dtype, float32
from glueball.ops.attributes import parse_int, tuple_of
from mxnet._frontend.imperative import apply
from mxnet.context import Context, device_of
from mxnet.ndarray.ndarray import NDArray
from mxnet.util import is_np_shape

__all__ = ["array", "empty", "full", "ones", "zeros"]

_parse_shape = tuple_of(parse_int, "a shape must be an integer or a tuple of integers")


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of an array or of nested lists. Anything but an NDArray becomes float32 unless `dtype` is given."""
    if isinstance(source_array, NDArray):
        source_array, dtype = source_array._data, source_array.dtype if dtype is None else dtype
    values = source_array if isinstance(source_array, np.ndarray) else np.array(source_array)
    if values.ndim == 0 and not is_np_shape():
        values = values.reshape(1)
    return NDArray._from_values(values, float32 if dtype is None else as_dtype(dtype), device_of(ctx))


def empty(shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """An array whose elements are not set."""
    return NDArray._empty(_parse_shape(shape), float32 if dtype is None else as_dtype(dtype), device_of(ctx))


def zeros(shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    return apply("_zeros", NDArray, shape=shape, ctx=ctx, dtype=dtype, **kwargs)


def ones(shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    return apply("_ones", NDArray, shape=shape, ctx=ctx, dtype=dtype, **kwargs)


def full(shape: Any, val: float, ctx: Context | None = None, dtype: Any = np.float32, out: Any = None) -> NDArray:
    return apply("_full", NDArray, shape=shape, value=val, ctx=ctx, dtype=dtype, out=out)
