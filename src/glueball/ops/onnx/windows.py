"""Convolution and pooling."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from glueball.core import primitives  # for the rules that have an attribute `p`
from glueball.core import primitives as p
from glueball.core.dtypes import extremes, float32, int64, is_float
from glueball.core.extents import Shape, size_of
from glueball.core.primitives.assignment import assign_rows
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import Value, ints, rule
from glueball.ops.record import find_operator

Sizes = Sequence[int] | None
AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def _halves(totals: Sequence[int], auto_pad: str) -> list[int]:
    before = [total // 2 if auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
    return [*before, *(total - first for total, first in zip(totals, before))]


def _spans(window: p.Window) -> list[int]:
    return [(kernel - 1) * dilation + 1 for kernel, dilation in zip(window.kernel, window.dilation)]


def _window(
    space: Shape,
    *,
    kernel_shape: Sizes = None,
    strides: Sizes = None,
    dilations: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
) -> p.Window:
    rank = len(space)
    window = p.Window(tuple(kernel_shape or ()), tuple(strides or [1] * rank), tuple(dilations or [1] * rank), (), ())
    if auto_pad.startswith("SAME"):
        totals = [max(span - 1 - (int(n) - 1) % step, 0) for n, step, span in zip(space, window.stride, _spans(window))]
        pads = _halves(totals, auto_pad)
    pads = pads or [0] * 2 * rank
    return window._replace(before=tuple(pads[:rank]), after=tuple(pads[rank:]))


def sliding(body: Callable[..., Any]) -> Callable[..., Any]:
    """Declares that a function's `**geometry` are the attributes of `_window`."""
    own = list(inspect.signature(body).parameters.values())[:-1]
    shared = list(inspect.signature(_window).parameters.values())[1:]
    body.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return body


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    return p.reshape(values, (values.size, *[1] * (like.ndim - 2)))


@rule("Conv")
@sliding
def convolve(x: Tensor, weight: Tensor, bias: Any = None, *, group: int = 1, **geometry: Any) -> Tensor:
    geometry.setdefault("kernel_shape", weight.shape[2:])
    result = p.convolution(x, weight, _window(x.shape[2:], **geometry), group)
    return result if bias is None else result + per_channel(bias, result)


@rule("DeformConv")
@sliding
def _deformable_convolution(
    x: Tensor, weight: Tensor, offset: Tensor, bias: Any = None, mask: Any = None, *, group: int = 1,
    offset_group: int = 1, **geometry: Any,
) -> Tensor:  # fmt: skip
    """MXNet's second version, which fades to zero at the border as this does; so the padding may come first."""
    geometry.setdefault("kernel_shape", weight.shape[2:])
    window = _window(x.shape[2:], **geometry)
    if mask is None:
        mask = p.full((offset.shape[0], offset.shape[1] // 2, *offset.shape[2:]), 1, x.dtype)
    padded = p.pad(x, [(0, 0), (0, 0), *zip(window.before, window.after)])
    sizes = {"kernel": window.kernel, "stride": window.stride, "dilate": window.dilation, "num_filter": weight.shape[0]}
    convolve = find_operator("_contrib_ModulatedDeformableConvolution").body
    return convolve(padded, offset, mask, weight, bias, num_group=group, num_deformable_group=offset_group, **sizes)


@rule("ConvTranspose")
@sliding
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    *,
    group: int = 1,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    **geometry: Any,
) -> Tensor:
    space, auto_pad = x.shape[2:], geometry.pop("auto_pad", "NOTSET")
    geometry.setdefault("kernel_shape", weight.shape[2:])
    window, rank = _window(space, **geometry), len(space)
    reached = [(extent - 1) * step + span for extent, step, span in zip(space, window.stride, _spans(window))]
    whole = [extent + more for extent, more in zip(reached, output_padding or [0] * rank)]
    pads = [*window.before, *window.after]
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-rank:] if output_shape else [n * step for n, step in zip(space, window.stride)]
        pads = _halves([max(int(have - want), 0) for have, want in zip(whole, wanted)], auto_pad)
        whole = [max(have, want) for have, want in zip(whole, wanted)]
    # What no window reaches at the end is zeros; elsewhere the padding is cut off by the primitive.
    after = [cut - (have - near) for cut, have, near in zip(pads[rank:], whole, reached)]
    window = window._replace(before=tuple(pads[:rank]), after=tuple(max(cut, 0) for cut in after))
    kept = tuple(extent - first - last for extent, first, last in zip(reached, window.before, window.after))
    result = p.convolution_data_gradient(x, weight, window, group, kept)
    if min(after) < 0:
        result = p.pad(result, [(0, 0), (0, 0), *((0, max(-cut, 0)) for cut in after)])
    return result if bias is None else result + per_channel(bias, result)


def _rounded_up(window: p.Window, space: Shape, ceil_mode: int) -> p.Window:
    """With the padding that a last, partial window needs. No window starts in the padding."""
    if not ceil_mode:
        return window
    after = []
    for extent, span, step, first, last in zip(map(int, space), _spans(window), window.stride, *window[3:]):
        start = -((span - extent - first - last) // step) * step
        after.append(last if start >= extent + first else max(last, start + span - extent - first))
    return window._replace(after=tuple(after))


def _taps(x: Tensor, window: p.Window, fill: Any) -> list[Tensor]:
    padded, places = p.pad(x, [(0, 0), (0, 0), *zip(window.before, window.after)], fill), window.places(x.shape[2:])
    starts = (ints(np.multiply(tap, window.dilation)) for tap in np.ndindex(window.kernel))
    return [p.strided_slice(padded, (0, 0, *at), (*x.shape[:2], *places), (1, 1, *window.stride)) for at in starts]


@rule("MaxPool")
@sliding
def _max_pool(x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, outputs: int, **geometry: Any) -> list[Tensor]:
    window = _rounded_up(_window(x.shape[2:], **geometry), x.shape[2:], ceil_mode)
    if outputs == 1:
        return [p.cast(p.max_pool(x if is_float(x.dtype) else p.cast(x, float32), window), x.dtype)]
    order = (0, 1, *range(x.ndim - 1, 1, -1)) if storage_order else range(x.ndim)
    numbered = p.transpose(p.reshape(p.iota(x.size), [x.shape[axis] for axis in order]), order)
    taps = zip(_taps(x, window, extremes(x.dtype)[0]), _taps(numbered, window, -1))
    largest, found = next(taps)
    for value, index in taps:
        wins = (value > largest) | (found < 0)
        largest, found = p.where(wins, value, largest), p.where(wins, index, found)
    return [largest, found]


@rule("MaxUnpool")
@sliding
def _max_unpool(x: Tensor, indices: Tensor, output_shape: Value = None, **geometry: Any) -> Tensor:
    window = _window(x.shape[2:], **geometry)
    space = [(n - 1) * step + kernel - first - last for n, kernel, step, _, first, last in zip(x.shape[2:], *window)]
    shape = (*x.shape[:2], *space) if output_shape is None else ints(output_shape)
    flat = p.full((size_of(shape), 1), 0, x.dtype)
    return p.reshape(assign_rows(flat, p.reshape(x, (x.size, 1)), p.reshape(p.cast(indices, int64), (x.size,))), shape)


@rule("Col2Im")
def _col2im(
    x: Tensor, image: Value, block: Value, *, strides: Sizes = None, dilations: Sizes = None, pads: Sizes = None
) -> Tensor:
    space, taps = tuple(ints(image)), size_of(ints(block))
    window = _window(space, kernel_shape=ints(block), strides=strides, dilations=dilations, pads=pads)
    # Each tap's filter is 1 at its own place in the block.
    filters = p.constant(np.eye(taps).reshape(taps, 1, *window.kernel), x.dtype)
    columns = p.reshape(x, (x.shape[0] * (x.shape[1] // taps), taps, *window.places(space)))
    images = p.convolution_data_gradient(columns, filters, window, 1, space)
    return p.reshape(images, (x.shape[0], x.shape[1] // taps, *space))


@rule("AveragePool")
@sliding
def _average_pool(x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **geometry: Any) -> Tensor:
    stated = _window(x.shape[2:], **geometry)
    window = counting = _rounded_up(stated, x.shape[2:], ceil_mode)
    counted = x.shape[2:]
    if count_include_pad:  # but not what `ceil_mode` adds
        counted, more = stated.padded_space(counted), tuple(ints(np.subtract(window.after, stated.after)))
        counting = window._replace(before=(0,) * len(more), after=more)
    return p.sum_pool(x, window) / p.sum_pool(p.full((1, 1, *counted), 1, x.dtype), counting)


@rule("LpPool")
@sliding
def _lp_pool(x: Tensor, *, ceil_mode: int = 0, p: int = 2, **geometry: Any) -> Tensor:
    window = _rounded_up(_window(x.shape[2:], **geometry), x.shape[2:], ceil_mode)
    return lp_norm(x, p, lambda powers: primitives.sum_pool(powers, window))


def lp_norm(x: Tensor, order: int, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    return add_up(p.absolute(x) ** order) ** (1 / order)


rule("GlobalAveragePool")(lambda x: p.mean(x, range(2, x.ndim), True))
rule("GlobalMaxPool")(lambda x: p.reduce_max(x, range(2, x.ndim), True))
rule("GlobalLpPool")(lambda x, *, p=2: lp_norm(x, p, lambda y: primitives.reduce_sum(y, range(2, x.ndim), True)))
