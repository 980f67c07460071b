"""Densely connected networks (Huang et al. 2016)."""

from collections.abc import Sequence
from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.contrib.nn import Identity
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    chain,
    conv,
    imagenet_stem,
    look_up,
    norm_relu,
    side_by_side,
    variant,
    with_weights,
)

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201"]

densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


def _grow(growth: int, bottleneck: int, dropout: float) -> HybridBlock:
    """Appends `growth` new channels to its input."""
    layers = [*norm_relu(), conv(bottleneck, 1), *norm_relu(), conv(growth, 3)]
    if dropout:
        layers.append(nn.Dropout(dropout))
    return side_by_side(Identity(), chain(*layers))


class DenseNet(Classifier):
    """Stages of `block_config[i]` units, each of which adds `growth_rate` channels through `bn_size` times as many.

    Between stages, the channels and the image's sides are halved.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers, channels = imagenet_stem(num_init_features), num_init_features
            for number, depth in enumerate(block_config, 1):
                if number > 1:
                    channels //= 2
                    layers.append(chain(*norm_relu(), conv(channels, 1), nn.AvgPool2D()))
                stage = chain(prefix=f"stage{number}_")
                with stage.name_scope():
                    stage.add(*(_grow(growth_rate, bn_size * growth_rate, dropout) for _ in range(depth)))
                layers.append(stage)
                channels += depth * growth_rate
            self.features = chain(*layers, *norm_relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


@takes_device
def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any
) -> DenseNet:
    """DenseNet with 121, 161, 169 or 201 layers."""
    network = DenseNet(*look_up(densenet_spec, num_layers, "num_layers"), **kwargs)
    return with_weights(network, f"densenet{num_layers}", pretrained, ctx, root)


densenet121 = variant("densenet121", get_densenet, 121)
densenet161 = variant("densenet161", get_densenet, 161)
densenet169 = variant("densenet169", get_densenet, 169)
densenet201 = variant("densenet201", get_densenet, 201)
