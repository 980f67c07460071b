"""Chaining transforms, and turning images into a network's input."""

import itertools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mxnet
from glueball.runtime.state import state
from mxnet.gluon._flavour import flavoured
from mxnet.gluon._shared import is_numpy
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import HybridSequential, Lambda, Sequential

__all__ = ["Cast", "Compose", "HybridCompose", "HybridRandomApply", "Normalize", "RandomApply", "ToTensor"]


def _probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"p is a probability, and cannot be {p}")
    return p


class ImageOperator(HybridBlock):
    """One operator of `F.image`, with fixed attributes."""

    def __init__(self, operator: str, **attributes: Any) -> None:
        super().__init__()
        self._operator, self._attributes = operator, attributes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(flavoured(F, x).image, self._operator)(x, **self._attributes)


class Compose(Sequential):
    """Transforms, one after another. Each run of two or more hybrid blocks is hybridized as one."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        super().__init__()
        blocks = [step if isinstance(step, Block) else Lambda(step) for step in transforms]
        for is_hybrid, group in itertools.groupby(blocks, lambda block: isinstance(block, HybridBlock)):
            run = list(group)
            if is_hybrid and len(run) > 1:
                joined = HybridSequential()
                joined.add(*run)
                joined.hybridize()
                run = [joined]
            self.add(*run)


class RandomApply(Sequential):
    """Applies the block `transforms` with probability `p`."""

    def __init__(self, transforms: Callable[[Any], Any] | Sequence[Any], p: float = 0.5) -> None:
        super().__init__()
        self.transforms = transforms if callable(transforms) else Compose(transforms)
        self.p = _probability(p)

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() < self.p else x


class HybridCompose(HybridSequential):
    """Hybrid transforms, one after another, as one hybridized block."""

    def __init__(self, transforms: Iterable[HybridBlock]) -> None:
        super().__init__()
        self.add(*transforms)
        self.hybridize()


class HybridRandomApply(HybridBlock):
    """`RandomApply` for a hybrid block that keeps the shape and the dtype. The choice is part of the graph."""

    def __init__(self, transforms: HybridBlock, p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = transforms, _probability(p)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        is_chosen = F.random.uniform(shape=(1,)) < self.p
        if state.recorder is not None:
            chosen = mxnet.npx.cond(lambda _: is_chosen, self.transforms, lambda same: same, x)
            return chosen if is_numpy(x) else chosen.as_nd_ndarray()
        return F.contrib.cond(is_chosen, lambda: self.transforms(x), lambda: x)


class Cast(HybridBlock):
    """Converts to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).cast(x, dtype=self._dtype)


class ToTensor(ImageOperator):
    """An image or a batch with values up to 255, as float32 up to 1 with the channels first."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(ImageOperator):
    """`(x - mean) / std` after `ToTensor`, with one number for all channels or one for each."""

    def __init__(self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0) -> None:
        super().__init__("normalize", mean=mean, std=std)
