"""Convolutions and fully connected layers of bytes, with exact int32 sums."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int8, int32
from glueball.core.errors import require
from glueball.core.extents import Shape, agree_shapes, size_of
from glueball.core.primitives.convolution import byte_convolution
from glueball.core.primitives.rounding import rounded
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.nn import convolution, dense
from glueball.ops.nn.convolution import Layout, Tuning, add_channel_bias, channels_first, in_layout, window_of
from glueball.ops.quantized.ranges import WITH_RANGE, Quantized, given
from glueball.ops.record import operator


def _input_names(at: Any) -> list[str]:
    arrays = ["data", "weight"] if at.no_bias else ["data", "weight", "bias"]
    return [*arrays, *(f"{end}_{name}" for name in arrays for end in ("min", "max"))]


def _rules(float_sizes: Callable[..., Mapping[str, Shape]]) -> dict[str, Any]:
    def sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
        return dict.fromkeys(_input_names(at)[1:], (1,)) | dict(float_sizes(at, data, None))

    def dtypes(at: Any, first: Any) -> dict[str, Any]:
        return dict.fromkeys(_input_names(at)[1:], float32) | {"weight": int8, "bias": int8}

    return {"inputs": _input_names, "outputs": WITH_RANGE, "sizes": sizes, "dtypes": dtypes, "precision": "own"}


def _operands(inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """The data, the weight, the bias in steps of their product, and the end of the sums' range."""
    count = len(inputs) // 3
    triples = list(zip(inputs[:count], inputs[count::2], inputs[count + 1 :: 2]))
    data, (weight, *bias) = given(*triples[0]), [given(*triple, (int8,)) for triple in triples[1:]]
    step = data.step * weight.step
    step = p.where(step > 0, step, bias[0].step) if bias else step  # if a factor is all zeros, the bias remains
    return data.data, weight.data, rounded(bias[0].values / step, int32) if bias else None, step * float(2**31 - 1)


@operator("_contrib_quantized_conv", **_rules(convolution._sizes))
def quantized_convolution(
    *inputs: Tensor,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> list[Tensor]:
    """`Convolution` of quantized data, weight and bias, followed by each one's range. The result is quantized int32."""
    data, weight, bias, reach = _operands(inputs)
    data, weight = channels_first(data, layout), channels_first(weight, layout)
    agree_shapes(weight.shape[:1], (num_filter,), "the weight must hold num_filter filters")
    sums = byte_convolution(data, weight, window_of(kernel, stride, dilate, pad), num_group)
    return Quantized(in_layout(add_channel_bias(sums, bias), layout), -reach, reach).outputs


@operator("_contrib_quantized_fully_connected", **_rules(dense._sizes))
def quantized_fully_connected(
    *inputs: Tensor, num_hidden: int, no_bias: bool = False, flatten: bool = True
) -> list[Tensor]:
    """`FullyConnected` of quantized data, weight and bias, followed by each one's range. The result is int32."""
    data, weight, bias, reach = _operands(inputs)
    require(data.ndim, "the data needs at least one axis")
    leading = data.shape[:1] if flatten else data.shape[:-1]
    features = size_of(data.shape[len(leading) :])
    agree_shapes(weight.shape, (num_hidden, features), "the weight must be (num_hidden, input features)")
    rows, filters = p.reshape(data, (size_of(leading), features, 1)), p.expand_dims(weight, 2)
    sums = add_channel_bias(byte_convolution(rows, filters, window_of((1,), (), (), ()), 1), bias)
    return Quantized(p.reshape(sums, (*leading, num_hidden)), -reach, reach).outputs
