"""Pooling in one to three dimensions."""

import functools
from typing import Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType
from glueball.core.errors import require
from glueball.core.extents import Shape, is_known, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.nn.checks import real
from glueball.ops.nn.convolution import Layout, channels_first, in_layout, window_of
from glueball.ops.record import operator


def _extended(window: p.Window, space: Shape, convention: str) -> p.Window:
    """The window with the further padding at the end that rounding the number of places up calls for."""
    if convention == "valid":
        return window
    require(convention == "full" or not any(window.before), "pooling_convention='same' takes no pad")
    window._replace(kernel=(1,) * len(window.kernel) if convention == "same" else window.kernel).places(space)
    after = []
    for extent, kernel, stride, pad in zip(space, window.kernel, window.stride, window.before):
        span = extent + 2 * pad - kernel if convention == "full" else extent - 1
        steps = (span + stride - 1) // stride if convention == "full" else span // stride
        missing = steps * stride + kernel - extent - pad
        enough = pad + stride - 1 if convention == "full" else kernel - 1  # gives those places for every extent
        after.append(max(missing, pad) if is_known(missing) else enough)
    return window._replace(after=tuple(after))


def _divisor(window: p.Window, declared: Ints, space: Shape, count_pad: bool, dtype: DType) -> Tensor | int:
    """How many elements each place averages over. Padding beyond the declared one never counts."""
    if window.after == declared and (count_pad or not any(declared)):
        return size_of(window.kernel)
    if not is_known(*space):
        counted = p.pad(p.full((1, 1, *space), 1, dtype), [(0, 0), (0, 0), *zip(declared, declared)], int(count_pad))
        beyond = tuple(after - pad for after, pad in zip(window.after, declared))
        return p.maximum(p.sum_pool(counted, window._replace(before=(0,) * len(space), after=beyond)), 1)
    counts = []
    for extent, places, kernel, stride, pad in zip(space, window.places(space), window.kernel, window.stride, declared):
        starts = np.arange(places) * stride - pad
        low, high = (-pad, int(extent) + pad) if count_pad else (0, int(extent))
        counts.append(np.maximum(np.minimum(starts + kernel, high) - np.maximum(starts, low), 1))
    return p.constant(functools.reduce(np.multiply.outer, counts), dtype)


def _root(total: Tensor, degree: int) -> Tensor:
    """The real root, with the sign of `total`. At 0 its gradient is 0, so that a window of zeros gives no NaN."""
    if degree == 1:
        return total
    magnitude = p.where(p.equal(total, 0), 1, p.absolute(total))
    return p.sign(total) * (p.sqrt(magnitude) if degree == 2 else magnitude ** (1 / degree))


@operator("Pooling", "_npx_pooling")
def pooling(
    data: Tensor,
    *,
    kernel: Ints = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["valid", "full", "same"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Tensor:
    """The maximum, mean, sum or p-norm of each window, or of each whole channel with `global_pool`.

    `valid` rounds the number of windows down, `full` rounds it up, and `same` gives ceil(extent / stride).
    """
    require(3 <= data.ndim <= 5, "the data must have 3 to 5 dimensions")
    require(data.dtype.kind != "b", "the data must be numbers, not booleans")
    x = channels_first(data, layout)
    if pool_type in ("avg", "lp"):
        x = real(x)
    if pool_type == "lp":
        require(p_value is not None and p_value > 0, "pool_type='lp' needs a positive p_value")
        x = x**p_value
    if global_pool:
        reduce = {"max": p.reduce_max, "avg": p.mean}.get(pool_type, p.reduce_sum)
        pooled = reduce(x, range(2, x.ndim), keepdims=True)
    else:
        if len(pad) == 2 * len(kernel) and len(set(pad)) == 1:  # one for each side, as GluonCV's DropBlock gives it
            pad = pad[: len(kernel)]
        # MXNet's `same` asks for a pad of three zeros, whatever the kernel.
        declared = window_of(kernel, stride, (), pad if any(pad) else ())
        window = _extended(declared, x.shape[2:], pooling_convention)
        pooled = p.max_pool(x, window) if pool_type == "max" else p.sum_pool(x, window)
        if pool_type == "avg":
            pooled = pooled / _divisor(window, declared.before, x.shape[2:], count_include_pad is not False, x.dtype)
    if pool_type == "lp" and p_value:
        pooled = _root(pooled, p_value)
    return in_layout(p.cast(pooled, data.dtype), layout)


@operator("Pooling_v1")
def pooling_v1(
    data: Tensor,
    *,
    kernel: Ints = (),
    pool_type: Literal["max", "avg", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["valid", "full"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
) -> Tensor:
    """The older `Pooling`: its padding is zeros, which can be the maximum, and a mean always divides by the kernel."""
    if global_pool:
        return pooling(data, pool_type=pool_type, global_pool=True)
    window = window_of(kernel, stride, (), pad)
    require(data.ndim == len(kernel) + 2, f"kernel {kernel} needs {len(kernel) + 2}-d data")
    padded = p.pad(real(data), [(0, 0), (0, 0), *zip(window.before, window.after)])
    kind: Literal["max", "sum"] = "max" if pool_type == "max" else "sum"
    pooled = pooling(padded, kernel=kernel, pool_type=kind, pooling_convention=pooling_convention, stride=stride)
    return p.cast(pooled / size_of(kernel) if pool_type == "avg" else pooled, data.dtype)
