"""Convolution and region pooling whose sampling places are moved by learned offsets."""

from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.extents import Extent, Shape, agree, agree_shapes, broadcast_shapes, is_known, size_of
from glueball.core.primitives.row_mixing import mix_rows
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.contrib import regions
from glueball.ops.contrib.box_geometry import column, pack
from glueball.ops.contrib.roi_pooling import bin_groups
from glueball.ops.nn.checks import require_floats
from glueball.ops.nn.convolution import add_channel_bias, window_of
from glueball.ops.record import operator
from glueball.ops.tensor.unary import round_half_away

Layout = Literal["NCDHW", "NCHW", "NCW"]


def _neighbours(place: Tensor, extent: Extent) -> list[tuple[Tensor, Tensor]]:
    """The two pixels around each place on one axis, with their weights. Pixels outside the axis weigh nothing."""
    low = p.floor(place)
    return [
        (p.clip(p.cast(pixel, int64), 0, extent - 1), p.where((pixel < 0) | (pixel >= extent), 0, weight))
        for pixel, weight in ((low, 1 - (place - low)), (low + 1, place - low))
    ]


def _interpolate(
    table: Tensor, maps: Tensor, y: Tensor, x: Tensor, factor: Tensor, space: Shape, samples: int
) -> Tensor:
    """Rows of `factor` times the bilinear value at (map, y, x), summed over each run of `samples` places."""
    shape = broadcast_shapes(maps.shape, y.shape, x.shape, factor.shape)
    taps = [
        ((maps * space[0] + row) * space[1] + pixel, factor * row_weight * weight)
        for row, row_weight in _neighbours(y, space[0])
        for pixel, weight in _neighbours(x, space[1])
    ]
    flat = (size_of(shape) // samples, 4 * samples)
    indices, weights = (p.reshape(pack([p.broadcast_to(one, shape) for one in part]), flat) for part in zip(*taps))
    return mix_rows(table, indices, weights)


def _convolve(
    data: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, window: p.Window, groups: int, fields: int
) -> Tensor:
    """Each of `fields` shares of the channels has offsets of its own."""
    batch, channels, height, width = data.shape
    places, taps, filters = window.places(data.shape[2:]), size_of(window.kernel), weight.shape[0]

    def per_tap(x: Tensor, count: int, name: str) -> list[Tensor]:
        rule = f"the {name} must have shape (batch, {count} * num_deformable_group * taps, *output size)"
        agree_shapes(x.shape, (batch, fields * taps * count, *places), rule)
        x = p.transpose(p.reshape(p.widen(x), (batch, fields, *window.kernel, count, *places)), (0, 5, 6, 2, 3, 1, 4))
        return [column(x, index) for index in range(count)]

    moves = per_tap(offset, 2, "offset")
    grid = moves[0].shape  # (batch, *places, *kernel, fields)
    starts = (p.positions(grid, 1 + axis) * window.stride[axis] - window.before[axis] for axis in (0, 1))
    y, x = (
        p.cast(start + p.positions(grid, 3 + axis) * window.dilation[axis], move.dtype) + move
        for axis, (start, move) in enumerate(zip(starts, moves))
    )
    if mask is None:  # the first version holds the last pixel up to the edge, and drops to 0 outside
        factor = p.cast((y >= 0) & (y < height) & (x >= 0) & (x < width), y.dtype)
        y, x = p.minimum(y, height - 1), p.minimum(x, width - 1)
    else:
        [factor] = per_tap(mask, 1, "mask")
    shares = p.reshape(p.widen(data), (batch * fields, channels // fields, height, width))
    maps = p.positions(grid, 0) * fields + p.positions(grid, 5)
    sampled = _interpolate(regions.pixel_table(shares), maps, y, x, factor, (height, width), 1)

    count, depth = batch * size_of(places), channels // groups
    patches = p.transpose(p.reshape(sampled, (count, taps, groups, depth)), (2, 0, 1, 3))
    kernels = p.transpose(p.reshape(p.widen(weight), (groups, filters // groups, depth, taps)), (0, 1, 3, 2))
    kernels = p.reshape(kernels, (groups, filters // groups, taps * depth))
    product = p.matmul(kernels, p.swap_axes(p.reshape(patches, (groups, count, taps * depth)), 1, 2))
    return p.cast(p.swap_axes(p.reshape(product, (filters, batch, *places)), 0, 1), data.dtype)


def _weight_shape(data: Shape, kernel: Ints, filters: int, groups: int, fields: int, layout: str | None) -> Shape:
    require(len(kernel) == 2 and len(data) == 4 and layout in (None, "NCHW"), "only 2-d kernels on NCHW data deform")
    require(0 not in data[2:], "the data has no pixels")
    for name, count in (("num_group", groups), ("num_deformable_group", fields)):
        divides = count > 0 and (not is_known(data[1]) or data[1] % count == 0)
        require(divides, f"{name} {count} must divide the {data[1]} channels")
    require(filters % groups == 0, f"num_group {groups} must divide num_filter {filters}")
    return (filters, data[1] // groups, *kernel)


def _sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    weight = _weight_shape(data, at.kernel, at.num_filter, at.num_group, at.num_deformable_group, at.layout)
    return {"weight": weight, "bias": (at.num_filter,)}


_CONVOLUTION_RULES: dict[str, Any] = {"optional": {"bias": lambda at: not at.no_bias}, "sizes": _sizes}


@operator("_contrib_ModulatedDeformableConvolution", **_CONVOLUTION_RULES)
def modulated_deformable_convolution(
    data: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: int = 64,
    layout: Layout | None = None,
) -> Tensor:
    """`DeformableConvolution` whose samples are scaled by `mask`, which has a channel for each pair of `offset`."""
    require_floats(data, offset, weight, *([] if mask is None else [mask]))
    due = _weight_shape(data.shape, kernel, num_filter, num_group, num_deformable_group, layout)
    agree_shapes(weight.shape, due, "the weight must have shape (num_filter, channels / num_group, *kernel)")
    window = window_of(kernel, stride, dilate, pad)
    return add_channel_bias(_convolve(data, offset, mask, weight, window, num_group, num_deformable_group), bias)


@operator("_contrib_DeformableConvolution", **_CONVOLUTION_RULES)
def deformable_convolution(
    data: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: Layout | None = None,
) -> Tensor:
    """A 2-d `Convolution` that reads each tap at a moved place, by bilinear interpolation.

    `offset` has the output's height and width, and a (y, x) pair of channels for each tap of each of the
    `num_deformable_group` shares of the channels.
    """
    return modulated_deformable_convolution(
        data, offset, None, weight, bias, kernel=kernel, stride=stride, dilate=dilate, pad=pad, num_filter=num_filter,
        num_group=num_group, num_deformable_group=num_deformable_group, layout=layout,
    )  # fmt: skip


def _bin_shifts(trans: Tensor, count: Extent, bins: int, parts: int) -> list[Tensor]:
    """The x and y shifts, each (regions, classes, bins, bins, 1, 1)."""
    require(trans.ndim == 4, "trans must have shape (regions, 2 * classes, part_size, part_size)")
    classes = trans.shape[1] // 2
    agree_shapes(trans.shape, (count, 2 * classes, parts, parts), "trans must be (regions, 2 * classes, parts, parts)")
    shifts = p.reshape(p.widen(trans), (count, classes, 2, parts * parts))
    shifts = p.move_axis(p.take(shifts, p.constant(bin_groups(bins, parts)[:, :, None, None]), 3), 2, -1)
    return [column(shifts, 0), column(shifts, 1)]


@operator("_contrib_DeformablePSROIPooling", optional={"trans": lambda at: not at.no_trans})
def deformable_roi_pooling(
    data: Tensor,
    rois: Tensor,
    trans: Tensor | None = None,
    *,
    spatial_scale: float,
    output_dim: int,
    group_size: int,
    pooled_size: int,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Tensor:
    """`PSROIPooling` that averages `sample_per_part`² interpolated samples in each bin, after moving the bin.

    `trans` (regions, 2 * classes, part_size, part_size) times `trans_std` is the (x, y) move, in lengths of the region,
    for each class's share of the output channels. By default each bin is a part. The rois get no gradient.
    """
    regions.check_regions(data, rois, (pooled_size, pooled_size))
    sane = min(group_size, sample_per_part, output_dim) > 0 and part_size >= 0
    require(sane, "group_size, sample_per_part and output_dim must be positive, and part_size must not be negative")
    agree(data.shape[1], output_dim * group_size**2, "the data must have output_dim * group_size² channels")
    (batch, _, height, width), count = data.shape, rois.shape[0]
    shifts = None if trans is None else _bin_shifts(trans, count, pooled_size, part_size or pooled_size)
    classes = 1 if shifts is None else int(shifts[0].shape[1])
    require(classes > 0 and output_dim % classes == 0, f"the {classes} classes of trans must divide output_dim")

    grid = (count, classes, pooled_size, pooled_size, sample_per_part, sample_per_part)
    rois = p.stop_gradient(p.widen(rois))
    image, *corners = (p.reshape(column(rois, index), (count, 1, 1, 1, 1, 1)) for index in range(5))
    inside, places = image > -1, []
    for side, (bin_axis, extent) in enumerate(((3, width), (2, height))):
        start = round_half_away(corners[side]) * spatial_scale - 0.5
        length = p.maximum((round_half_away(corners[side + 2]) + 1) * spatial_scale - 0.5 - start, 0.1)
        whole, part = (p.cast(p.positions(grid, axis), rois.dtype) for axis in (bin_axis, bin_axis + 2))
        start += whole * (length / pooled_size)
        if shifts is not None:
            start += shifts[side] * trans_std * length
        place = start + part * (length / pooled_size / sample_per_part)
        inside &= (place >= -0.5) & (place - extent <= -0.5)
        places.append(p.clip(place, 0, extent - 1))
    counted = p.cast(inside, rois.dtype)
    factor = counted / p.maximum(p.reduce_sum(counted, (4, 5), keepdims=True), 1)

    shares = p.reshape(data, (batch * classes, output_dim // classes * group_size**2, height, width))
    group = p.constant(np.expand_dims(bin_groups(pooled_size, group_size), (2, 3)))
    maps = (p.cast(p.relu(image), int64) * classes + p.positions(grid, 1)) * group_size**2 + group
    table = regions.pixel_table(shares, group_size**2)
    rows = _interpolate(table, maps, places[1], places[0], factor, (height, width), sample_per_part**2)
    pooled = regions.from_bin_rows(rows, count * classes, (pooled_size, pooled_size), data)
    return p.reshape(pooled, (count, output_dim, pooled_size, pooled_size))
