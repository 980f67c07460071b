"""AlexNet, in its single-tower form (Krizhevsky 2014)."""

from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import CPU, MODELS, Classifier, chain, with_weights

__all__ = ["AlexNet", "alexnet"]

# Between poolings: the channels, size, stride and padding of each convolution.
_STAGES = ([(64, 11, 4, 2)], [(192, 5, 1, 2)], [(384, 3, 1, 1), (256, 3, 1, 1), (256, 3, 1, 1)])


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = features = chain()
            for stage in _STAGES:
                features.add(*(nn.Conv2D(*geometry, activation="relu") for geometry in stage), nn.MaxPool2D(3, 2))
            features.add(nn.Flatten())
            for _ in range(2):
                features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


@takes_device
def alexnet(pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any) -> AlexNet:
    """AlexNet, with its published weights if `pretrained`."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)


MODELS["alexnet"] = alexnet
