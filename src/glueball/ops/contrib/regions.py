"""What the operators on regions of interest share: their checks, and feature maps as tables of pixels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import Extent, Shape, agree, is_known
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.nn.checks import require_floats


def check_regions(data: Tensor, rois: Tensor, bins: Ints, columns: int = 5) -> None:
    require_floats(data, rois)
    require(data.ndim == 4 and 0 not in data.shape[2:], "the data must have shape (batch, channels, height, width)")
    require(rois.ndim == 2, f"the rois must have shape (regions, {columns})")
    agree(rois.shape[1], columns, f"each roi must have an image index and {columns - 1} numbers")
    require(len(bins) == 2 and min(bins) > 0, f"pooled_size must give a positive height and width, not {bins}")


def pixel_table(data: Tensor, maps: int = 1) -> Tensor:
    """A row of channels for each (image, map, y, x). Channel `c` of map `m` is channel `c * maps + m` of the data."""
    batch, channels, height, width = data.shape
    require(not is_known(channels) or channels % maps == 0, f"the channels must be a multiple of the {maps} bins")
    split = p.reshape(p.widen(data), (batch, channels // maps, maps * height * width))
    return p.reshape(p.swap_axes(split, 1, 2), (batch * maps * height * width, channels // maps))


def from_bin_rows(rows: Tensor, regions: Extent, bins: Ints, like: Tensor) -> Tensor:
    """(regions, channels, *bins) from a row of channels for each (region, bin)."""
    return p.cast(p.move_axis(p.reshape(rows, (regions, *bins, rows.shape[1])), -1, 1), like.dtype)


def image_indices(rois: np.ndarray, batch: int) -> np.ndarray:
    """The image of each region. A negative one marks padding."""
    if not np.isfinite(rois).all():
        raise InvalidValue("the rois must be finite")
    if len(rois) and rois[:, 0].max() >= batch:
        raise InvalidValue(f"a roi names image {rois[:, 0].max():g} in a batch of {batch}")
    return np.maximum(rois[:, 0], -1).astype(np.int64)


def rounded(x: np.ndarray) -> np.ndarray:
    """To the nearest whole number, with halves away from zero."""
    whole = np.trunc(x)
    return whole + np.trunc((x - whole) * 2)


def mapped_by_regions(table: Tensor, rois: Tensor, build: Callable[[np.ndarray], Any], count: Extent) -> Tensor:
    """`build(rois) @ table`, for a sparse matrix of `count` rows whose very structure depends on the regions."""
    return _product(table, p.widen(rois), build, (count, table.shape[0]), transpose=False)


def _product(x: Tensor, rois: Tensor, build: Callable[[np.ndarray], Any], shape: Shape, transpose: bool) -> Tensor:
    def rule(g: list[Tensor], out: list[Tensor], x: Tensor, rois: Tensor) -> tuple[Tensor, None]:
        return _product(g[0], rois, build, shape, not transpose), None

    function = functools.partial(_multiply, build=build, transpose=transpose)
    return p.host_call(function, [x, rois], [((shape[transpose], x.shape[1]), x.dtype)], rule)[0]


@functools.lru_cache(maxsize=4)  # enough for backward to find the matrices of a feature pyramid's forward
def _matrix_for(build: Callable[[np.ndarray], Any], rois: bytes, shape: Shape, dtype: np.dtype[Any]) -> Any:
    return build(np.frombuffer(rois, dtype).reshape(shape))


def _multiply(x: np.ndarray, rois: np.ndarray, build: Callable[[np.ndarray], Any], transpose: bool) -> np.ndarray:
    matrix = _matrix_for(build, rois.tobytes(), rois.shape, rois.dtype)
    return (matrix.T if transpose else matrix) @ x
