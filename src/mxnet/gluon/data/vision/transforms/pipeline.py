"""Chaining transforms, and turning images into a network's input."""

import itertools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import HybridSequential, Lambda, Sequential

__all__ = ["Cast", "Compose", "Normalize", "RandomApply", "ToTensor"]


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
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability, and cannot be {p}")
        super().__init__()
        self.transforms = transforms if callable(transforms) else Compose(transforms)
        self.p = p

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() < self.p else x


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
