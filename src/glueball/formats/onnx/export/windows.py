"""Rules for convolution and pooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int32, is_float, uint8
from glueball.core.extents import Shape, size_of
from glueball.core.graph import ancestors
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, is_byte_convolution
from glueball.core.primitives.pooling import SUM_POOL
from glueball.core.tensor import Primitive, Tensor
from glueball.formats.onnx.export.native import LAYER_RULES, OPERATOR_RULES, PRIMITIVE_RULES, native
from glueball.ops.nn.convolution import channels_first, in_layout


def _geometry(window: p.Window) -> dict[str, Any]:
    return {"kernel_shape": window.kernel, "strides": window.stride, "pads": (*window.before, *window.after)}


def _core(outputs: list[Tensor], inputs: Sequence[Tensor], *primitives: Primitive) -> Tensor:
    """The first node of these primitives that a body made."""
    return next(x for x in ancestors(outputs, inputs) if x.primitive in primitives and x not in inputs)


@PRIMITIVE_RULES.add("convolution")
def _convolution(out: Tensor, *inputs: Tensor, window: p.Window, groups: int) -> Tensor:
    return native("Conv", inputs, out.type, dilations=window.dilation, group=groups, **_geometry(window))


@PRIMITIVE_RULES.add("convolution_data_gradient")
def _transposed_convolution(out: Tensor, *inputs: Tensor, window: p.Window, groups: int, space: Shape) -> Tensor:
    surplus = [
        (count - 1) * stride + (kernel - 1) * dilation + 1 - before - extent
        for count, extent, kernel, stride, dilation, before in zip(inputs[0].shape[2:], space, *window[:4])
    ]
    geometry = _geometry(window._replace(after=tuple(max(one, 0) for one in surplus)))
    extra = tuple(max(-one, 0) for one in surplus)
    return native(
        "ConvTranspose", inputs, out.type, dilations=window.dilation, group=groups, output_padding=extra, **geometry
    )


@LAYER_RULES.add("Convolution", "Deconvolution")
def _with_bias(at: Any, outputs: list[Tensor], *inputs: Tensor) -> Tensor:
    """The body has worked out the geometry; only the bias moves into the node."""
    core = _core(outputs, inputs, CONVOLUTION, CONVOLUTION_DATA_GRADIENT)
    return in_layout(PRIMITIVE_RULES[core.primitive.name](core, *core.inputs, *inputs[2:], **core.params), at.layout)


def _integer_convolution(sums: Tensor) -> Tensor:
    """Both factors are shifted to uint8, the form that runtimes have and that does not saturate."""
    factors, window = [x.inputs[0] for x in sums.inputs], sums.params["window"]
    zeros = [p.constant(128 * (x.dtype != uint8), uint8) for x in factors]
    shifted = [x if x.dtype == uint8 else p.cast(p.cast(x, int32) + 128, uint8) for x in factors]
    options = {"dilations": window.dilation, "group": sums.params["groups"], **_geometry(window)}
    return native("ConvInteger", [*shifted, *zeros], (sums.shape, int32), **options)


@OPERATOR_RULES.add("_contrib_quantized_conv", "_contrib_quantized_fully_connected")
def _quantized_product(at: Any, outputs: list[Tensor], *inputs: Tensor) -> list[Tensor]:
    new: dict[Tensor, Tensor] = {}
    for node in ancestors(outputs, inputs):
        if node not in inputs and is_byte_convolution(node):
            new[node] = _integer_convolution(node.inputs[0])
        elif node not in inputs and any(source in new for source in node.inputs):
            new[node] = node.with_inputs([new.get(source, source) for source in node.inputs])
    return [new.get(output, output) for output in outputs]


def _is_plain(x: Tensor, window: p.Window) -> bool:
    """Whether runtimes pool like this. They refuse padding that a whole window fits into."""
    narrow = all(max(sides) < kernel for kernel, *sides in zip(window.kernel, window.before, window.after))
    return narrow and x.dtype == float32 and set(window.dilation) == {1}


def _taps(out: Tensor, x: Tensor, window: p.Window, filling: Any) -> list[Tensor]:
    """What each element of the kernel meets."""
    padded = p.pad(x, [(0, 0), (0, 0), *zip(window.before, window.after)], filling)
    starts = (np.multiply(tap, window.dilation).tolist() for tap in np.ndindex(*window.kernel))
    return [p.strided_slice(padded, (0, 0, *start), out.shape, (1, 1, *window.stride)) for start in starts]


@PRIMITIVE_RULES.add("max_pool", "sum_pool")
def _pool(out: Tensor, x: Tensor, window: p.Window) -> Tensor:
    """The window holds the padding that `pooling_convention` calls for, so ONNX's `ceil_mode` is not needed."""
    sums = out.primitive is SUM_POOL
    if _is_plain(x, window):
        if sums:
            return native("AveragePool", [x], out.type, count_include_pad=1, **_geometry(window)) * size_of(
                window.kernel
            )
        return native("MaxPool", [x], out.type, **_geometry(window))
    lowest = np.finfo(x.dtype).min if is_float(x.dtype) else np.iinfo(x.dtype).min
    taps = p.concatenate([p.expand_dims(tap, 0) for tap in _taps(out, x, window, 0 if sums else lowest)], 0)
    return p.reduce_sum(taps, 0) if sums else p.reduce_max(taps, 0)


@LAYER_RULES.add("Pooling")
def _pooling(at: Any, outputs: list[Tensor], data: Tensor) -> Tensor | None:
    x, pooled = channels_first(data, at.layout), channels_first(outputs[0], at.layout)
    if at.global_pool and at.pool_type in ("avg", "max"):
        op_type = "GlobalAveragePool" if at.pool_type == "avg" else "GlobalMaxPool"
        return in_layout(native(op_type, [x], pooled.type), at.layout)
    if at.pool_type != "avg":
        return None
    window = _core(outputs, [data], SUM_POOL).params["window"]
    counts_pad = at.count_include_pad is not False and any(window.before)
    if not _is_plain(x, window) or (counts_pad and window.after != window.before):  # only the declared padding counts
        return None
    return in_layout(
        native("AveragePool", [x], pooled.type, count_include_pad=int(counts_pad), **_geometry(window)), at.layout
    )
