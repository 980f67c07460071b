"""Running sums and products along one axis."""

from collections.abc import Callable

import numpy as np

from glueball.core.dtypes import boolean, float64, int64, is_float
from glueball.core.extents import normalize_axis
from glueball.core.primitives.elementwise import cast, narrow, widen
from glueball.core.primitives.movement import delayed, flip
from glueball.core.tensor import Primitive, Tensor


def _running(fold: np.ufunc) -> Callable[..., np.ndarray]:
    def evaluate(x: np.ndarray, axis: int) -> np.ndarray:
        return fold.accumulate(x, axis, float64 if is_float(x.dtype) else x.dtype).astype(x.dtype, copy=False)

    return evaluate


def _recurrence(factors: np.ndarray, terms: np.ndarray, axis: int) -> np.ndarray:
    """`h[i] = factors[i] * h[i - 1] + terms[i]`, in passes that each double the reach of every element."""
    scale, total = (np.moveaxis(x, axis, 0).astype(float64) for x in (factors, terms))
    reach = 1
    while reach < len(total):
        total[reach:] += scale[reach:] * total[:-reach]
        scale[reach:] *= scale[:-reach]
        reach *= 2
    return np.moveaxis(total, 0, axis).astype(terms.dtype)


def _carried_back(factors: Tensor, g: Tensor, axis: int) -> Tensor:
    """`r[i] = g[i] + factors[i + 1] * r[i + 1]`. It divides by nothing, so zeros need no care."""
    return flip(RECURRENCE.bind(delayed(flip(factors, axis), axis, 1, 0), flip(g, axis), axis=axis), axis)


def _recurrence_gradient(g: Tensor, out: Tensor, factors: Tensor, terms: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    carried = _carried_back(factors, g, axis)
    return carried * delayed(out, axis, 1, 0), carried


RECURRENCE: Primitive = Primitive(
    "linear_recurrence", lambda factors, terms, axis: terms.type, _recurrence, _recurrence_gradient
)
CUMSUM = Primitive(
    "cumsum",
    lambda x, axis: x.type,
    _running(np.add),
    lambda g, out, x, axis: (flip(cumsum(flip(g, axis), axis), axis),),
)
CUMPROD = Primitive(
    "cumprod",
    lambda x, axis: x.type,
    _running(np.multiply),
    lambda g, out, x, axis: (_carried_back(x, g, axis) * delayed(out, axis, 1, 1),),
)


def _accumulated(primitive: Primitive, x: Tensor, axis: int) -> Tensor:
    working = cast(x, int64) if x.dtype == boolean else widen(x)
    return narrow(primitive.bind(working, axis=normalize_axis(axis, x.ndim)), x.dtype)


def cumsum(x: Tensor, axis: int) -> Tensor:
    """The sum of each element and those before it. Booleans are counted in int64."""
    return _accumulated(CUMSUM, x, axis)


def cumprod(x: Tensor, axis: int) -> Tensor:
    """The product of each element and those before it. Booleans give int64."""
    return _accumulated(CUMPROD, x, axis)
