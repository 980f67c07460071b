"""Averages of interpolated samples in the bins of upright and rotated regions. Only the data gets a gradient."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core.errors import require
from glueball.core.extents import Shape, size_of
from glueball.core.primitives.row_mixing import sparse_rows
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.contrib import regions
from glueball.ops.contrib.ragged import ragged_range
from glueball.ops.record import operator

_MOST_SAMPLES = 1 << 32


def _neighbours(place: np.ndarray, extent: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The two pixels around each place on one axis, and their weights. The border reaches one pixel outwards."""
    inside = (place >= -1) & (place <= extent)
    place = np.clip(place, 0, extent - 1)
    low = np.floor(place)
    share, index = place - low, low.astype(np.int64)
    return [index, np.minimum(index + 1, extent - 1)], [(1 - share) * inside, share * inside]


def _sampling_matrix(
    rois: np.ndarray, frame: Callable[[np.ndarray], Any], shape: Shape, bins: Ints, ratio: int, maps: int
) -> Any:
    """A row for each (region, bin), over the rows of `regions.pixel_table`.

    `frame(rois)` gives the regions' first corners and their sides, each as (y, x), and either None or a function
    that takes those coordinates to the image's.
    """
    batch, _, height, width = shape
    images = regions.image_indices(rois, batch)
    starts, sides, to_image = frame(rois)
    steps = [side / count for side, count in zip(sides, bins)]
    grid = [np.full(len(rois), float(ratio)) if ratio > 0 else np.maximum(np.ceil(step), 1) for step in steps]
    require((grid[0] * grid[1]).sum() * size_of(bins) < _MOST_SAMPLES, "the rois are too large to be sampled")
    down, across = (one.astype(np.int64) for one in grid)
    counts = np.repeat(down * across * (images >= 0), size_of(bins))

    owner, sample = ragged_range(counts)
    region, cell = np.divmod(owner, size_of(bins))
    places = []
    for start, step, count, whole, part in zip(
        starts, steps, (down, across), np.divmod(cell, bins[1]), np.divmod(sample, across[region])
    ):
        whole, part, count = (one.astype(rois.dtype) for one in (whole, part, count[region]))
        places.append(start[region] + whole * step[region] + (part + 0.5) * step[region] / count)
    y, x = places if to_image is None else to_image(region, *places)

    (rows, row_weights), (columns, column_weights) = _neighbours(y, height), _neighbours(x, width)
    first = (images[region] * maps + (cell if maps > 1 else 0)) * height
    portion = 1 / counts[owner].astype(rois.dtype)
    indices = np.stack([(first + row) * width + column for row in rows for column in columns], 1)
    weights = np.stack([portion * vertical * other for vertical in row_weights for other in column_weights], 1)
    return sparse_rows(weights, indices, counts * 4, batch * maps * height * width)


def _align(data: Tensor, rois: Tensor, frame: Any, bins: Ints, ratio: int, maps: int = 1) -> Tensor:
    build = functools.partial(_sampling_matrix, frame=frame, shape=data.shape, bins=bins, ratio=ratio, maps=maps)
    rows = regions.mapped_by_regions(regions.pixel_table(data, maps), rois, build, rois.shape[0] * size_of(bins))
    return regions.from_bin_rows(rows, rois.shape[0], bins, data)


def _upright_frame(rois: np.ndarray, scale: float, aligned: bool) -> Any:
    left, top, right, bottom = rois[:, 1:].T * scale - (0.5 if aligned else 0.0)
    return (top, left), np.maximum([bottom - top, right - left], 0 if aligned else 1), None


@operator("_contrib_ROIAlign")
def roi_align(
    data: Tensor,
    rois: Tensor,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Tensor:
    """Resample regions of (N, C, H, W) to `pooled_size`. A roi is (image, left, top, right, bottom) / `spatial_scale`.

    A bin averages `sample_ratio` samples along each axis; by default, about one for each pixel. With
    `position_sensitive`, each bin reads channels of its own. With `aligned`, a pixel's centre lies half a unit inside
    it. A roi with a negative image gives zeros.
    """
    regions.check_regions(data, rois, pooled_size)
    frame = functools.partial(_upright_frame, scale=spatial_scale, aligned=aligned)
    return _align(data, rois, frame, pooled_size, sample_ratio, size_of(pooled_size) if position_sensitive else 1)


def _rotated_frame(rois: np.ndarray, scale: float) -> Any:
    center_x, center_y, width, height = rois[:, 1:5].T * scale
    cos, sin = np.cos(np.radians(rois[:, 5])), np.sin(np.radians(rois[:, 5]))

    def to_image(region: np.ndarray, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along, aside = cos[region], sin[region]
        return y * along - x * aside + center_y[region], x * along + y * aside + center_x[region]

    sides = np.maximum([height, width], 1)
    return -sides / 2, sides, to_image


@operator("_contrib_RROIAlign")
def rotated_roi_align(
    data: Tensor, rois: Tensor, *, pooled_size: Ints, spatial_scale: float, sampling_ratio: int = -1
) -> Tensor:
    """`ROIAlign` for rois of (image, centre x, centre y, width, height, anticlockwise angle in degrees)."""
    regions.check_regions(data, rois, pooled_size, columns=6)
    return _align(data, rois, functools.partial(_rotated_frame, scale=spatial_scale), pooled_size, sampling_ratio)
