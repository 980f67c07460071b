"""Convolution and its transpose, in one to three dimensions."""

from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Extent, Shape, agree, agree_shapes, is_known
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.record import operator

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
Tuning = Literal["off", "limited_workspace", "fastest"]


def is_channels_last(layout: str | None) -> bool:
    return layout is not None and layout.endswith("C")


def channels_first(x: Tensor, layout: str | None) -> Tensor:
    require(layout is None or len(layout) == x.ndim, f"layout {layout} does not describe {x.ndim} dimensions")
    return p.move_axis(x, -1, 1) if is_channels_last(layout) else x


def in_layout(x: Tensor, layout: str | None) -> Tensor:
    return p.move_axis(x, 1, -1) if is_channels_last(layout) else x


def per_axis(values: Ints, default: int, rank: int, name: str) -> Ints:
    require(len(values) in (0, rank), f"{name} {values} needs one value for each of the kernel's {rank} axes")
    return values or (default,) * rank


def window_of(kernel: Ints, stride: Ints, dilate: Ints, pad: Ints) -> p.Window:
    rank = len(kernel)
    require(1 <= rank <= 3, f"the kernel must have 1 to 3 axes, not {kernel}")
    pad = per_axis(pad, 0, rank, "pad")
    return p.Window(kernel, per_axis(stride, 1, rank, "stride"), per_axis(dilate, 1, rank, "dilate"), pad, pad)


def add_channel_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    agree_shapes(bias.shape, x.shape[1:2], "the bias must have one element for each filter")
    return x + p.reshape(bias, (1, x.shape[1], *[1] * (x.ndim - 2)))


def _channels(at: Any, data: Shape) -> Extent:
    require(len(data) == len(at.kernel) + 2, f"kernel {at.kernel} needs {len(at.kernel) + 2}-d data, not {data}")
    channels = data[-1 if is_channels_last(at.layout) else 1]
    divisible = at.num_group > 0 and (not is_known(channels) or channels % at.num_group == 0)
    require(divisible, f"num_group {at.num_group} must divide the {channels} channels of data {data}")
    require(at.num_filter % at.num_group == 0, f"num_group {at.num_group} must divide num_filter {at.num_filter}")
    return channels


def _parameter_shapes(at: Any, first: Extent, second: Extent) -> dict[str, Shape]:
    weight = (first, *at.kernel, second) if is_channels_last(at.layout) else (first, second, *at.kernel)
    return {"weight": weight, "bias": (at.num_filter,)}


def _sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    return _parameter_shapes(at, at.num_filter, _channels(at, data) // at.num_group)


def _transposed_sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    return _parameter_shapes(at, _channels(at, data), at.num_filter // at.num_group)


@operator(
    "Convolution",
    "Convolution_v1",
    "_npx_convolution",
    optional={"bias": lambda at: not at.no_bias},
    sizes=_sizes,
    precision="low",
)
def convolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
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
) -> Tensor:
    """Slide `num_filter` filters over the data. With `num_group`, each group of filters sees its share of the channels.

    The weight is (num_filter, channels / num_group, *kernel), with the channels last if the layout has them last.
    """
    window = window_of(kernel, stride, dilate, pad)
    data, weight = channels_first(data, layout), channels_first(weight, layout)
    agree_shapes(weight.shape[:1], (num_filter,), "the weight must hold num_filter filters")
    return in_layout(add_channel_bias(p.convolution(data, weight, window, num_group), bias), layout)


def _transposed_geometry(window: p.Window, places: Shape, adj: Ints, target: Ints) -> tuple[p.Window, Shape]:
    """The window and the extents of the convolution that has `places` as its result."""
    rank = len(window.kernel)
    require(len(places) == rank, f"kernel {window.kernel} needs {rank + 2}-d data")
    reach = [
        (count - 1) * stride + (kernel - 1) * dilation + 1
        for count, kernel, stride, dilation in zip(places, window.kernel, window.stride, window.dilation)
    ]
    if any(target):
        surplus = [whole - wanted for whole, wanted in zip(reach, per_axis(target, 0, rank, "target_shape"))]
        fits = min(target) > 0 and all(one >= 0 for one in surplus if is_known(one))
        require(fits, f"target_shape {target} must be positive and within {tuple(reach)}, which the kernel reaches")
        before, after = tuple((one + 1) // 2 for one in surplus), tuple(one // 2 for one in surplus)
        return window._replace(before=before, after=after), target
    adj = per_axis(adj, 0, rank, "adj")
    below_stride = all(0 <= extra < stride for extra, stride in zip(adj, window.stride))
    require(below_stride, f"adj {adj} must be at least 0 and less than the stride {window.stride}")
    space = tuple(whole - 2 * pad + extra for whole, pad, extra in zip(reach, window.before, adj))
    require(all(extent > 0 for extent in space if is_known(extent)), f"pad {window.before} leaves no output")
    return window, space


@operator(
    "Deconvolution",
    "_npx_deconvolution",
    optional={"bias": lambda at: not at.no_bias},
    sizes=_transposed_sizes,
    precision="low",
)
def deconvolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    adj: Ints = (),
    target_shape: Ints = (),
    num_filter: int,
    num_group: int = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Tensor:
    """The transpose of a convolution: each element adds its multiple of the kernel to the output, `stride` apart.

    `pad` is cut from both ends of the output and `adj` is added to the far one; `target_shape` replaces the two.
    The weight is (channels, num_filter / num_group, *kernel), with its second axis last if the channels are last.
    """
    data, weight = channels_first(data, layout), channels_first(weight, layout)
    window, space = _transposed_geometry(window_of(kernel, stride, dilate, pad), data.shape[2:], adj, target_shape)
    output = p.convolution_data_gradient(data, weight, window, num_group, space)
    agree(output.shape[1], num_filter, "the weight must hold num_filter / num_group filters for each channel")
    return in_layout(add_channel_bias(output, bias), layout)
