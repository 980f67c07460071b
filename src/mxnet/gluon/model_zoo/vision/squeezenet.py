"""SqueezeNet (Iandola et al. 2016)."""

from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    chain,
    conv,
    look_up,
    side_by_side,
    variant,
    with_weights,
)

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels and size; then, after each pooling, the channels to which each module squeezes.
_VERSIONS = {
    "1.0": ((96, 7), [(16, 16, 32), (32, 48, 48, 64), (64,)]),
    "1.1": ((64, 3), [(16, 16), (32, 32), (48, 48, 64, 64)]),
}


def _fire(squeezed: int) -> HybridBlock:
    """Narrows the channels, then widens them eightfold: half by a 1x1 and half by a 3x3 convolution."""
    squeeze, *expand = (
        chain(conv(channels, size, use_bias=True), nn.Activation("relu"))
        for channels, size in ((squeezed, 1), (4 * squeezed, 1), (4 * squeezed, 3))
    )
    return chain(squeeze, side_by_side(*expand))


class SqueezeNet(Classifier):
    """SqueezeNet "1.0", or "1.1", which pools earlier and so computes less."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        (channels, size), stages = look_up(_VERSIONS, version, "version")
        super().__init__(**kwargs)
        with self.name_scope():
            layers = [nn.Conv2D(channels, size, 2), nn.Activation("relu")]
            for stage in stages:
                layers += [nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, stage)]
            self.features = chain(*layers, nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), nn.Activation("relu"), nn.AvgPool2D(13), nn.Flatten())


@takes_device
def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any
) -> SqueezeNet:
    """SqueezeNet "1.0" or "1.1", with its published weights if `pretrained`."""
    return with_weights(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)


squeezenet1_0 = variant("squeezenet1.0", get_squeezenet, "1.0")
squeezenet1_1 = variant("squeezenet1.1", get_squeezenet, "1.1")
