"""Initializers that draw random numbers. `mx.random.seed` makes them all repeatable."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mxnet.initializer.base import Initializer, assign, register
from mxnet.ndarray import NDArray, random


def _draw(sampler: Callable[..., NDArray], first: float, second: float, like: NDArray) -> NDArray:
    dtype = np.float64 if like.dtype == np.float64 else np.float32
    return sampler(first, second, shape=like.shape, dtype=dtype, ctx=getattr(like, "context", None))


def _fill_uniform(arr: NDArray, limit: float) -> None:
    assign(arr, _draw(random.uniform, -limit, limit, arr))


def _fill_normal(arr: NDArray, sigma: float) -> None:
    assign(arr, _draw(random.normal, 0, sigma, arr))


def _one_of(choices: Collection[str], argument: str, value: Any) -> str:
    if value not in choices:
        raise ValueError(f"{argument} must be one of {', '.join(choices)}, not {value!r}")
    return value


@register
class Uniform(Initializer):
    """Weights uniform between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _fill_uniform(arr, self.scale)


@register
class Normal(Initializer):
    """Weights normal around 0, with standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _fill_normal(arr, self.sigma)


@register
class Orthogonal(Initializer):
    """`scale` times a matrix with orthonormal rows (or columns, if those are fewer); further axes are flattened.

    It comes from the singular vectors of a matrix of `rand_type` "uniform" or "normal" numbers.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        self.rand_type = _one_of(("uniform", "normal"), "rand_type", rand_type)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        noise = _draw(random.uniform, -1, 1, arr) if self.rand_type == "uniform" else _draw(random.normal, 0, 1, arr)
        matrix = noise.asnumpy().astype(np.float64).reshape(arr.shape[0], -1)
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        assign(arr, self.scale * (left @ right).reshape(arr.shape))


@register
class Xavier(Initializer):
    """Glorot and Bengio's weights, which keep the size of activations and gradients steady across layers.

    They are "uniform" within, or "gaussian" with a standard deviation of, `sqrt(magnitude / fan)`. The fan is the
    number of a unit's inputs ("in"), of its outputs ("out"), or their mean ("avg").
    """

    _FILLS = {"uniform": _fill_uniform, "gaussian": _fill_normal}
    _SHARE_OF_INPUTS = {"avg": 0.5, "in": 1.0, "out": 0.0}

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = _one_of(self._FILLS, "rnd_type", rnd_type)
        self.factor_type = _one_of(self._SHARE_OF_INPUTS, "factor_type", factor_type)
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise ValueError(f"{type(self).__name__} needs at least two axes, but {name} has shape {arr.shape}")
        outputs, inputs, *window = arr.shape
        share = self._SHARE_OF_INPUTS[self.factor_type]
        fan = (share * inputs + (1 - share) * outputs) * math.prod(window)
        if fan:
            self._FILLS[self.rnd_type](arr, math.sqrt(self.magnitude / fan))


@register
class MSRAPrelu(Xavier):
    """He's Gaussian weights for a layer that feeds a leaky rectifier of the given `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__(rnd_type="gaussian", factor_type=factor_type, magnitude=2 / (1 + slope * slope))
        self._kwargs = {"factor_type": factor_type, "slope": slope}
