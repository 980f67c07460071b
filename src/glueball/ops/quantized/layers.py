"""The layers that stand between products in a graph that MXNet quantized. Each takes and gives arrays with ranges."""

import functools
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int8, int32, uint8
from glueball.core.errors import require
from glueball.core.extents import Shape, agree_shapes, normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Ints
from glueball.ops.nn.convolution import Layout
from glueball.ops.nn.normalization import along
from glueball.ops.nn.pooling import pooling
from glueball.ops.quantized.ranges import (
    WITH_RANGE,
    Quantized,
    calibrated,
    given,
    quantized,
    range_rules,
    reach_of,
)
from glueball.ops.record import find_operator, operator

_ONE_ARRAY = range_rules("min_data", "max_data") | {"outputs": WITH_RANGE}
_TWO_ARRAYS = range_rules("lhs_min", "lhs_max", "rhs_min", "rhs_max")
_STATISTICS = ("gamma", "beta", "moving_mean", "moving_var")


@operator("_contrib_quantized_act", **_ONE_ARRAY)
def quantized_activation(
    data: Tensor, min_data: Tensor, max_data: Tensor, *, act_type: Literal["relu"]
) -> list[Tensor]:
    """The ReLU of quantized data, with the same range."""
    return given(p.maximum(data, 0), min_data, max_data).outputs


@operator("_contrib_quantized_flatten", **_ONE_ARRAY)
def quantized_flatten(data: Tensor, min_data: Tensor, max_data: Tensor) -> list[Tensor]:
    """`Flatten` of quantized data, with the same range."""
    return given(find_operator("Flatten").body(data), min_data, max_data).outputs


@operator("_contrib_quantized_pooling", **_ONE_ARRAY)
def quantized_pooling(
    data: Tensor,
    min_data: Tensor,
    max_data: Tensor,
    *,
    kernel: Ints = (),
    pool_type: Literal["max", "avg"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["valid", "full", "same"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> list[Tensor]:
    """`Pooling` of quantized data, with the same range. Means are rounded."""
    source = given(data, min_data, max_data)
    pooled = pooling(
        p.cast(data, float32), kernel=kernel, pool_type=pool_type, global_pool=global_pool, stride=stride, pad=pad,
        pooling_convention=pooling_convention, count_include_pad=count_include_pad, layout=layout,
    )  # fmt: skip
    return source._replace(data=p.cast(p.rint(pooled), data.dtype)).outputs


def _parts(at: Any) -> list[str]:
    parts = [f"arg{index}" for index in range(at.num_args)]
    return [*parts, *(f"{part}_{end}" for part in parts for end in ("min", "max"))]


@operator("_contrib_quantized_concat", inputs=_parts, outputs=WITH_RANGE, precision="own")
def quantized_concat(*data: Tensor, num_args: int, dim: int = 1) -> list[Tensor]:
    """`Concat` of `num_args` quantized arrays, followed by each one's range. The result's range covers them all."""
    require(num_args > 0, "num_args must be positive")
    parts = list(map(given, data[:num_args], data[num_args::2], data[num_args + 1 :: 2]))
    low = functools.reduce(p.minimum, (part.low for part in parts), p.constant(0, float32))
    high = functools.reduce(p.maximum, (part.high for part in parts), p.constant(0, float32))
    dtype = int8 if any(part.data.dtype == int8 for part in parts) else uint8
    joined = p.concatenate([quantized(part.values, low, high, dtype).data for part in parts], dim)
    return Quantized(joined, low, high).outputs


@operator("_contrib_quantized_elemwise_add", outputs=WITH_RANGE, **_TWO_ARRAYS)
def quantized_add(
    lhs: Tensor,
    rhs: Tensor,
    lhs_min: Tensor,
    lhs_max: Tensor,
    rhs_min: Tensor,
    rhs_max: Tensor,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Tensor]:
    """The sum of two quantized arrays: bytes that cover the calibrated range, or else int32."""
    agree_shapes(lhs.shape, rhs.shape, "the operands must have the same shape")
    a, b = given(lhs, lhs_min, lhs_max), given(rhs, rhs_min, rhs_max)
    if ends := calibrated(min_calib_range, max_calib_range):
        return quantized(a.values + b.values, *ends, uint8 if lhs.dtype == rhs.dtype == uint8 else int8).outputs
    reach = reach_of(a.low, a.high) + reach_of(b.low, b.high)
    return quantized(a.values + b.values, -reach, reach, int32).outputs


@operator(
    "_contrib_quantized_elemwise_mul", outputs=lambda at: 1 if at.enable_float_output else WITH_RANGE, **_TWO_ARRAYS
)
def quantized_multiply(
    lhs: Tensor,
    rhs: Tensor,
    lhs_min: Tensor,
    lhs_max: Tensor,
    rhs_min: Tensor,
    rhs_max: Tensor,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    enable_float_output: bool = False,
) -> list[Tensor]:
    """The product of two quantized arrays: float32 if asked for, int8 for a calibrated range, or else int32."""
    agree_shapes(lhs.shape, rhs.shape, "the operands must have the same shape")
    a, b = given(lhs, lhs_min, lhs_max), given(rhs, rhs_min, rhs_max)
    reach = a.step * b.step * float(2**31 - 1)
    product = Quantized(p.cast(lhs, int32) * p.cast(rhs, int32), -reach, reach)
    if enable_float_output:
        return [product.values]
    ends = calibrated(min_calib_range, max_calib_range)
    return (quantized(product.values, *ends, int8) if ends else product).outputs


def _table_sizes(at: Any, *_: Shape | None) -> dict[str, Shape]:
    return {"weight": (at.input_dim, at.output_dim), "min_weight": (1,), "max_weight": (1,)}


@operator(
    "_contrib_quantized_embedding",
    outputs=WITH_RANGE,
    sizes=_table_sizes,
    dtypes=lambda at, first: {"weight": int8, "min_weight": float32, "max_weight": float32},
    precision="own",
)
def quantized_embedding(
    data: Tensor,
    weight: Tensor,
    min_weight: Tensor,
    max_weight: Tensor,
    *,
    input_dim: int,
    output_dim: int,
    dtype: DType = float32,
    sparse_grad: bool = False,
) -> list[Tensor]:
    """`Embedding` with a quantized table. The rows keep its range. `dtype` is that of the table before."""
    rows = find_operator("Embedding").body(data, weight, input_dim=input_dim, output_dim=output_dim, dtype=weight.dtype)
    return given(rows, min_weight, max_weight, (int8,)).outputs


def _statistics_sizes(at: Any, data: Shape, *_: Shape | None) -> dict[str, Shape]:
    channels = (data[normalize_axis(at.axis, len(data))],)
    return dict.fromkeys(_STATISTICS, channels) | {"min_data": (1,), "max_data": (1,)}


@operator(
    "_contrib_quantized_batch_norm",
    outputs=WITH_RANGE,
    **range_rules(*_STATISTICS, "min_data", "max_data") | {"sizes": _statistics_sizes},
)
def quantized_batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    min_data: Tensor,
    max_data: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: Literal["False", "0"] = "False",
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float,
    max_calib_range: float,
) -> list[Tensor]:
    """`BatchNorm` of quantized data by the moving statistics, as int8 that covers the calibrated range."""
    x = given(data, min_data, max_data).values
    scale, shift, mean, variance = (
        along(one, x, normalize_axis(axis, x.ndim)) for one in (gamma, beta, moving_mean, moving_var)
    )
    normalized = (x - mean) * ((1 if fix_gamma else scale) / p.sqrt(variance + eps)) + shift
    low, high = (p.constant(end, float32) for end in (min_calib_range, max_calib_range))
    return quantized(normalized, low, high, int8).outputs
