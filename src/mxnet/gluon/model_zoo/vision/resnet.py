"""Residual networks (He et al. 2015), and their second version, which normalizes before each convolution."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    chain,
    conv,
    imagenet_stem,
    look_up,
    norm_relu,
    variant,
    with_weights,
)

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
]


class _Unit(HybridBlock):
    """A residual unit. With `downsample`, a strided projection takes the place of the plain shortcut."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._add_branch(self._convolutions(channels, stride, in_channels))
        self.downsample = self._shortcut(conv(channels, 1, stride, in_channels=in_channels)) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [conv(channels, 3, stride, in_channels=in_channels), conv(channels, 3, in_channels=channels)]

    def _add_branch(self, convolutions: list[nn.Conv2D]) -> None:
        raise NotImplementedError

    def _shortcut(self, projection: nn.Conv2D) -> HybridBlock:
        return projection


class _UnitV1(_Unit):
    _shortcut_first = False  # the order of the sum decides the order of an exported graph's arguments

    def _add_branch(self, convolutions: list[nn.Conv2D]) -> None:
        *inner, last = convolutions
        self.body = chain(*(layer for each in inner for layer in (each, *norm_relu())), last, nn.BatchNorm())

    def _shortcut(self, projection: nn.Conv2D) -> HybridBlock:
        return chain(projection, nn.BatchNorm())

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        branch, shortcut = self.body(x), x if self.downsample is None else self.downsample(x)
        total = shortcut + branch if self._shortcut_first else branch + shortcut
        return flavoured(F, x).Activation(total, act_type="relu")


class _UnitV2(_Unit):
    def _add_branch(self, convolutions: list[nn.Conv2D]) -> None:
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for number in range(1, self._depth + 1):
            activated = flavoured(F, x).Activation(getattr(self, f"bn{number}")(x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(activated)
            x = getattr(self, f"conv{number}")(activated)
        return x + shortcut


class BasicBlockV1(_UnitV1):
    """Two 3x3 convolutions beside a shortcut, as in ResNet-18 and -34."""

    _shortcut_first = True


class BottleneckV1(_UnitV1):
    """A 3x3 convolution on a quarter of the channels between two 1x1 ones, beside a shortcut."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        # The biases change nothing before a BatchNorm, but the published weights have them.
        return [
            conv(narrow, 1, stride, use_bias=True),
            conv(narrow, 3, in_channels=narrow),
            conv(channels, 1, use_bias=True),
        ]


class BasicBlockV2(_UnitV2):
    """`BasicBlockV1` with each normalization and rectifier before its convolution."""


class BottleneckV2(_UnitV2):
    """`BottleneckV1` with each normalization and rectifier before its convolution, and the stride in the middle."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [conv(narrow, 1), conv(narrow, 3, stride, in_channels=narrow), conv(channels, 1)]


class _ResNet(Classifier):
    def __init__(
        self,
        block: Callable[..., HybridBlock],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(channels) != len(layers) + 1:
            raise ValueError(f"{len(layers)} stages and the stem need {len(layers) + 1} channel counts, not {channels}")
        super().__init__(**kwargs)

        def trunk() -> Iterator[HybridBlock]:
            yield from [conv(channels[0], 3)] if thumbnail else imagenet_stem(channels[0])
            for number, depth in enumerate(layers, 1):
                inputs, outputs = channels[number - 1 : number + 1]
                stage = chain(prefix=f"stage{number}_")
                with stage.name_scope():
                    stage.add(block(outputs, min(number, 2), inputs != outputs, in_channels=inputs, prefix=""))
                    stage.add(*(block(outputs, 1, False, in_channels=outputs, prefix="") for _ in range(depth - 1)))
                yield stage

        with self.name_scope():
            self.features = chain(*self._around(trunk()))
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _around(self, trunk: Iterator[HybridBlock]) -> list[HybridBlock]:
        """All feature layers. The trunk's are made as they are taken, so those before them are numbered first."""
        raise NotImplementedError


class ResNetV1(_ResNet):
    """Stages of `layers[i]` units of class `block`, with `channels[i + 1]` channels, after a stem with `channels[0]`.

    With `thumbnail`, the stem is one 3x3 convolution, which suits small images.
    """

    def _around(self, trunk: Iterator[HybridBlock]) -> list[HybridBlock]:
        return [*trunk, nn.GlobalAvgPool2D()]


class ResNetV2(_ResNet):
    """`ResNetV1` for units of the second version. It also normalizes its input."""

    def _around(self, trunk: Iterator[HybridBlock]) -> list[HybridBlock]:
        return [nn.BatchNorm(scale=False, center=False), *trunk, *norm_relu(), nn.GlobalAvgPool2D(), nn.Flatten()]


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
_VERSIONS = {1: (ResNetV1, BasicBlockV1, BottleneckV1), 2: (ResNetV2, BasicBlockV2, BottleneckV2)}


@takes_device
def get_resnet(
    version: int, num_layers: int, pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any
) -> HybridBlock:
    """ResNet of version 1 or 2, with 18, 34, 50, 101 or 152 layers."""
    network, basic, bottleneck = look_up(_VERSIONS, version, "version")
    unit, depths, widths = look_up(resnet_spec, num_layers, "num_layers")
    built = network(basic if unit == "basic_block" else bottleneck, depths, widths, **kwargs)
    return with_weights(built, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1 = variant("resnet18_v1", get_resnet, 1, 18)
resnet34_v1 = variant("resnet34_v1", get_resnet, 1, 34)
resnet50_v1 = variant("resnet50_v1", get_resnet, 1, 50)
resnet101_v1 = variant("resnet101_v1", get_resnet, 1, 101)
resnet152_v1 = variant("resnet152_v1", get_resnet, 1, 152)
resnet18_v2 = variant("resnet18_v2", get_resnet, 2, 18)
resnet34_v2 = variant("resnet34_v2", get_resnet, 2, 34)
resnet50_v2 = variant("resnet50_v2", get_resnet, 2, 50)
resnet101_v2 = variant("resnet101_v2", get_resnet, 2, 101)
resnet152_v2 = variant("resnet152_v2", get_resnet, 2, 152)
