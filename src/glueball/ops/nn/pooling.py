"""Pooling in one to three dimensions."""

import functools
from typing import Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType
from glueball.core.errors import require
from glueball.core.extents import Shape, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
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
        after.append(max(missing, pad) if isinstance(missing, int) else missing)
    return window._replace(after=tuple(after))


def _divisor(window: p.Window, declared: Ints, space: Shape, count_pad: bool, dtype: DType) -> Tensor | int:
    """How many elements each place averages over. Padding beyond the declared one never counts."""
    if window.after == declared and (count_pad or not any(declared)):
        return size_of(window.kernel)
    counts = []
    for extent, places, kernel, stride, pad in zip(space, window.places(space), window.kernel, window.stride, declared):
        starts = np.arange(places) * stride - pad
        low, high = (-pad, int(extent) + pad) if count_pad else (0, int(extent))
        counts.append(np.maximum(np.minimum(starts + kernel, high) - np.maximum(starts, low), 1))
    return p.constant(functools.reduce(np.multiply.outer, counts), dtype)


@operator("Pooling", "Pooling_v1", "_npx_pooling")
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
    x = channels_first(data, layout)
    if pool_type == "lp":
        require(p_value is not None and p_value > 0, "pool_type='lp' needs a positive p_value")
        x = x**p_value
    if global_pool:
        reduce = {"max": p.reduce_max, "avg": p.mean}.get(pool_type, p.reduce_sum)
        pooled = reduce(x, range(2, x.ndim), keepdims=True)
    else:
        declared = window_of(kernel, stride, (), pad)
        window = _extended(declared, x.shape[2:], pooling_convention)
        pooled = p.max_pool(x, window) if pool_type == "max" else p.sum_pool(x, window)
        if pool_type == "avg":
            pooled = pooled / _divisor(window, declared.before, x.shape[2:], count_include_pad is not False, x.dtype)
    return in_layout(pooled ** (1 / p_value) if pool_type == "lp" and p_value else pooled, layout)
