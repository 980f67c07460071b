"""Pooling regions of interest."""

import functools
import math
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float64, int64
from glueball.core.extents import Dim, Extent, size_of
from glueball.core.primitives.cumulative import cumsum
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import OPERATOR_RULES, native, vector
from glueball.ops.contrib.box_geometry import column, pack, unpack
from glueball.ops.contrib.roi_pooling import bin_groups
from glueball.ops.tensor.unary import round_half_away


def _only_where(chosen: Tensor, pooled: Tensor, out: Tensor) -> Tensor:
    """Zeros for the regions that are padding."""
    return p.cast(p.where(p.reshape(chosen, (*chosen.shape, 1, 1, 1)), pooled, 0), out.dtype)


@OPERATOR_RULES.add("_contrib_ROIAlign")
def _roi_align(at: Any, outputs: list[Tensor], data: Tensor, rois: Tensor) -> Tensor:
    data, rois, [out] = p.widen(data), p.widen(rois), outputs
    images, corners = p.cast(column(rois, 0), int64), p.slice_axis(rois, 1, 1, 4)
    if at.aligned:  # ONNX takes no sample from an empty region, and MXNet one, so each gets the least width
        left, top, right, bottom = unpack(corners)
        least = 4 * float(np.finfo(rois.dtype).eps)
        ends = (
            p.maximum(end, start + (p.absolute(start) + 1 / at.spatial_scale) * least)
            for start, end in ((left, right), (top, bottom))
        )
        corners = pack([left, top, *ends])
    pooled = native(
        "RoiAlign",
        [data, corners, p.maximum(images, 0)],
        ((out.shape[0], data.shape[1], *at.pooled_size), data.dtype),
        coordinate_transformation_mode="half_pixel" if at.aligned else "output_half_pixel",
        output_height=at.pooled_size[0],
        output_width=at.pooled_size[1],
        sampling_ratio=max(at.sample_ratio, 0),
        spatial_scale=float(at.spatial_scale),
    )
    if at.position_sensitive:  # each bin keeps its own one of the channels
        bins = size_of(at.pooled_size)
        pooled = p.reshape(
            p.slice_axis(p.reshape(pooled, (*out.shape[:2], bins * bins)), 2, 0, bins, bins + 1), out.shape
        )
    return _only_where(images >= 0, pooled, out)


def _bin_bounds(index: Tensor, step: Tensor, start: Any, offset: Any, extent: Extent) -> list[Tensor]:
    """Where the bins begin and end, widened to whole pixels and then moved by `offset`."""
    edges = p.floor(index * step + start), p.ceil((index + 1) * step + start)
    return [p.cast(p.clip(edge + offset, 0, extent), int64) for edge in edges]


@OPERATOR_RULES.add("ROIPooling")
def _roi_pooling(at: Any, outputs: list[Tensor], data: Tensor, rois: Tensor) -> Tensor:
    """A loop over the regions, since ONNX Runtime lacks `MaxRoiPool`."""

    def pooled_along(x: Tensor, axis: int, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """The bins' maxima along the last axis, which then trades places with the one before; and the full bins."""
        bins, extent = at.pooled_size[axis], x.shape[-1]
        index = p.cast(p.expand_dims(p.iota(bins), 1), first.dtype)
        low, high = _bin_bounds(index, p.maximum(last - first + 1, 1) / bins, 0, first, extent)
        begin = p.minimum(p.reduce_min(low, 0), extent - 1)
        bounds = [begin, p.maximum(p.reduce_max(high, 0), begin + 1), vector([-1])]
        crop = native("Slice", [x, *bounds], ((*x.shape[:-1], Dim.named()), x.dtype))
        pixels = p.iota(crop.shape[-1]) + begin
        candidates = p.where((pixels >= low) & (pixels < high), p.expand_dims(crop, -2), -math.inf)
        return p.swap_axes(p.reduce_max(candidates, -1), -1, -2), high > low

    def pooled(_: Any, items: list[Tensor], constants: list[Tensor]) -> tuple[tuple[()], list[Tensor]]:
        left, top, right, bottom = unpack(round_half_away(items[1] * at.spatial_scale))
        x, has_columns = pooled_along(p.take(constants[0], items[0], 0), 1, left, right)
        x, has_rows = pooled_along(x, 0, top, bottom)
        return (), [p.where(has_rows & p.transpose(has_columns, (1, 0)), x, 0)]

    images = column(rois := p.widen(rois), 0)
    exists = (images > -1) & (images < data.shape[0])
    _, [result] = scan(pooled, (), [p.where(exists, images, 0), p.slice_axis(rois, 1, 1, 4)], [p.widen(data)])
    return _only_where(exists, result, outputs[0])


@OPERATOR_RULES.add("_contrib_PSROIPooling")
def _position_sensitive_pooling(at: Any, outputs: list[Tensor], data: Tensor, rois: Tensor) -> Tensor:
    """Each bin's sum comes from four corners of a table of running sums."""
    rois, [out], bins, groups = p.widen(rois), outputs, at.pooled_size, at.group_size or at.pooled_size
    image, *corners = (p.reshape(column(rois, index), (rois.shape[0], 1, 1, 1)) for index in range(5))
    left, top, right, bottom = map(round_half_away, corners)

    def bounds(first: Tensor, last: Tensor, axis: int) -> list[Tensor]:
        start, index = first * at.spatial_scale, p.cast(p.positions(out.shape, axis), rois.dtype)
        step = p.maximum((last + 1) * at.spatial_scale - start, 0.1) / bins
        return _bin_bounds(index, step, start, 0, data.shape[axis])

    (y0, y1), (x0, x1) = bounds(top, bottom, 2), bounds(left, right, 3)
    table = cumsum(cumsum(p.pad(p.cast(data, float64), [(0, 0), (0, 0), (1, 0), (1, 0)]), 2), 3)
    channel = p.positions(out.shape, 1) * groups**2 + p.constant(bin_groups(bins, groups))
    first_row = (p.maximum(p.cast(image, int64), 0) * table.shape[1] + channel) * table.shape[2]

    def total(y: Tensor, x: Tensor) -> Tensor:
        return p.take(p.reshape(table, (table.size,)), (first_row + y) * table.shape[3] + x, 0)

    area = p.cast(p.maximum((y1 - y0) * (x1 - x0), 1), float64)
    means = ((total(y1, x1) - total(y0, x1)) - (total(y1, x0) - total(y0, x0))) / area
    return _only_where(column(rois, 0) > -1, means, out)


def _neighbours(place: Tensor, extent: Extent) -> list[tuple[Tensor, Tensor]]:
    """The two pixels around each place on one axis, with their weights. The border reaches one pixel outwards."""
    inside, place = p.cast((place >= -1) & (place <= extent), place.dtype), p.clip(place, 0, extent - 1)
    low, share = p.cast(place, int64), place - p.floor(place)
    return [(low, (1 - share) * inside), (p.minimum(low + 1, extent - 1), share * inside)]


@OPERATOR_RULES.add("_contrib_RROIAlign")
def _rotated_roi_align(at: Any, outputs: list[Tensor], data: Tensor, rois: Tensor) -> Tensor:
    """A loop over the regions, since each has its own number of samples."""
    height, width = data.shape[2:]

    def offsets(side: Tensor, bins: int) -> Tensor:
        """(bins, samples): from the region's centre, along one of its sides."""
        side = p.maximum(side * at.spatial_scale, 1)
        count = p.constant(at.sampling_ratio, side.dtype) if at.sampling_ratio > 0 else p.ceil(side / bins)
        bounds = [p.constant(0.5, side.dtype), count, p.constant(1, side.dtype)]
        shares = native("Range", bounds, ((Dim.named(),), side.dtype)) / count
        return (p.cast(p.expand_dims(p.iota(bins), 1), side.dtype) + shares) * side / bins - side / 2

    def pooled(_: Any, items: list[Tensor], constants: list[Tensor]) -> tuple[tuple[()], list[Tensor]]:
        image, center_x, center_y, *sides, degrees = (column(items[0], index) for index in range(6))
        down, across = map(offsets, sides[::-1], at.pooled_size)
        down = p.reshape(down, (*down.shape, 1, 1))
        cos, sin = p.cos(degrees * (math.pi / 180)), p.sin(degrees * (math.pi / 180))
        y = down * cos - across * sin + center_y * at.spatial_scale
        x = across * cos + down * sin + center_x * at.spatial_scale
        maps = p.reshape(p.take(constants[0], p.maximum(image, 0), 0), (data.shape[1], height * width))
        taps = (
            p.take(maps, row * width + pixel, 1) * row_weight * weight
            for row, row_weight in _neighbours(y, height)
            for pixel, weight in _neighbours(x, width)
        )
        return (), [p.mean(functools.reduce(p.add, taps), (2, 4))]

    _, [result] = scan(pooled, (), [p.widen(rois)], [p.widen(data)])
    return _only_where(column(rois, 0) > -1, result, outputs[0])
