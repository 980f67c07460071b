"""Convolutions whose taps are moved by offsets that a second, ordinary convolution computes from the input."""

import math
from typing import Any

from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn import Activation
from mxnet.gluon.nn._windows import Extents, per_axis

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(HybridBlock):
    _op_name: str
    _channels_per_tap: int
    _parameter_order: tuple[str, str]  # a trainer's saved states go by position
    deformable_conv_weight: Any

    def __init__(
        self,
        channels: int,
        kernel_size: Extents = (1, 1),
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        if layout != "NCHW" or op_name not in (None, self._op_name) or adj is not None:
            raise ValueError(f"{self._op_name} has the layout NCHW, and takes no other op_name and no adj")
        kernel = per_axis("kernel_size", kernel_size, 2)
        self._tap_count = math.prod(kernel) * num_deformable_group
        offset_channels = self._channels_per_tap * self._tap_count
        if groups < 1 or any(count % groups for count in (channels, max(in_channels, 0), offset_channels)):
            raise ValueError(
                f"{groups} groups do not divide {in_channels} input, {channels} output "
                f"and {offset_channels} offset channels"
            )
        self._channels, self._in_channels = channels, in_channels
        window = {
            "kernel": kernel,
            "stride": per_axis("strides", strides, 2),
            "dilate": per_axis("dilation", dilation, 2),
            "pad": per_axis("padding", padding, 2),
            "num_group": groups,
            "layout": layout,
        }
        self._kwargs_offset = window | {"num_filter": offset_channels, "no_bias": not offset_use_bias}
        self._kwargs_deformable_conv = window | {
            "num_filter": channels,
            "no_bias": not use_bias,
            "num_deformable_group": num_deformable_group,
        }

        def declare(name: str, shape: tuple[int, ...], init: Any) -> Any:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        parts = {
            "offset": (offset_channels, offset_weight_initializer, offset_use_bias, offset_bias_initializer),
            "deformable_conv": (channels, weight_initializer, use_bias, bias_initializer),
        }
        for part in self._parameter_order:
            rows, weight_init, has_bias, bias_init = parts[part]
            shape = rows, in_channels // groups, *kernel
            setattr(self, f"{part}_weight", declare(f"{part}_weight", shape, weight_init))
            setattr(self, f"{part}_bias", declare(f"{part}_bias", (rows,), bias_init) if has_bias else None)
        with self.name_scope():
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")

    def _sampling(self, F: Any, predicted: Any) -> list[Any]:
        """The operator's inputs between the data and the weight, from the ordinary convolution's result."""
        return [predicted]

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        F = flavoured(F, x)
        sampling = self._sampling(F, F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset))
        result = getattr(F.contrib, self._op_name)(
            x, *sampling, deformable_conv_weight, deformable_conv_bias, name="fwd", **self._kwargs_deformable_conv
        )
        return result if self.act is None else self.act(result)

    def __repr__(self) -> str:
        rows, columns = self.deformable_conv_weight.shape[:2]
        window = ", ".join(f"{name}={self._kwargs_offset[name]}" for name in ("kernel", "stride", "pad", "dilate"))
        return f"{type(self).__name__}({columns or None} -> {rows}, {window})"


class DeformableConvolution(_Deformable):
    """A 2-D convolution that learns where to sample. The offsets start at zero, where it is `nn.Conv2D`.

    Each of the `num_deformable_group` groups of input channels has offsets of its own.
    """

    _op_name, _channels_per_tap = "DeformableConvolution", 2
    _parameter_order = "offset", "deformable_conv"

    def _alias(self) -> str:
        return "deformable_conv"


class ModulatedDeformableConvolution(_Deformable):
    """A `DeformableConvolution` that also learns a factor between 0 and 2 for each tap, which starts at 1."""

    _op_name, _channels_per_tap = "ModulatedDeformableConvolution", 3
    _parameter_order = "deformable_conv", "offset"

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _sampling(self, F: Any, predicted: Any) -> list[Any]:
        border = 2 * self._tap_count
        offsets, logits = (F.slice_axis(predicted, axis=1, begin=a, end=b) for a, b in ((0, border), (border, None)))
        return [offsets, 2 * F.sigmoid(logits)]
