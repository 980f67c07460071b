"""Quantized operators. Products are summed in float64, which holds them exactly."""

from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import DType, extremes, float32, float64, int32, is_float, uint8
from glueball.core.extents import normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.onnx.element_types import converted, dtype_of, integer_limits
from glueball.ops.onnx.rules import RULES, rule
from glueball.ops.onnx.windows import convolve, sliding


def _spread(values: Tensor, like: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the whole tensor, for each index along `axis` or for each block, made to broadcast."""
    if values.size == 1:
        return p.reshape(values, ())
    axis = normalize_axis(axis, like.ndim)
    if block_size:
        return p.take(values, p.iota(like.shape[axis]) / block_size, axis)
    return p.reshape(values, (values.size, *[1] * (like.ndim - axis - 1))) if values.ndim == 1 else values


def _centered(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0, dtype: DType = float64) -> Tensor:
    return p.cast(x, dtype) if zero is None else p.cast(x, dtype) - p.cast(_spread(zero, x, axis, block_size), dtype)


@rule("QuantizeLinear")
def _quantize(
    x: Tensor,
    scale: Tensor,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0] = 0,
    saturate: int = 1,  # integers always do
) -> Tensor:
    dtype = dtype_of(output_dtype) if output_dtype else uint8 if zero is None else zero.dtype
    steps = p.widen(p.cast(x, scale.dtype) / _spread(scale, x, axis, block_size))
    steps = steps if is_float(dtype) else p.rint(steps)
    steps = steps if zero is None else steps + p.cast(_spread(zero, x, axis, block_size), steps.dtype)
    if is_float(dtype):
        return converted(steps, output_dtype, bool(saturate))
    return p.cast(p.clip(steps, *(integer_limits(output_dtype) if output_dtype else extremes(dtype))), dtype)


@rule("DequantizeLinear")
def _dequantize(
    x: Tensor, scale: Tensor, zero: Any = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    result = _centered(x, zero, axis, block_size, float32) * p.widen(_spread(scale, x, axis, block_size))
    return p.cast(result, dtype_of(output_dtype) if output_dtype else scale.dtype)


@rule("MatMulInteger")
def _integer_product(a: Tensor, b: Tensor, a_zero: Any = None, b_zero: Any = None) -> Tensor:
    return p.cast(RULES["MatMul"].body(_centered(a, a_zero, -2), _centered(b, b_zero, -1)), int32)


@rule("ConvInteger")
@sliding
def _integer_convolution(
    x: Tensor, weight: Tensor, x_zero: Any = None, weight_zero: Any = None, *, group: int = 1, **geometry: Any
) -> Tensor:
    sums = convolve(_centered(x, x_zero, 1), _centered(weight, weight_zero, 0), group=group, **geometry)
    return p.cast(sums, int32)


def _requantized(sums: Tensor, factor: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return _quantize(p.cast(sums, float64) * p.cast(factor, float64), p.cast(scale, float64), zero)


@rule("QLinearMatMul")
def _quantized_product(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    factor = p.widen(_spread(a_scale, a, -2)) * p.widen(_spread(b_scale, b, -1))
    return _requantized(_integer_product(a, b, a_zero, b_zero), factor, scale, zero)


@rule("QLinearConv")
@sliding
def _quantized_convolution(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, weight: Tensor, weight_scale: Tensor, weight_zero: Tensor,
    scale: Tensor, zero: Tensor, bias: Any = None, *, group: int = 1, **geometry: Any,
) -> Tensor:  # fmt: skip
    sums = _integer_convolution(x, weight, x_zero, weight_zero, group=group, **geometry)
    sums = sums if bias is None else sums + _spread(bias, sums, 1)
    return _requantized(sums, _spread(x_scale, x, 1) * _spread(weight_scale, sums, 1), scale, zero)
