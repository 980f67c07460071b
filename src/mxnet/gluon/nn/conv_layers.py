"""Convolution and padding layers. The pooling layers can be imported from here too."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._windows import Extents, checked_rank, per_axis
from mxnet.gluon.nn.activations import Activation
from mxnet.gluon.nn.pool_layers import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
    _Pooling,  # noqa: F401
)

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "ReflectionPad2D",
]


class _Conv(HybridBlock):
    """A convolution or, with `op_name="Deconvolution"`, a transposed one whose output is enlarged by `adj`."""

    _spatial_rank: int | None = None

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents,
        padding: Extents,
        dilation: Extents,
        groups: int,
        layout: str,
        in_channels: int = 0,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        op_name: str = "Convolution",
        adj: Extents | None = None,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        rank = checked_rank(layout, self._spatial_rank)
        if groups < 1 or channels % groups or max(in_channels, 0) % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} input and {channels} output channels")
        self._channels, self._in_channels = channels, in_channels
        self._op_name = op_name.capitalize()  # subclasses written for npx pass the names that it uses
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis("kernel_size", kernel_size, rank),
            "stride": per_axis("strides", strides, rank),
            "dilate": per_axis("dilation", dilation, rank),
            "pad": per_axis("padding", padding, rank),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": layout,
        }
        if adj is not None:
            self._kwargs["adj"] = per_axis("output_padding", adj, rank)
        self.weight = self.params.get(
            "weight", shape=self._weight_shape(), init=weight_initializer, allow_deferred_init=True
        )
        self.bias = None
        if use_bias:
            self.bias = self.params.get("bias", shape=(channels,), init=bias_initializer, allow_deferred_init=True)
        with self.name_scope():
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")

    def _weight_shape(self) -> tuple[int, ...]:
        """The weight is laid out like the data, with one side's channels for N and a group of the other's for C."""
        whole, grouped = self._channels, self._in_channels
        if self._op_name == "Deconvolution":
            whole, grouped = grouped, whole
        shape = [whole, *self._kwargs["kernel"]]
        shape.insert(self._kwargs["layout"].index("C"), grouped // self._kwargs["num_group"])
        return tuple(shape)

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        inputs = (x, weight) if bias is None else (x, weight, bias)
        y = getattr(flavoured(F, x), self._op_name)(*inputs, **self._kwargs, name="fwd")
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        settings, shape = self._kwargs, self.weight.shape
        inputs, outputs = shape[settings["layout"].index("C")], shape[0]
        if self._op_name == "Deconvolution":
            inputs, outputs = outputs, inputs
        shown = [f"{inputs or None} -> {outputs}", f"kernel_size={settings['kernel']}", f"stride={settings['stride']}"]
        for label, key, usual in (("padding", "pad", 0), ("dilation", "dilate", 1), ("output_padding", "adj", 0)):
            if any(extent != usual for extent in settings.get(key, ())):
                shown.append(f"{label}={settings[key]}")
        if settings["num_group"] > 1:
            shown.append(f"groups={settings['num_group']}")
        if self.bias is None:
            shown.append("bias=False")
        if self.act is not None:
            shown.append(repr(self.act))
        return f"{type(self).__name__}({', '.join(shown)})"


class Conv1D(_Conv):
    """A convolution over sequences; see `Conv2D`."""

    _spatial_rank = 1

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = 1,
        padding: Extents = 0,
        dilation: Extents = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout, in_channels
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(*geometry, activation, *weights, **kwargs)


class Conv2D(_Conv):
    """A convolution over images, with `channels` filters.

    An extent `n` becomes `(n + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1`. With `groups`, each
    share of the filters sees only its share of the input channels. `in_channels` is found from the first input if it
    is left at 0.
    """

    _spatial_rank = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout, in_channels
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(*geometry, activation, *weights, **kwargs)


class Conv3D(_Conv):
    """A convolution over volumes; see `Conv2D`."""

    _spatial_rank = 3

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1, 1),
        padding: Extents = (0, 0, 0),
        dilation: Extents = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout, in_channels
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(*geometry, activation, *weights, **kwargs)


class Conv1DTranspose(_Conv):
    """A transposed convolution over sequences; see `Conv2DTranspose`."""

    _spatial_rank = 1

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = 1,
        padding: Extents = 0,
        output_padding: Extents = 0,
        dilation: Extents = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout, in_channels
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(*geometry, activation, *weights, "Deconvolution", output_padding, **kwargs)
        self.outpad = self._kwargs["adj"]


class Conv2DTranspose(_Conv):
    """A transposed convolution over images: the gradient of `Conv2D` with respect to its input.

    An extent `n` becomes `(n - 1) * strides - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding`.
    """

    _spatial_rank = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        output_padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout, in_channels
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(*geometry, activation, *weights, "Deconvolution", output_padding, **kwargs)
        self.outpad = self._kwargs["adj"]


class Conv3DTranspose(_Conv):
    """A transposed convolution over volumes; see `Conv2DTranspose`."""

    _spatial_rank = 3

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = (1, 1, 1),
        padding: Extents = (0, 0, 0),
        output_padding: Extents = (0, 0, 0),
        dilation: Extents = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = channels, kernel_size, strides, padding, dilation, groups, layout, in_channels
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(*geometry, activation, *weights, "Deconvolution", output_padding, **kwargs)
        self.outpad = self._kwargs["adj"]


class ReflectionPad2D(HybridBlock):
    """Pads NCHW images with their own mirror image: by one number all round, or as `Pad`'s eight `pad_width`."""

    def __init__(self, padding: int | Sequence[int] = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = per_axis("padding", padding, 8)
        self._padding = widths if isinstance(padding, Sequence) else (0, 0, 0, 0, *widths[4:])

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).pad(x, mode="reflect", pad_width=self._padding)
