"""Counting elements, and order statistics."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float64, int64, is_float
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import Extent, agree_shapes, normalize_axes, normalize_axis, size_of
from glueball.core.primitives.ordering import argsort
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints
from glueball.ops.guards import guard
from glueball.ops.numpy.promotion import floating
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import along, flat


def _unique(values: np.ndarray, axis: int | None, extras: bool = False) -> Any:
    axis = None if axis is None or values.ndim <= 1 else normalize_axis(axis, values.ndim)
    return np.unique(values, True, True, True, axis) if extras else np.unique(values, axis=axis)


def _occurrences(data: Tensor, axis: int, count: Extent) -> list[Tensor]:
    """Where each distinct slice first occurs, which one each slice is, and how often each occurs."""
    types = [((extent,), int64) for extent in (count, data.shape[axis], count)]
    return p.host_call(lambda values: [part.ravel() for part in _unique(values, axis, True)[1:]], [data], types)


@operator(
    "_npi_unique",
    outputs=lambda at: 1 + at.return_index + at.return_inverse + at.return_counts,
    measure=lambda at, data: [_unique(data, at.axis).shape[at.axis if at.axis and data.ndim > 1 else 0]],
    precision="full",
)
def unique(
    data: Tensor,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> list[Tensor]:
    """The distinct elements, or slices along `axis`, in ascending order.

    On request there follow the position where each first occurs, the rank of every original one, and the counts.
    """
    data, axis = along(data, axis)
    count = context.free_extent()

    def gradient(g: list[Tensor], out: list[Tensor], data: Tensor) -> tuple[Tensor]:
        first = _occurrences(data, axis, g[0].shape[axis])[0]
        first = p.reshape(first, [first.size if other == axis else 1 for other in range(data.ndim)])
        return (p.scatter_add(g[0], first, axis, data.shape[axis]),)

    # Positions need a stable sort, which costs many times as much as the values alone.
    shape = (*data.shape[:axis], count, *data.shape[axis + 1 :])
    [values] = p.host_call(lambda values: _unique(values, axis), [data], [(shape, data.dtype)], gradient)
    wanted = (return_index, return_inverse, return_counts)
    return [values, *(extra for extra, chosen in zip(_occurrences(data, axis, count), wanted) if chosen)]


def _count_bins(at: Any, data: np.ndarray, *_: np.ndarray) -> Sequence[int]:
    if data.dtype.kind == "f":
        raise InvalidValue(f"bincount: the bins must be integers, not {data.dtype}")
    if data.min(initial=0) < 0 or at.minlength < 0:
        raise InvalidValue("bincount: neither a bin nor minlength can be negative")
    return [max(int(data.max()) + 1 if data.size else 0, at.minlength)]


@operator("_npi_bincount", optional={"weights": lambda at: at.has_weights}, measure=_count_bins, precision="full")
def bincount(data: Tensor, weights: Tensor | None = None, *, minlength: int = 0, has_weights: bool = False) -> Tensor:
    """For each of 0, 1, 2 …, how often it occurs, or the sum of the weights of its occurrences."""
    require(data.ndim == 1, "the bins must be a vector")
    if weights is None:  # MXNet counts in the dtype of the bins, which overflows if that is narrow
        weights = p.full(data.shape, 1, data.dtype if data.dtype.itemsize >= 4 else int64)
    agree_shapes(data.shape, weights.shape, "there must be one weight for each element")
    return p.scatter_add(weights, data, 0, context.free_extent())


def _without_rounding_error(rank: Tensor) -> Tensor:
    """A rank that only rounding keeps from a whole or a half would choose the wrong neighbour."""
    exact = p.rint(2 * rank) / 2
    return p.where(p.absolute(rank - exact) <= exact * 2.0**-50, exact, rank)


@operator("_npi_percentile", optional={"q": lambda at: at.q_scalar is None}, precision="full")
def percentile(
    a: Tensor,
    q: Tensor | None = None,
    *,
    axis: Ints | None = None,
    interpolation: Literal["higher", "linear", "lower", "midpoint", "nearest"] = "linear",
    keepdims: bool = False,
    q_scalar: float | None = None,
) -> Tensor:
    """The values below which `q` percent of the elements over `axis` lie. The axes of `q` come first.

    `interpolation` decides between the two elements on either side.
    """
    axes = normalize_axes(axis, a.ndim)
    others = [one for one in range(a.ndim) if one not in axes]
    count = size_of(a.shape[one] for one in axes)
    require(count != 0, "an empty axis has no percentiles")
    lines = p.reshape(p.transpose(floating(a), (*axes, *others)), (count, size_of(a.shape[one] for one in others)))
    ordered = p.gather(lines, argsort(lines, 0), 0)

    q = p.constant(q_scalar, float64) if q is None else p.cast(q, float64)
    valid = guard(p.reduce_min((q >= 0) & (q <= 100)), "a percentile must lie between 0 and 100")
    rank = p.where(valid, flat(q), 0) / 100 * (count - 1)
    snap = {"lower": p.floor, "higher": p.ceil, "nearest": p.rint, "midpoint": lambda x: (p.floor(x) + p.ceil(x)) / 2}
    if interpolation in snap:
        rank = snap[interpolation](_without_rounding_error(rank))
    low, high = (p.take(ordered, side(rank), 0) for side in (p.floor, p.ceil))
    share = p.cast(p.expand_dims(rank - p.floor(rank), 1), low.dtype)
    result = p.where(p.equal(low, high) & (p.absolute(low) >= np.inf), low, low + (high - low) * share)
    if is_float(a.dtype):  # NaN is sorted last
        result = p.where(p.is_nan(p.slice_axis(ordered, 0, count - 1, 1)), np.nan, result)
    kept = [1 if one in axes else a.shape[one] for one in range(a.ndim) if keepdims or one not in axes]
    return p.reshape(result, (*q.shape, *kept))
