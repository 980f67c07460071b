"""Making arrays."""

from typing import Any

import numpy as np

from glueball.core.dtypes import DType, as_dtype, float32
from glueball.core.errors import InvalidValue, OutOfMemory
from glueball.ops.attributes import parse_int, tuple_of
from mxnet._frontend.imperative import apply
from mxnet.base import numeric_types
from mxnet.context import Context, current_context, device_of
from mxnet.ndarray import sparse
from mxnet.ndarray.ndarray import NDArray
from mxnet.util import is_np_shape

__all__ = ["arange", "array", "empty", "eye", "full", "linspace", "ones", "zeros"]

_parse_extents = tuple_of(parse_int, "a shape must be an integer or a tuple of integers")


def _shape(shape: Any) -> tuple[int, ...]:
    extents = _parse_extents(shape)
    if min(extents, default=0) < 0:
        raise InvalidValue(f"the shape {extents} has a negative extent")
    return extents


def _filled_shape(shape: Any) -> tuple[int, ...]:
    extents = _shape(shape)
    if not is_np_shape() and (not extents or 0 in extents):
        raise InvalidValue(f"the shape {extents} counts as unknown; for 0-d and empty arrays, use mx.np_shape()")
    return extents


def _dtype(dtype: Any) -> DType:
    return float32 if dtype is None else as_dtype(dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of an array or of nested lists. Anything but an NDArray becomes float32 unless `dtype` is given."""
    if isinstance(source_array, sparse.BaseSparseNDArray) or hasattr(source_array, "tocsr"):
        return sparse.array(source_array, ctx, dtype)
    if isinstance(source_array, NDArray):
        source = source_array.as_nd_ndarray()
        return source.astype(source.dtype if dtype is None else dtype).as_in_context(ctx or current_context())
    try:
        values = np.asarray(source_array)
        if values.dtype.kind not in "biuf":
            values = values.astype(_dtype(dtype))
    except (TypeError, ValueError) as error:
        raise TypeError(f"an array is made from numbers in lists of equal lengths: {error}") from None
    except MemoryError:
        raise OutOfMemory(f"out of memory: the {type(source_array).__name__} is too long for an array") from None
    return NDArray._from_values(values, _dtype(dtype), device_of(ctx))


def empty(shape: Any, ctx: Context | None = None, dtype: Any = None, stype: str | None = None) -> NDArray:
    """An array whose elements are not set."""
    if stype not in (None, "default"):
        return sparse.empty(stype, shape, ctx, dtype)
    return NDArray._empty(_shape(shape), _dtype(dtype), device_of(ctx))


def zeros(
    shape: Any, ctx: Context | None = None, dtype: Any = None, stype: str | None = None, **kwargs: Any
) -> NDArray:
    """An array of zeros, float32 by default."""
    if stype in (None, "default"):
        return apply("_zeros", NDArray, shape=_filled_shape(shape), ctx=ctx, dtype=dtype, **kwargs)
    return sparse.zeros(stype, shape, ctx, dtype, **kwargs)


def ones(shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    """An array of ones, float32 by default."""
    return apply("_ones", NDArray, shape=_filled_shape(shape), ctx=ctx, dtype=dtype, **kwargs)


def full(shape: Any, val: Any, ctx: Context | None = None, dtype: Any = np.float32, out: Any = None) -> NDArray:
    """An array with `val` everywhere. That is a number, or an array that broadcasts to the shape."""
    if out is not None and dtype is np.float32:  # the default gives way
        dtype = out.dtype
    if not isinstance(val, (str, *numeric_types)):
        out = empty(_filled_shape(shape), ctx, dtype) if out is None else out
        out[...] = val
        return out
    return apply("_full", NDArray, shape=_filled_shape(shape), value=val, ctx=ctx, dtype=dtype, out=out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: Any = np.float32,
) -> NDArray:
    """The numbers from `start` up to `stop`, `step` apart and each `repeat` times. Without `stop`: 0 to `start`."""
    if infer_range and stop is None:
        raise InvalidValue("arange: only a graph can infer the range; give stop")
    return apply("_arange", NDArray, start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=dtype)


def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, ctx: Context | None = None, dtype: Any = np.float32
) -> NDArray:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last of them if `endpoint` is set."""
    return apply("_linspace", NDArray, start=start, stop=stop, num=num, endpoint=endpoint, ctx=ctx, dtype=dtype)


def eye(N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    """An N by M matrix (square if M is 0) with ones on the diagonal that lies `k` above the main one."""
    return apply("_eye", NDArray, N=N, M=M, k=k, ctx=ctx, dtype=dtype, **kwargs)
