"""MobileNet (Howard et al. 2017) and MobileNetV2 (Sandler et al. 2018), made of depthwise convolutions."""

from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import CPU, Classifier, chain, conv, norm_relu, variant, with_weights

__all__ = [
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]

# Each stage: output channels, number of units, and the first unit's stride.
_STAGES_V1 = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))
_STAGES_V2 = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
_STEM_CHANNELS = 32


def _units(stages: tuple[tuple[int, int, int], ...], multiplier: float) -> list[tuple[int, int, int]]:
    """The input channels, output channels and stride of each unit."""
    units, inputs = [], int(_STEM_CHANNELS * multiplier)
    for channels, count, first_stride in stages:
        outputs = int(channels * multiplier)
        units += [(inputs, outputs, first_stride)] + [(outputs, outputs, 1)] * (count - 1)
        inputs = outputs
    return units


class RELU6(HybridBlock):
    """A rectifier that saturates at 6."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).clip(x, a_min=0, a_max=6, name="relu6")


def _norm_relu6() -> list[HybridBlock]:
    return [nn.BatchNorm(), RELU6()]


class LinearBottleneck(HybridBlock):
    """Widens the channels `t` times, filters each by itself and narrows them again; adds the input if it fits."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = (stride, in_channels) == (1, channels)
        wide = in_channels * t
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(conv(wide, 1), *_norm_relu6())
            self.out.add(conv(wide, 3, stride, groups=wide), *_norm_relu6())
            self.out.add(conv(channels, 1), nn.BatchNorm())

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """MobileNet, its numbers of channels scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers = [conv(int(_STEM_CHANNELS * multiplier), 3, 2), *norm_relu()]
            for inputs, outputs, stride in _units(_STAGES_V1, multiplier):
                layers += [conv(inputs, 3, stride, groups=inputs), *norm_relu(), conv(outputs, 1), *norm_relu()]
            self.features = chain(*layers, nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """MobileNetV2, its numbers of channels scaled by `multiplier`. The last feature layer never shrinks."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = features = chain(prefix="features_")
            self.output = output = chain(prefix="output_")
        with features.name_scope():
            features.add(conv(int(_STEM_CHANNELS * multiplier), 3, 2), *_norm_relu6())
            for index, (inputs, outputs, stride) in enumerate(_units(_STAGES_V2, multiplier)):
                features.add(LinearBottleneck(inputs, outputs, 6 if index else 1, stride))
            features.add(conv(int(1280 * max(multiplier, 1)), 1), *_norm_relu6(), nn.GlobalAvgPool2D())
        with output.name_scope():
            output.add(conv(classes, 1, prefix="pred_"), nn.Flatten())


@takes_device
def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any
) -> MobileNet:
    """MobileNet of any width. Weights were published for the multipliers 0.25, 0.5, 0.75 and 1."""
    return with_weights(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root)


@takes_device
def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any
) -> MobileNetV2:
    """MobileNetV2 of any width. Weights were published for the multipliers 0.25, 0.5, 0.75 and 1."""
    return with_weights(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


mobilenet0_25 = variant("mobilenet0.25", get_mobilenet, 0.25)
mobilenet0_5 = variant("mobilenet0.5", get_mobilenet, 0.5)
mobilenet0_75 = variant("mobilenet0.75", get_mobilenet, 0.75)
mobilenet1_0 = variant("mobilenet1.0", get_mobilenet, 1.0)
mobilenet_v2_0_25 = variant("mobilenetv2_0.25", get_mobilenet_v2, 0.25)
mobilenet_v2_0_5 = variant("mobilenetv2_0.5", get_mobilenet_v2, 0.5)
mobilenet_v2_0_75 = variant("mobilenetv2_0.75", get_mobilenet_v2, 0.75)
mobilenet_v2_1_0 = variant("mobilenetv2_1.0", get_mobilenet_v2, 1.0)
