"""Functions that make arrays. The default dtype is float32."""

import numbers
from typing import Any

import numpy as onp

from glueball.core.errors import InvalidValue
from mxnet._api import API_2
from mxnet.context import Context
from mxnet.numpy._calls import Operand, as_operand, call, is_number, is_symbolic, or_default, require_default

# fmt: off
__all__ = [
    "arange", "blackman", "copy", "diag_indices_from", "empty", "empty_like", "eye", "full", "full_like", "hamming",
    "hanning", "identity", "indices", "linspace", "logspace", "ones", "ones_like", "zeros", "zeros_like",
]
# fmt: on


def _filled(operator: str, shape: Any, dtype: Any, order: str, ctx: Context | None, **others: Any) -> Operand:
    require_default(operator.removeprefix("_npi_"), order=(order, "C"))
    shape = (shape,) if isinstance(shape, numbers.Integral) else tuple(shape)
    if not is_symbolic() and min(shape, default=0) < 0:  # in a graph, -1 is left to inference
        raise InvalidValue(f"extents cannot be negative, as in {shape}")
    return call(
        operator, shape=shape, dtype=dtype if others.get("out") is not None else or_default(dtype), ctx=ctx, **others
    )


def zeros(shape: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None) -> Operand:
    """An array of zeros."""
    return _filled("_npi_zeros", shape, dtype, order, ctx)


def ones(shape: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None) -> Operand:
    """An array of ones."""
    return _filled("_npi_ones", shape, dtype, order, ctx)


def empty(shape: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None) -> Operand:
    """An array that is meant to be overwritten. Nothing is promised about its elements."""
    return zeros(shape, dtype, order, ctx)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None, out: Any = None
) -> Operand:
    """An array with one number everywhere, or with another array broadcast to its shape."""
    if is_number(fill_value):
        if isinstance(fill_value, (bool, onp.bool_)):
            fill_value, dtype = int(fill_value), bool if dtype is None else dtype
        return _filled("_npi_full", shape, dtype, order, ctx, value=fill_value, out=out)
    require_default("full", order=(order, "C"))
    values = as_operand(fill_value, dtype=dtype)
    values = values if dtype is None else values.astype(dtype)
    return call("_npi_broadcast_to", values if ctx is None else values.as_in_ctx(ctx), shape=shape, out=out)


def full_like(
    a: Operand, fill_value: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None, out: Any = None
) -> Operand:
    """One number everywhere, in the shape and (by default) the dtype of `a`."""
    require_default("full_like", order=(order, "C", "K", "A"))
    return call("_npi_full_like", a, fill_value=fill_value, dtype=dtype, ctx=ctx, out=out)


def zeros_like(a: Operand, dtype: Any = None, order: str = "C", ctx: Context | None = None, out: Any = None) -> Operand:
    """Zeros in the shape and (by default) the dtype of `a`."""
    return full_like(a, 0, dtype, order, ctx, out)


def ones_like(a: Operand, dtype: Any = None, order: str = "C", ctx: Context | None = None, out: Any = None) -> Operand:
    """Ones in the shape and (by default) the dtype of `a`."""
    return full_like(a, 1, dtype, order, ctx, out)


def empty_like(
    prototype: Operand, dtype: Any = None, order: str = "C", subok: bool = False, shape: Any = None
) -> Operand:
    """`empty`, in the shape and dtype of `prototype` unless others are given."""
    require_default("empty_like", subok=(subok, False, True))
    if shape is None:
        return zeros_like(prototype, dtype, order)
    # A graph knows the dtype only from the prototype. A sum would turn booleans into integers.
    zero = call("_np_max", zeros_like(prototype, dtype, order), initial=0)
    return call("_npi_broadcast_to", zero, shape=shape)


def copy(a: Operand, out: Any = None) -> Operand:
    """A copy of the array."""
    return call("_np_copy", a, out=out)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, ctx: Context | None = None) -> Operand:
    """The numbers from `start` up to `stop`, `step` apart; from 0 up to `start` if there is no `stop`."""
    if step == 0:
        raise ZeroDivisionError("arange's step cannot be 0")
    start, stop = (0, start) if stop is None else (start, stop)
    is_whole = all(isinstance(bound, numbers.Integral) for bound in (start, stop, step))
    dtype = or_default(dtype, "int64" if is_whole else "float64")
    return call("_npi_arange", start=start, stop=stop, step=step, dtype=dtype, ctx=ctx)


def _check_spacing(function: str, start: Any, stop: Any, num: Any, axis: int) -> None:
    if not (is_number(start) and is_number(stop)):
        raise NotImplementedError(f"{function} takes numbers for start and stop, not arrays")
    require_default(function, axis=(axis, 0, -1))
    if num < 0:
        raise InvalidValue(f"{function}: num cannot be negative, but it is {num}")


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`; with `retstep`, a pair of them and their spacing."""
    _check_spacing("linspace", start, stop, num, axis)
    values = call("_npi_linspace", start=start, stop=stop, num=num, endpoint=endpoint, dtype=or_default(dtype), ctx=ctx)
    gaps = num - 1 if endpoint else num
    return (values, (stop - start) / gaps if gaps > 0 else onp.nan) if retstep else values


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> Operand:
    """`base` to the power of `linspace(start, stop, num, endpoint)`."""
    _check_spacing("logspace", start, stop, num, axis)
    return call(
        "_npi_logspace", start=start, stop=stop, num=num, endpoint=endpoint, base=base, dtype=or_default(dtype), ctx=ctx
    )


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, order: str = "C", ctx: Any = None) -> Operand:
    """An N by M matrix with ones on the diagonal `k` places above the main one."""
    require_default("eye", order=(order, "C"))
    return call("_npi_eye", N=N, M=M, k=k, dtype=or_default(dtype), ctx=ctx)


def identity(n: int, dtype: Any = None, ctx: Context | None = None) -> Operand:
    """The n by n identity matrix."""
    return call("_npi_identity", shape=(n, n), dtype=or_default(dtype), ctx=ctx)


def indices(dimensions: Any, dtype: Any = onp.int64 if API_2 else onp.int32, ctx: Context | None = None) -> Operand:
    """For each axis of a grid, every point's index along it."""
    return call("_npi_indices", dimensions=tuple(dimensions), dtype=dtype, ctx=ctx)


def diag_indices_from(arr: Operand) -> Any:
    """The indices of the main diagonal: a tuple with one array for each axis, or one symbol with a row for each."""
    rows = call("_npi_diag_indices_from", arr)
    return rows if is_symbolic(rows) else tuple(rows)


def hanning(M: int, dtype: Any = None, ctx: Context | None = None) -> Operand:
    """The Hann window of M points."""
    return call("_npi_hanning", M=M, dtype=or_default(dtype), ctx=ctx)


def hamming(M: int, dtype: Any = None, ctx: Context | None = None) -> Operand:
    """The Hamming window of M points."""
    return call("_npi_hamming", M=M, dtype=or_default(dtype), ctx=ctx)


def blackman(M: int, dtype: Any = None, ctx: Context | None = None) -> Operand:
    """The Blackman window of M points."""
    return call("_npi_blackman", M=M, dtype=or_default(dtype), ctx=ctx)
