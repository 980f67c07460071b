"""What the families of networks share.

Parameter names count the layers of each kind within a name scope, so the order in which layers are made matters.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.contrib.nn import HybridConcurrent
from mxnet.gluon.model_zoo import model_store

Network = TypeVar("Network", bound=HybridBlock)

CPU = cpu()

# What `get_model` builds, by the names under which weights were published.
MODELS: dict[str, Callable[..., Any]] = {}


class Classifier(HybridBlock):
    """A network whose `features` feed its `output`."""

    features: HybridBlock
    output: HybridBlock

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*layers: HybridBlock, prefix: str = "") -> nn.HybridSequential:
    """The layers, one after another."""
    container = nn.HybridSequential(prefix=prefix)
    container.add(*layers)
    return container


def side_by_side(*branches: HybridBlock, prefix: str = "") -> HybridConcurrent:
    """The branches on one input, their channels joined."""
    container = HybridConcurrent(axis=1, prefix=prefix)
    container.add(*branches)
    return container


def conv(channels: int, size: int, stride: int = 1, **options: Any) -> nn.Conv2D:
    """A square convolution without bias that keeps the image's size, but for its stride."""
    return nn.Conv2D(channels, size, stride, padding=size // 2, **{"use_bias": False, **options})


def norm_relu() -> list[HybridBlock]:
    return [nn.BatchNorm(), nn.Activation("relu")]


def imagenet_stem(channels: int) -> list[HybridBlock]:
    """The first layers of ResNet and DenseNet, which quarter the image's sides."""
    return [conv(channels, 7, 2), *norm_relu(), nn.MaxPool2D(3, 2, 1)]


def look_up(table: dict[Any, Any], key: Any, what: str) -> Any:
    if key not in table:
        raise ValueError(f"{what} must be one of {', '.join(map(str, table))}, not {key!r}")
    return table[key]


def with_weights(network: Network, name: str, pretrained: bool, ctx: Any, root: model_store.Root) -> Network:
    """The network, holding the weights published as `name` if `pretrained`."""
    if pretrained:
        network.load_parameters(model_store.get_model_file(name, root=root), ctx=ctx)
    return network


def variant(name: str, build: Callable[..., Network], *args: Any, **fixed: Any) -> Callable[..., Network]:
    """A function that builds one member of a family, which `get_model` also finds as `name`."""

    def model(**kwargs: Any) -> Network:
        return build(*args, **{**kwargs, **fixed})

    model.__name__ = model.__qualname__ = name.replace(".", "_").replace("netv2", "net_v2")
    model.__module__ = build.__module__
    model.__doc__ = f"The network {name}. It takes the keyword arguments of `{build.__name__}`."
    MODELS[name] = model
    return model
