"""Initializers that draw no random numbers."""

from typing import Any

import numpy as np

from mxnet.initializer.base import Initializer, alias, assign, register
from mxnet.ndarray import NDArray


@register
@alias("zeros")
class Zero(Initializer):
    """Fills weights with 0."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Fills weights with 1."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """Fills weights with a number, or with an array that broadcasts to their shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        assign(arr, np.asarray(self.value) if isinstance(self.value, (list, tuple)) else self.value)

    def dumps(self) -> str:
        """JSON that holds the value, an array as nested lists."""
        self._kwargs = {**self._kwargs, "value": np.asarray(self.value).tolist()}
        return super().dumps()


@register
class Bilinear(Initializer):
    """Makes every filter of a transposed convolution interpolate bilinearly."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear
