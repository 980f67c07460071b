"""Sums, extremes and their positions."""

from collections.abc import Callable

from glueball.core import primitives as p
from glueball.core.extents import normalize_axes
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.record import operator


def _reduction(names: str, reduce: Callable[..., Tensor], doc: str) -> None:
    def body(data: Tensor, *, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
        axes = normalize_axes(axis or None, data.ndim)
        if exclude and axis:
            axes = tuple(other for other in range(data.ndim) if other not in axes)
        return reduce(data, axes, keepdims)

    body.__doc__ = f"{doc} over `axis` (all axes by default), or over all others if `exclude` is set."
    operator(*names.split())(body)


_reduction("sum sum_axis", p.reduce_sum, "The sum")
_reduction("mean", p.mean, "The mean")
_reduction("prod", p.reduce_prod, "The product")
_reduction("max max_axis", p.reduce_max, "The largest element")
_reduction("min min_axis", p.reduce_min, "The smallest element")


def _position(name: str, locate: Callable[..., Tensor], doc: str) -> None:
    def body(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if axis is not None:
            return p.cast(locate(data, axis, keepdims), data.dtype)
        position = locate(p.reshape(data, (data.size,)), 0)
        return p.cast(p.reshape(position, (1,) * data.ndim if keepdims else ()), data.dtype)

    body.__doc__ = f"The position of the first {doc} element along `axis`, in the data's dtype."
    operator(name)(body)


_position("argmax", p.argmax, "largest")
_position("argmin", p.argmin, "smallest")
