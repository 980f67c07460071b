"""Enlarging, cropping and warping images."""

import functools
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import DType, int64
from glueball.core.errors import require
from glueball.core.extents import Extent, Shape, agree, agree_shapes, is_known
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.nn.checks import real, require_images
from glueball.ops.record import operator


def _scales(scale: Ints) -> Ints:
    require(len(scale) in (1, 2) and min(scale) > 0, f"scale must be one or two positive integers, not {scale}")
    return scale[0], scale[-1]


def _bilinear_window(scale: Ints) -> p.Window:
    pad = tuple(factor // 2 for factor in scale)
    return p.Window(tuple(2 * factor - factor % 2 for factor in scale), scale, (1, 1), pad, pad)


def _repeated(image: Tensor, space: Shape) -> Tensor:
    batch, channels, height, width = image.shape
    for extent, target in zip((height, width), space):
        divides = not is_known(extent, target) or extent == target or (extent and target % extent == 0)
        require(divides, f"each input's size must divide the output's, {space}")
    down, across = (1 if target == extent else target // extent for extent, target in zip((height, width), space))
    # Broadcasting along the width too would leave an innermost loop of only `across` elements.
    rows = p.expand_dims(p.take(image, p.iota(space[1]) / across, 3), 3)
    enlarged = p.reshape(p.broadcast_to(rows, (batch, channels, height, down, space[1])), (batch, channels, *space))
    blocks = p.Window((down, across), (down, across), (1, 1), (0, 0), (0, 0))
    return p.with_gradient(enlarged, [image], lambda g, out, x: (p.sum_pool(g, blocks) if x.size else None,))


def _is_bilinear(at: Any) -> bool:
    return at.sample_type == "bilinear"


def _upsampling_sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    return {"weight": (*data[1:2], 1, *_bilinear_window(_scales(at.scale)).kernel)}


@operator(
    "UpSampling",
    optional={"data": _is_bilinear, "weight": _is_bilinear},  # graphs call the nearest mode's inputs arg0, arg1 …
    count_attribute="num_args",
    sizes=_upsampling_sizes,
    initializers={"weight": '["bilinear", {}]'},
)
def upsampling(
    data: Tensor,
    weight: Tensor | None = None,
    *more: Tensor,
    scale: Ints,
    num_filter: int = 0,
    sample_type: Literal["bilinear", "nearest"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    workspace: int = 512,
) -> Tensor:
    """Enlarge images by `scale`, which is one factor or one each for the height and the width.

    `nearest` repeats pixels. It takes any number of images, brings all to the first one's new size, and
    concatenates their channels or sums them. `bilinear` is a transposed convolution of each of the `num_filter`
    channels with its own kernel in `weight`.
    """
    inputs = [x for x in (data, weight, *more) if x is not None]
    require_images(*inputs)
    scale = _scales(scale)
    space = tuple(extent * factor for extent, factor in zip(data.shape[2:], scale))
    if sample_type == "bilinear":
        require(len(inputs) == 2, "the bilinear mode takes the data and one weight")
        channels = agree(data.shape[1], num_filter or data.shape[1], "num_filter must be the number of channels")
        agree(inputs[1].shape[1], 1, "the weight must be (channels, 1, *kernel)")
        return p.convolution_data_gradient(data, inputs[1], _bilinear_window(scale), int(channels), space)
    enlarged = [_repeated(image, space) for image in inputs]
    if multi_input_mode == "concat":
        return p.concatenate(enlarged, 1)
    for image in enlarged:
        agree_shapes(image.shape, enlarged[0].shape, "summed inputs must have equal batches and channels")
    return functools.reduce(p.add, enlarged)


@operator("Crop", count_attribute="num_args")
def crop(*data: Tensor, offset: Ints = (0, 0), h_w: Ints = (0, 0), center_crop: bool = False) -> Tensor:
    """Cut the first input to the height and width of the second, or to `h_w`, at `offset` or in the centre."""
    require(len(data) in (1, 2), "it takes the images and, optionally, others whose size they are cut to")
    require_images(*data)
    require(len(offset) == 2, f"offset must be (top, left), not {offset}")
    require(len(data) == 2 or (len(h_w) == 2 and min(h_w) > 0), f"h_w must be a positive (height, width), not {h_w}")
    images, size = data[0], data[1].shape[2:] if len(data) == 2 else h_w
    corner = [(whole - part) // 2 for whole, part in zip(images.shape[2:], size)] if center_crop else offset
    return p.strided_slice(images, (0, 0, *corner), (*images.shape[:2], *size), (1, 1, 1, 1))


def _neighbours(coordinate: Tensor, extent: Extent) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For the pixels on both sides of a coordinate in [-1, 1]: a safe index, whether they exist, and their weight."""
    position = (coordinate + 1) * (extent - 1) / 2
    low = p.floor(position)
    found = []
    for pixel, weight in ((low, 1 - (position - low)), (low + 1, position - low)):
        inside = (pixel >= 0) & (pixel <= extent - 1)
        found.append((p.cast(p.where(inside, pixel, 0), int64), inside, weight))
    return found


def _sampled(images: Tensor, grid: Tensor) -> Tensor:
    batch, channels, height, width = images.shape
    pixels = p.reshape(images, (batch, channels, height * width))
    x, y = p.split(p.reshape(grid, (batch, 2, grid.shape[2] * grid.shape[3])), (1, 1), 1)
    columns = _neighbours(x, width)
    shares = [
        p.where(row_exists & column_exists, p.gather(pixels, row * width + column, 2), 0) * (row_weight * column_weight)
        for row, row_exists, row_weight in _neighbours(y, height)
        for column, column_exists, column_weight in columns
    ]
    return p.reshape(functools.reduce(p.add, shares), (batch, channels, *grid.shape[2:]))


@operator("BilinearSampler")
def bilinear_sampler(data: Tensor, grid: Tensor, *, cudnn_off: bool | None = None) -> Tensor:
    """Interpolate the images at the (x, y) of `grid`, which is (batch, 2, height, width).

    -1 and 1 are the centres of the first and the last pixel. Pixels outside count as 0.
    """
    require_images(data, grid)
    agree_shapes(grid.shape[:2], (data.shape[0], 2), "the grid must begin with the data's batch and 2 coordinates")
    return p.cast(_sampled(real(data), real(grid)), data.dtype)


def _spread_evenly(shape: Shape, axis: int, dtype: DType) -> Tensor:
    """From -1 to 1 along `axis`. A single pixel lies at 0."""
    span = shape[axis] - 1
    return p.cast(2 * p.positions(shape, axis) - span, dtype) / max(span, 1)


def _affine_grid(matrices: Tensor, size: Ints) -> Tensor:
    require(len(size) == 2 and min(size) > 0, f"target_shape must be a positive (height, width), not {size}")
    require(matrices.ndim == 2, "the transforms must be (batch, 6)")
    agree(matrices.shape[1], 6, "each transform must be a 2 by 3 matrix, flattened")
    of_x, of_y, shift = p.split(p.reshape(matrices, (matrices.shape[0], 2, 3, 1)), (1, 1, 1), 2)
    return of_x * _spread_evenly(size, 1, matrices.dtype) + of_y * _spread_evenly(size, 0, matrices.dtype) + shift


@operator("GridGenerator")
def grid_generator(data: Tensor, *, transform_type: Literal["affine", "warp"], target_shape: Ints = (0, 0)) -> Tensor:
    """A grid for `BilinearSampler`.

    `affine` makes one of `target_shape` from transforms of (batch, 6). `warp` makes one of the size of its optical
    flow, which is (batch, 2, height, width) and in pixels.
    """
    x = real(data)
    if transform_type == "affine":
        return p.cast(_affine_grid(x, target_shape), data.dtype)
    require_images(x)
    planes = [
        (flow + p.cast(p.positions(x.shape, axis), x.dtype)) * 2 / (x.shape[axis] - 1) - 1
        for flow, axis in zip(p.split(x, (1, 1), 1), (3, 2))
    ]
    return p.cast(p.concatenate(planes, 1), data.dtype)


@operator("SpatialTransformer", sizes=lambda at, data, loc: {"loc": (*data[:1], 6)})
def spatial_transformer(
    data: Tensor,
    loc: Tensor,
    *,
    target_shape: Ints = (0, 0),
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    cudnn_off: bool | None = None,
) -> Tensor:
    """Sample each image on the grid of `target_shape` that its affine transform in `loc`, (batch, 6), gives."""
    require_images(data)
    agree_shapes(loc.shape, (data.shape[0], 6), "there must be 6 coefficients for each image")
    return p.cast(_sampled(real(data), _affine_grid(real(loc), target_shape)), data.dtype)
