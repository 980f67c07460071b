"""Reductions. The primitives keep the reduced axes, with extent 1."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from glueball.core.dtypes import DType, boolean, extremes, float64, int64, is_float
from glueball.core.errors import require
from glueball.core.extents import Shape, normalize_axes, size_of
from glueball.core.primitives.custom import stop_gradient
from glueball.core.primitives.elementwise import cast, equal, is_nan, narrow, where, widen
from glueball.core.primitives.movement import broadcast_to, positions, reshape, squeeze
from glueball.core.tensor import Kind, Primitive, Tensor

Axes = int | Iterable[int] | None


def identity_of(combiner: str, dtype: DType) -> Any:
    """The value that a fold starts from."""
    lowest, highest = extremes(dtype)
    return {"add": 0, "multiply": 1, "maximum": lowest, "minimum": highest}[combiner]


class Reduction(Primitive):
    """Folds axes with the element-wise primitive named `combiner`."""

    def __init__(self, name: str, combiner: str, gradient: Callable[..., Sequence[Tensor]]) -> None:
        def infer(x: Tensor, axes: tuple[int, ...]) -> tuple[Shape, DType]:
            return tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape)), x.dtype

        def evaluate(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
            total = fold(x, axes, self.accumulator(x.dtype), keepdims=True, initial=self.identity(x.dtype))
            return total.astype(x.dtype, copy=False)

        fold = getattr(np, combiner).reduce
        super().__init__(name, infer, evaluate, gradient, Kind.REDUCTION)
        self.combiner = combiner

    def identity(self, dtype: DType) -> Any:
        return identity_of(self.combiner, dtype)

    def accumulator(self, dtype: DType) -> DType:
        """Floats add and multiply in float64, so long sums stay accurate and hardly depend on their order."""
        return float64 if is_float(dtype) and self.combiner in ("add", "multiply") else dtype

    def __call__(self, *operands: Any, **params: Any) -> Tensor:
        [x] = operands
        axes = tuple(axis for axis in sorted(params["axes"]) if x.shape[axis] != 1)
        if not axes:
            return x
        counted = x.dtype == boolean and self.combiner in ("add", "multiply")
        return cast(narrow(self.bind(cast(x, int64) if counted else widen(x), axes=axes), x.dtype), x.dtype)


def _extreme_gradient(g: Tensor, out: Tensor, x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor]:
    return (where(equal(x, out), g, 0),)  # every tied element gets all of it, as in MXNet


def _product_gradient(g: Tensor, out: Tensor, x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor]:
    """The product of the other elements, without dividing by a zero."""
    zero = equal(x, 0)
    nonzero = where(zero, 1, x)
    other_zeros = SUM(cast(zero, int64), axes=axes) - cast(zero, int64)
    # The sum of the other zeros is 0, but where there is one it carries the second derivative.
    zero_values = where(zero, x, 0)
    factor = where(equal(other_zeros, 0), 1, where(equal(other_zeros, 1), SUM(zero_values, axes=axes) - zero_values, 0))
    return (g * PRODUCT(nonzero, axes=axes) / nonzero * factor,)


SUM = Reduction("sum", "add", lambda g, out, x, axes: (broadcast_to(g, x.shape),))
PRODUCT = Reduction("product", "multiply", _product_gradient)
MAX = Reduction("max", "maximum", _extreme_gradient)
MIN = Reduction("min", "minimum", _extreme_gradient)


def _reducer(primitive: Reduction) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        chosen = normalize_axes(axes, x.ndim)
        result = primitive(x, axes=chosen)
        return result if keepdims else squeeze(result, chosen)

    return reduce


reduce_sum = _reducer(SUM)
reduce_prod = _reducer(PRODUCT)
reduce_max = _reducer(MAX)
reduce_min = _reducer(MIN)


def mean(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """The mean, in the dtype of `x`. Integers are averaged in float64 and truncated."""
    chosen = normalize_axes(axes, x.ndim)
    total = SUM(widen(x) if is_float(x.dtype) else cast(x, float64), axes=chosen)
    result = cast(narrow(total / size_of(x.shape[axis] for axis in chosen), x.dtype), x.dtype)
    return result if keepdims else squeeze(result, chosen)


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape` by summing."""
    if x.shape == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(SUM(x, axes=[axis for axis, extent in enumerate(padded) if extent == 1]), shape)


def _first_extreme(extreme: Reduction) -> Callable[..., Tensor]:
    def locate(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
        """The int64 position of the first extreme element, or of the first NaN."""
        [axis] = normalize_axes(axis, x.ndim)
        require(x.shape[axis] != 0, f"axis {axis} is empty, so it has no extreme element")
        x = stop_gradient(x)
        found = equal(x, extreme(x, axes=(axis,))) | is_nan(x)
        return reduce_min(where(found, positions(x.shape, axis), x.shape[axis]), axis, keepdims)

    return locate


argmax = _first_extreme(MAX)
argmin = _first_extreme(MIN)
