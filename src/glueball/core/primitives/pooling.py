"""Pooling over (batch, channels, *space).

As in MXNet, the maximum passes over NaN and padding, starts from the lowest finite number, and sends its
gradient to the first largest element.
"""

import functools
from typing import Any

import numpy as np

from glueball.core.dtypes import DType, is_float
from glueball.core.extents import Shape
from glueball.core.primitives.convolution import Ints, Window
from glueball.core.primitives.elementwise import narrow, widen
from glueball.core.tensor import Primitive, Tensor


def _pooled_type(x: Tensor, *_: Tensor, window: Window) -> tuple[Shape, DType]:
    return (*x.shape[:2], *window.places(x.shape[2:])), x.dtype


def _lowest(dtype: DType) -> Any:
    return dtype.type(np.finfo(dtype).min if is_float(dtype) else np.iinfo(dtype).min)


def _taps(x: np.ndarray, window: Window, fill: Any) -> list[np.ndarray]:
    padded = window.padded(x, fill)
    return [padded[key] for key in window.taps(window.places(x.shape[2:]))]


def _maximum(x: np.ndarray, window: Window) -> np.ndarray:
    return functools.reduce(np.fmax, _taps(x, window, _lowest(x.dtype)), _lowest(x.dtype))


def _winners(x: np.ndarray, window: Window) -> list[np.ndarray]:
    """For each tap, the places where it holds the first largest element."""
    largest = _maximum(x, window)
    undecided = np.ones(largest.shape, bool)
    masks = []
    for tap, real in zip(_taps(x, window, 0), _taps(np.ones((1, 1, *x.shape[2:]), bool), window, False)):
        masks.append((tap == largest) & undecided & real)
        undecided &= ~masks[-1]
    return masks


def _spread(shares: list[np.ndarray], window: Window, space: Ints) -> np.ndarray:
    padded = np.zeros(shares[0].shape[:2] + window.padded_space(space), shares[0].dtype)
    for key, share in zip(window.taps(shares[0].shape[2:]), shares):
        padded[key] += share
    return padded[window.interior(space)]


def _scatter_to_winners(x: np.ndarray, g: np.ndarray, window: Window) -> np.ndarray:
    return _spread([np.where(mask, g, g.dtype.type(0)) for mask in _winners(x, window)], window, x.shape[2:])


def _gather_from_winners(x: np.ndarray, t: np.ndarray, window: Window) -> np.ndarray:
    return np.select(_winners(x, window), _taps(t, window, 0), t.dtype.type(0))


MAX_POOL = Primitive(
    "max_pool", _pooled_type, _maximum, lambda g, out, x, window: (MAX_POOL_SCATTER(x, g, window=window),)
)
MAX_POOL_SCATTER: Primitive = Primitive(
    "max_pool_scatter",
    lambda x, g, window: x.type,
    _scatter_to_winners,
    lambda t, out, x, g, window: (None, MAX_POOL_GATHER(x, t, window=window)),
)
MAX_POOL_GATHER: Primitive = Primitive(
    "max_pool_gather",
    _pooled_type,
    _gather_from_winners,
    lambda g, out, x, t, window: (None, MAX_POOL_SCATTER(x, g, window=window)),
)
SUM_POOL: Primitive = Primitive(
    "sum_pool",
    _pooled_type,
    lambda x, window: functools.reduce(np.add, _taps(x, window, 0), x.dtype.type(0)),
    lambda g, out, x, window: (SUM_POOL_SPREAD(g, window=window, space=x.shape[2:]),),
)
SUM_POOL_SPREAD: Primitive = Primitive(
    "sum_pool_spread",
    lambda g, window, space: ((*g.shape[:2], *space), g.dtype),
    lambda g, window, space: _spread([g] * int(np.prod(window.kernel)), window, space),
    lambda t, out, g, window, space: (SUM_POOL(t, window=window),),
)


def max_pool(x: Tensor, window: Window) -> Tensor:
    return narrow(MAX_POOL.bind(widen(x), window=window), x.dtype)


def sum_pool(x: Tensor, window: Window) -> Tensor:
    return narrow(SUM_POOL.bind(widen(x), window=window), x.dtype)
