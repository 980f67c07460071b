"""Convolution in one to three dimensions."""

from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree_shapes, is_known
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


def _sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    require(len(data) == len(at.kernel) + 2, f"kernel {at.kernel} needs {len(at.kernel) + 2}-d data, not {data}")
    last = is_channels_last(at.layout)
    channels = data[-1 if last else 1]
    divisible = at.num_group > 0 and (not is_known(channels) or channels % at.num_group == 0)
    require(divisible, f"num_group {at.num_group} must divide the {channels} channels of data {data}")
    share = channels // at.num_group
    weight = (at.num_filter, *at.kernel, share) if last else (at.num_filter, share, *at.kernel)
    return {"weight": weight, "bias": (at.num_filter,)}


@operator(
    "Convolution", "Convolution_v1", "_npx_convolution", optional={"bias": lambda at: not at.no_bias}, sizes=_sizes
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
