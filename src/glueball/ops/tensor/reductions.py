"""Sums, extremes and their positions."""

from collections.abc import Callable

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.errors import require
from glueball.core.extents import normalize_axes
from glueball.core.primitives import cumulative
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Ints
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import along
from glueball.ops.tensor.unary import in_floats


def _reduction(names: str, reduce: Callable[..., Tensor], doc: str) -> None:
    def body(data: Tensor, *, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
        axes = normalize_axes(axis or None, data.ndim)
        if exclude and axis:
            axes = tuple(other for other in range(data.ndim) if other not in axes)
        return reduce(data, axes, keepdims)

    body.__doc__ = f"{doc} over `axis` (all axes by default), or over all others if `exclude` is set."
    operator(*names.split(), precision="full")(body)


def _extreme(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
        require(all(x.shape[axis] != 0 for axis in axes), "an empty axis has no extreme element")
        return reduce(x, axes, keepdims)

    return checked


_reduction("sum sum_axis", p.reduce_sum, "The sum")
_reduction("mean", p.mean, "The mean")
_reduction("prod", p.reduce_prod, "The product")
_reduction("max max_axis", _extreme(p.reduce_max), "The largest element")
_reduction("min min_axis", _extreme(p.reduce_min), "The smallest element")
_reduction("nansum", lambda x, *how: p.reduce_sum(p.where(p.is_nan(x), 0, x), *how), "The sum of all but NaNs")
_reduction("nanprod", lambda x, *how: p.reduce_prod(p.where(p.is_nan(x), 1, x), *how), "The product of all but NaNs")
_reduction("_square_sum", lambda x, *how: p.reduce_sum(x * x, *how), "The sum of squares")


def _position(name: str, locate: Callable[..., Tensor], doc: str) -> None:
    def body(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if axis is not None:
            return p.cast(locate(data, axis, keepdims), data.dtype)
        position = locate(p.reshape(data, (data.size,)), 0)
        return p.cast(p.reshape(position, (1,) * data.ndim if keepdims else ()), data.dtype)

    body.__doc__ = f"The position of the first {doc} element along `axis`, in the data's dtype."
    operator(name, precision="full")(body)


_position("argmax", p.argmax, "largest")
_position("argmin", p.argmin, "smallest")


@operator("argmax_channel", precision="full")
def argmax_channel(data: Tensor) -> Tensor:
    """The position of the first largest element along axis 1, in the data's dtype."""
    return p.cast(p.argmax(data, 1), data.dtype)


def euclidean_length(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The root of the sum of squares, as float64 and with `axes` kept. At 0 its gradient is 0."""
    wide = p.cast(x, float64)  # holds the square of anything narrower
    if x.dtype == float64:
        largest = p.reduce_max(p.absolute(wide), axes, keepdims=True)
        scale = p.where((largest > 0) & (largest < float("inf")), largest, 1)
        length = scale * p.sqrt(p.reduce_sum((wide / scale) * (wide / scale), axes, keepdims=True))
    else:
        length = p.sqrt(p.reduce_sum(wide * wide, axes, keepdims=True))
    return p.with_gradient(length, [wide], lambda g, out, x: (x / p.where(p.equal(out, 0), 1, out) * g,))


@operator("norm", precision="full")
def norm(
    data: Tensor, *, ord: int = 2, axis: Ints | None = None, out_dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The sum of magnitudes (`ord` 1) or the root of the sum of squares (`ord` 2) over `axis`, all by default."""
    require(ord in (1, 2), f"ord must be 1 or 2, not {ord}")
    axes = normalize_axes(axis or None, data.ndim)
    length = euclidean_length(data, axes) if ord == 2 else p.reduce_sum(p.absolute(p.cast(data, float64)), axes, True)
    return p.cast(length if keepdims else p.squeeze(length, axes), out_dtype or data.dtype)


@operator("moments", outputs=2, precision="full")
def moments(data: Tensor, *, axes: Ints | None = None, keepdims: bool = False) -> list[Tensor]:
    """The mean and the variance over `axes`, all by default."""

    @in_floats
    def variance(x: Tensor) -> Tensor:
        deviation = x - p.mean(x, axes or None, keepdims=True)
        return p.mean(deviation * deviation, axes or None, keepdims)

    return [p.mean(data, axes or None, keepdims), variance(data)]


@operator("_np_cumsum", "cumsum", precision="full")
def cumsum(a: Tensor, *, axis: int | None = None, dtype: DType | None = None) -> Tensor:
    """The running sum along `axis`, or over the flattened array, after converting to `dtype`."""
    return cumulative.cumsum(*along(p.cast(a, dtype or a.dtype), axis))
