"""Inception v3 (Szegedy et al. 2015)."""

from collections.abc import Callable
from typing import Any

from mxnet._frontend.device_keyword import takes_device
from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.model_store import Root
from mxnet.gluon.model_zoo.vision._parts import CPU, MODELS, Classifier, chain, side_by_side, with_weights

__all__ = ["Inception3", "inception_v3"]

_ROW, _COLUMN = (1, 7), (7, 1)


def _unit(channels: int, size: Any, stride: int = 1, padding: Any = 0) -> HybridBlock:
    convolution = nn.Conv2D(channels, size, stride, padding, use_bias=False)
    return chain(convolution, nn.BatchNorm(epsilon=0.001), nn.Activation("relu"))


def _same(channels: int, size: int | tuple[int, int] = 1) -> HybridBlock:
    """A convolution unit that keeps the image's size."""
    height, width = (size, size) if isinstance(size, int) else size
    return _unit(channels, size, padding=(height // 2, width // 2))


def _pooled(channels: int) -> HybridBlock:
    return chain(nn.AvgPool2D(3, 1, 1), _same(channels))


def _square_filters(pooled_channels: int) -> list[HybridBlock]:
    return [
        chain(_same(64)),
        chain(_same(48), _same(64, 5)),
        chain(_same(64), _same(96, 3), _same(96, 3)),
        _pooled(pooled_channels),
    ]


def _first_reduction() -> list[HybridBlock]:
    return [
        chain(_unit(384, 3, 2)),
        chain(_same(64), _same(96, 3), _unit(96, 3, 2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _factored_filters(inner: int) -> list[HybridBlock]:
    return [
        chain(_same(192)),
        chain(_same(inner), _same(inner, _ROW), _same(192, _COLUMN)),
        chain(_same(inner), _same(inner, _COLUMN), _same(inner, _ROW), _same(inner, _COLUMN), _same(192, _ROW)),
        _pooled(192),
    ]


def _second_reduction() -> list[HybridBlock]:
    return [
        chain(_same(192), _unit(320, 3, 2)),
        chain(_same(192), _same(192, _ROW), _same(192, _COLUMN), _unit(192, 3, 2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _forked_filters() -> list[HybridBlock]:
    def forked(*stem: HybridBlock) -> HybridBlock:
        return chain(chain(*stem), side_by_side(chain(_same(384, (1, 3))), chain(_same(384, (3, 1)))))

    return [chain(_same(320)), forked(_same(384)), forked(_same(448), _same(384, 3)), _pooled(192)]


def _module(name: str, branches: Callable[..., list[HybridBlock]], *channels: int) -> HybridBlock:
    module = side_by_side(prefix=f"{name}_")
    with module.name_scope():
        module.add(*branches(*channels))
    return module


class Inception3(Classifier):
    """Inception v3, for images of 299 pixels a side, without the auxiliary classifier."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                *(_unit(32, 3, 2), _unit(32, 3), _same(64, 3), nn.MaxPool2D(3, 2)),
                *(_same(80), _unit(192, 3), nn.MaxPool2D(3, 2)),
                *(_module(f"A{number}", _square_filters, pooled) for number, pooled in enumerate((32, 64, 64), 1)),
                _module("B", _first_reduction),
                *(_module(f"C{n}", _factored_filters, inner) for n, inner in enumerate((128, 160, 160, 192), 1)),
                _module("D", _second_reduction),
                *(_module(name, _forked_filters) for name in ("E1", "E2")),
                nn.AvgPool2D(8),
                nn.Dropout(0.5),
            )
            self.output = nn.Dense(classes)


@takes_device
def inception_v3(pretrained: bool = False, ctx: Any = CPU, root: Root = None, **kwargs: Any) -> Inception3:
    """Inception v3, with its published weights if `pretrained`."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)


MODELS["inceptionv3"] = inception_v3
