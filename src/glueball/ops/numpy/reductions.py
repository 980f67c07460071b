"""Sums, extremes and moments over axes. An axis of None stands for all, and an empty tuple for none."""

from collections.abc import Callable

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float64, int64, is_float
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import agree, agree_shapes, normalize_axes, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Ints, Number
from glueball.ops.numpy.promotion import floating, promoted
from glueball.ops.record import operator


def accumulated(a: Tensor, dtype: DType | None) -> Tensor:
    """`a` in the dtype of its sums and products. Booleans are counted."""
    return p.cast(a, dtype or (int64 if a.dtype == boolean else a.dtype))


def _total(names: str, reduce: Callable[..., Tensor], combine: Callable[..., Tensor], doc: str) -> None:
    def body(
        a: Tensor,
        *,
        axis: Ints | None = None,
        dtype: DType | None = None,
        keepdims: bool = False,
        initial: Number | None = None,
    ) -> Tensor:
        if dtype is not None and is_float(a.dtype) and is_float(dtype) and dtype.itemsize < a.dtype.itemsize:
            total = p.cast(reduce(a, axis, keepdims), dtype)  # rounded once, not for each term
        else:
            total = reduce(accumulated(a, dtype), axis, keepdims)
        return total if initial is None else combine(total, initial)

    body.__doc__ = f"{doc} over `axis`, starting from `initial`, in `dtype`."
    operator(*names.split(), precision="full")(body)


def _extreme(names: str, reduce: Callable[..., Tensor], combine: Callable[..., Tensor], doc: str) -> None:
    def body(a: Tensor, *, axis: Ints | None = None, keepdims: bool = False, initial: Number | None = None) -> Tensor:
        if initial is not None:
            return combine(reduce(a, axis, keepdims), initial)
        if any(a.shape[one] == 0 for one in normalize_axes(axis, a.ndim)):
            raise InvalidValue(f"an empty axis has no {doc} element")
        return reduce(a, axis, keepdims)

    body.__doc__ = f"The {doc} of `initial` and the elements over `axis`."
    operator(*names.split(), precision="full")(body)


def _truth(names: str, reduce: Callable[..., Tensor], doc: str) -> None:
    def body(data: Tensor, *, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
        return reduce(p.cast(data, boolean), axis, keepdims)

    body.__doc__ = f"Whether {doc} element over `axis` differs from 0."
    operator(*names.split(), precision="full")(body)


def _position(name: str, locate: Callable[..., Tensor], doc: str) -> None:
    def body(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if axis is not None:
            return locate(data if data.ndim else p.reshape(data, (1,)), axis, keepdims)
        return p.reshape(locate(p.reshape(data, (data.size,)), 0), (1,) * data.ndim if keepdims else ())

    body.__doc__ = f"The int64 position of the first {doc} element along `axis`, or in the flattened array."
    operator(name, precision="full")(body)


_total("_np_sum", p.reduce_sum, p.add, "The sum")
_total("_np_prod _np_product", p.reduce_prod, p.multiply, "The product")
_extreme("_np_max _np_amax", p.reduce_max, p.maximum, "largest")
_extreme("_np_min _np_amin", p.reduce_min, p.minimum, "smallest")
_truth("_np_any _np_sometrue", p.reduce_max, "any")
_truth("_np_all", p.reduce_min, "every")
_position("_npi_argmax", p.argmax, "largest")
_position("_npi_argmin", p.argmin, "smallest")


@operator("_npi_mean", precision="full")
def mean(
    a: Tensor,
    *,
    axis: Ints | None = None,
    dtype: DType | None = None,
    keepdims: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """The mean over `axis`. That of integers is float32, unless `dtype` says otherwise."""
    require(initial is None, "a mean has no initial value")
    dtype = dtype or floating(a).dtype
    if not is_float(dtype) and not is_float(a.dtype):  # as in NumPy, the sum wraps around in that dtype
        count = size_of(a.shape[one] for one in normalize_axes(axis, a.ndim))
        return p.cast(p.cast(p.reduce_sum(p.cast(a, dtype), axis, keepdims), float64) / count, dtype)
    wide = a if is_float(a.dtype) and a.dtype.itemsize >= dtype.itemsize else p.cast(a, float64)
    return p.cast(p.mean(wide, axis, keepdims), dtype)


def _moment(name: str, finish: Callable[[Tensor], Tensor], doc: str) -> None:
    def body(
        a: Tensor, *, axis: Ints | None = None, dtype: DType | None = None, ddof: int = 0, keepdims: bool = False
    ) -> Tensor:
        wide = p.widen(a) if is_float(a.dtype) and (dtype is None or dtype != float64) else p.cast(a, float64)
        centred = wide - p.mean(wide, axis, keepdims=True)
        count = size_of(a.shape[one] for one in normalize_axes(axis, a.ndim))
        variance = p.reduce_sum(centred * centred, axis, keepdims) / p.maximum(count - ddof, 0)
        return p.cast(finish(variance), dtype or floating(a).dtype)

    body.__doc__ = f"The {doc} over `axis`, with the number of elements less `ddof` as the divisor."
    operator(name, precision="full")(body)


_moment("_npi_var", lambda variance: variance, "variance")
_moment("_npi_std", p.sqrt, "standard deviation")


@operator(
    "_npi_average",
    optional={"weights": lambda at: at.weighted},
    outputs=lambda at: 2 if at.returned else 1,
    precision="full",
)
def average(
    a: Tensor, weights: Tensor | None = None, *, axis: Ints | None = None, returned: bool = False, weighted: bool = True
) -> list[Tensor]:
    """The weighted mean over `axis`, and if `returned` the sum of the weights.

    The weights have the shape of `a`, or are a vector along its one `axis`.
    """
    axes = normalize_axes(axis, a.ndim)
    if weights is None:
        result = p.mean(floating(a), axes)
        total = p.full(result.shape, size_of(a.shape[one] for one in axes), result.dtype)
        return [result, total] if returned else [result]
    a, weights = map(floating, promoted(a, weights))
    if weights.ndim == a.ndim:
        agree_shapes(a.shape, weights.shape, "the weights must have the shape of the array")
    else:
        require(axis is not None and len(axes) == weights.ndim == 1, "weights of another shape need one axis")
        extent = agree(a.shape[axes[0]], weights.shape[0], "there must be one weight for each element of the axis")
        weights = p.reshape(weights, (extent if one in axes else 1 for one in range(a.ndim)))
    total = p.reduce_sum(weights, axes)
    result = p.reduce_sum(a * weights, axes) / total
    return [result, p.broadcast_to(total, result.shape)] if returned else [result]
