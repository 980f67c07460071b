"""The VGG networks (Simonyan and Zisserman 2014)."""

from collections.abc import Sequence
from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import CPU, Classifier, chain, conv, look_up, norm_relu, variant, with_weights
from mxnet.initializer import Xavier

__all__ = ["VGG", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19", "vgg19_bn"]

_DEPTHS = {11: [1, 1, 2, 2, 2], 13: [2, 2, 2, 2, 2], 16: [2, 2, 3, 3, 3], 19: [2, 2, 4, 4, 4]}
vgg_spec = {layers: (depths, [64, 128, 256, 512, 512]) for layers, depths in _DEPTHS.items()}


class VGG(Classifier):
    """Stages of `layers[i]` 3x3 convolutions with `filters[i]` channels and a pooling, then three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(layers) != len(filters):
            raise ValueError(f"{len(layers)} stages need as many numbers of filters, not {filters}")
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = features = chain()
            for depth, channels in zip(layers, filters):
                for _ in range(depth):
                    features.add(conv(channels, 3, use_bias=True, weight_initializer=Xavier("gaussian", "out", 2)))
                    features.add(*(norm_relu() if batch_norm else [nn.Activation("relu")]))
                features.add(nn.MaxPool2D())
            for _ in range(2):
                features.add(nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal")


@takes_device
def get_vgg(num_layers: int, pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any) -> VGG:
    """VGG with 11, 13, 16 or 19 layers, and with `batch_norm` if that is asked for."""
    name = f"vgg{num_layers}_bn" if kwargs.get("batch_norm") else f"vgg{num_layers}"
    return with_weights(VGG(*look_up(vgg_spec, num_layers, "num_layers"), **kwargs), name, pretrained, ctx, root)


vgg11 = variant("vgg11", get_vgg, 11)
vgg11_bn = variant("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13 = variant("vgg13", get_vgg, 13)
vgg13_bn = variant("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16 = variant("vgg16", get_vgg, 16)
vgg16_bn = variant("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19 = variant("vgg19", get_vgg, 19)
vgg19_bn = variant("vgg19_bn", get_vgg, 19, batch_norm=True)
