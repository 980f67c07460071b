"""Maxima and means over bins of whole pixels in regions of interest. Only the data gets a gradient."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.extents import Shape, agree
from glueball.core.primitives.row_mixing import sparse_rows
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.contrib import regions
from glueball.ops.contrib.ragged import ragged_range
from glueball.ops.record import operator

Candidates = list[np.ndarray]  # rows of values, and perhaps the pixels that they came from


class Windows(NamedTuple):
    """The pixels of each (region, bin): the table row of the first, and how many lie down and across."""

    first: np.ndarray
    height: np.ndarray
    width: np.ndarray


def _windows(maps: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: Shape) -> Windows:
    """`rows` and `columns` come from `_bin_bounds`. `maps` numbers the map of each bin; a negative one is empty."""
    spans = []
    for bounds, extent in zip((rows, columns), shape[2:]):
        low, high = np.clip(bounds, 0, extent).astype(np.int64)
        spans.append((low, np.maximum(high - low, 0)))
    (top, height), (left, width) = spans
    first = (maps * shape[2] + top[:, :, None]) * shape[3] + left[:, None, :]
    fields = np.broadcast_arrays(first, height[:, :, None] * (maps >= 0), width[:, None, :])
    return Windows(*(field.ravel() for field in fields))


def _bin_bounds(side: np.ndarray, bins: int, start: Any = 0) -> np.ndarray:
    """(2, regions, bins): where each bin begins and ends, widened to whole pixels."""
    edges = np.arange(bins + 1, dtype=side.dtype) * (side / bins)[:, None] + start
    return np.stack([np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])])


def _max_windows(rois: np.ndarray, shape: Shape, bins: Ints, scale: float) -> Windows:
    images = regions.image_indices(np.where(rois[:, :1] >= shape[0], -1, rois), shape[0])
    left, top, right, bottom = regions.rounded(rois[:, 1:].T * scale)
    rows = _bin_bounds(np.maximum(bottom - top + 1, 1), bins[0]) + top[:, None]
    columns = _bin_bounds(np.maximum(right - left + 1, 1), bins[1]) + left[:, None]
    return _windows(images[:, None, None], rows, columns, shape)


def _larger(a: Candidates, b: Candidates) -> Candidates:
    if len(a) == 1:
        return [np.maximum(a[0], b[0])]
    takes_b = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    return [np.maximum(a[0], b[0]), a[1] + takes_b * (b[1] - a[1])]


def _doubled(spans: Candidates, reach: int) -> Candidates:
    """The larger of each row and the one `reach` further on."""
    return _larger([one[:-reach] for one in spans], [one[reach:] for one in spans])


def _window_maxima(table: Candidates, windows: Windows, pitch: int) -> Candidates:
    """Four overlapping blocks with sides of 2**i and 2**j cover any window, and doubling gives all blocks' maxima."""
    results = [np.full((len(windows.first), one.shape[1]), blank, one.dtype) for one, blank in zip(table, (0, -1))]
    tall, wide = (np.frexp(side)[1] - 1 for side in (windows.height, windows.width))  # -1 where it is empty
    tall[wide < 0] = -1
    for i in range(tall.max(initial=-1) + 1):
        blocks = table = _doubled(table, pitch << (i - 1)) if i else table
        for j in range(wide[tall == i].max(initial=-1) + 1):
            blocks = _doubled(blocks, 1 << (j - 1)) if j else blocks
            chosen = np.flatnonzero((tall == i) & (wide == j))
            first, height, width = (field[chosen] for field in windows)
            downs, overs = (0, (height - (1 << i)) * pitch)[: 1 + bool(i)], (0, width - (1 << j))[: 1 + bool(j)]
            corners = ([one.take(first + down + over, 0) for one in blocks] for down in downs for over in overs)
            for result, found in zip(results, functools.reduce(_larger, corners)):
                result[chosen] = found
    return results


def _pool(table: np.ndarray, rois: np.ndarray, windows: Callable[..., Windows], pitch: int, locate: bool) -> np.ndarray:
    candidates = [np.ascontiguousarray(table)]
    if locate:
        pixels = np.arange(len(table), dtype=np.int32 if len(table) < 2**31 else np.int64)
        candidates.append(np.broadcast_to(pixels[:, None], table.shape))
    return _window_maxima(candidates, windows(rois), pitch)[-1]


@operator("ROIPooling", "_npx_roi_pooling")
def roi_pooling(data: Tensor, rois: Tensor, *, pooled_size: Ints, spatial_scale: float) -> Tensor:
    """The maximum of each of `pooled_size` bins in regions of (N, C, H, W).

    A roi is (image, left, top, right, bottom) / `spatial_scale`, rounded to pixels that it includes. An empty bin gives
    0, as does a roi whose image is not in the batch.
    """
    regions.check_regions(data, rois, pooled_size)
    windows = functools.partial(_max_windows, shape=data.shape, bins=pooled_size, scale=spatial_scale)
    pool = functools.partial(_pool, windows=windows, pitch=data.shape[3])

    def rule(g: list[Tensor], out: list[Tensor], table: Tensor, rois: Tensor) -> tuple[Tensor, None]:
        # Finding where the maxima lie costs more than finding them, so only the gradient does it.
        [pixels] = p.host_call(functools.partial(pool, locate=True), [table, rois], [(out[0].shape, int64)])
        return p.scatter_add(p.where(pixels < 0, 0, g[0]), p.maximum(pixels, 0), 0, table.shape[0]), None

    table = regions.pixel_table(data)
    shape = (rois.shape[0] * pooled_size[0] * pooled_size[1], table.shape[1])
    [rows] = p.host_call(functools.partial(pool, locate=False), [table, p.widen(rois)], [(shape, table.dtype)], rule)
    return regions.from_bin_rows(rows, rois.shape[0], pooled_size, data)


def bin_groups(bins: int, groups: int) -> np.ndarray:
    """For a square of bins, the row-major number of the cell that each falls into in a square of groups."""
    along = np.arange(bins, dtype=np.int64) * groups // bins
    return along[:, None] * groups + along


def _averaging_matrix(rois: np.ndarray, shape: Shape, bins: int, groups: int, scale: float) -> Any:
    maps = regions.image_indices(rois, shape[0])[:, None, None] * groups**2 + bin_groups(bins, groups)
    left, top, right, bottom = (regions.rounded(rois[:, 1:]) + np.array([0, 0, 1, 1], rois.dtype)).T * scale
    rows = _bin_bounds(np.maximum(bottom - top, 0.1), bins, top[:, None])
    columns = _bin_bounds(np.maximum(right - left, 0.1), bins, left[:, None])
    first, height, width = _windows(maps, rows, columns, shape)
    owner, place = ragged_range(areas := height * width)
    down, across = np.divmod(place, width[owner])
    pixels = first[owner] + down * shape[3] + across
    return sparse_rows(1 / areas[owner].astype(rois.dtype), pixels, areas, shape[0] * groups**2 * shape[2] * shape[3])


@operator("_contrib_PSROIPooling")
def position_sensitive_roi_pooling(
    data: Tensor, rois: Tensor, *, spatial_scale: float, output_dim: int, pooled_size: int, group_size: int = 0
) -> Tensor:
    """The mean of each of `pooled_size`² bins in regions of (N, output_dim * group_size², H, W), as in R-FCN.

    A bin reads the channels of the group that it falls into; by default each bin is a group. Rois are as in
    `ROIPooling`.
    """
    bins, groups = (pooled_size, pooled_size), group_size or pooled_size
    regions.check_regions(data, rois, bins)
    require(groups > 0, f"group_size cannot be negative, but it is {group_size}")
    agree(data.shape[1], output_dim * groups**2, "the data must have output_dim * group_size² channels")
    build = functools.partial(_averaging_matrix, shape=data.shape, bins=pooled_size, groups=groups, scale=spatial_scale)
    rows = regions.mapped_by_regions(regions.pixel_table(data, groups**2), rois, build, rois.shape[0] * pooled_size**2)
    return regions.from_bin_rows(rows, rois.shape[0], bins, data)
