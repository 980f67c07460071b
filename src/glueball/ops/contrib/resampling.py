"""Feature maps (N, C, H, W) in another size. Both axes are resampled one after the other."""

from typing import Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import is_float
from glueball.core.errors import require
from glueball.core.extents import Extent
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.record import operator

Mode = Literal["like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"]


def _require_maps(data: Tensor) -> None:
    require(data.ndim == 4 and 0 not in data.shape[2:], "the data must have shape (batch, channels, height, width)")
    require(is_float(data.dtype), f"the data must be floating point, not {data.dtype}")


def _along(values: np.ndarray, axis: int, like: Tensor) -> Tensor:
    return p.constant(values.reshape(*values.shape, *[1] * (3 - axis)), like.dtype)


def _interpolated(x: Tensor, axis: int, count: int, align_corners: bool) -> Tensor:
    extent = int(x.shape[axis])
    if count == extent:
        return x
    if align_corners or count == 1:
        places = np.linspace(0, extent - 1, count)
    else:
        places = np.clip((np.arange(count) + 0.5) * (extent / count) - 0.5, 0, extent - 1)
    low = places.astype(np.int64)
    before, after = (p.take(x, p.constant(pixels), axis) for pixels in (low, np.minimum(low + 1, extent - 1)))
    return before * _along(1 - (places - low), axis, x) + after * _along(places - low, axis, x)


def new_extent(extent: Extent, mode: str, size: int, scale: float | None) -> Extent:
    if mode.startswith("to_"):
        wrong_parity = (extent + ("odd" in mode)) % 2
        return extent + wrong_parity if mode.endswith("up") else extent - wrong_parity
    if scale is None:
        require(mode == "size", "mode 'odd_scale' needs scale_height and scale_width")
        return size
    require(np.isfinite(scale), f"a scale must be finite, not {scale}")
    odd = int(extent) % 2 if mode == "odd_scale" else 0
    return int(np.float32(scale) * np.float32(int(extent) - odd)) + odd  # float32 decides the size in MXNet


@operator("_contrib_BilinearResize2D", optional={"like": lambda at: at.mode == "like"})
def bilinear_resize(
    data: Tensor,
    like: Tensor | None = None,
    *,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Mode = "size",
    align_corners: bool = True,
) -> Tensor:
    """Resize by bilinear interpolation. With `align_corners`, the centres of the corner pixels stay in place.

    Mode `size` gives `height` and `width`, or scales where a scale is given. `odd_scale` scales an odd extent `n` to
    `(n - 1) * scale + 1`. `like` takes the size of that input. The `to_` modes change each extent by at most 1.
    """
    _require_maps(data)
    if like is None:
        height = new_extent(data.shape[2], mode, height, scale_height)
        width = new_extent(data.shape[3], mode, width, scale_width)
    else:
        require(like.ndim == 4, "like must have shape (batch, channels, height, width)")
        height, width = like.shape[2:]
    require(height > 0 and width > 0, f"the new height {height} and width {width} must be positive")
    # Picking columns costs more than picking rows, so it is done where the rows are fewer.
    steps = [(3, width), (2, height)] if height > data.shape[2] else [(2, height), (3, width)]
    result = p.widen(data)
    for axis, count in steps:
        result = _interpolated(result, axis, count, align_corners)
    return p.cast(result, data.dtype)


def _averaged(x: Tensor, axis: int, count: int) -> Tensor:
    extent = int(x.shape[axis])
    edges = np.arange(count + 1, dtype=np.int64) * extent
    starts, stops = edges[:-1, None] // count, -(-edges[1:, None] // count)
    pixels = starts + np.arange((stops - starts).max())
    windows = p.take(x, p.constant(np.minimum(pixels, stops - 1)), axis)
    total = p.reduce_sum(p.where(_along(pixels < stops, axis, x), windows, 0), axis + 1)
    return total / _along((stops - starts).ravel(), axis, x)


@operator("_contrib_AdaptiveAvgPooling2D")
def adaptive_average_pooling(data: Tensor, *, output_size: Ints = ()) -> Tensor:
    """The means of an even grid of windows, which are widened to whole pixels.

    `output_size` is (height, width) or one number for both; by default it is 1.
    """
    _require_maps(data)
    require(len(output_size) <= 2 and min(output_size, default=1) > 0, f"output_size {output_size} is no 2-d size")
    rows, columns = (output_size * 2 or (1, 1))[:2]
    batch, channels, height, width = data.shape
    if height % rows == 0 and width % columns == 0:
        return p.mean(p.reshape(data, (batch, channels, rows, height // rows, columns, width // columns)), (3, 5))
    return p.cast(_averaged(_averaged(p.widen(data), 2, rows), 3, columns), data.dtype)
