"""Cropping, mirroring and resizing images."""

import functools

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float16, float32, float64, uint8
from glueball.core.errors import require
from glueball.core.extents import Extent, is_known
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints
from glueball.ops.image import pixels
from glueball.ops.image.layout import require_gray_or_rgb, require_image_or_batch, require_one_image
from glueball.ops.record import operator

ROWS, COLUMNS = -3, -2
INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "area", "Lanczos")  # in the order of OpenCV's codes


@operator("_image_crop", "_npx__image_crop")
def crop(data: Tensor, *, x: int, y: int, width: int, height: int) -> Tensor:
    """The rectangle whose top left pixel lies in column `x` of row `y`, from an image or from each one of a batch."""
    require_image_or_batch(data)
    require_gray_or_rgb(data.shape[-1])
    require(width > 0 and height > 0, f"width {width} and height {height} must be positive")
    for start, count, extent in ((y, height, data.shape[ROWS]), (x, width, data.shape[COLUMNS])):
        inside = start >= 0 and (not is_known(extent) or start + count <= extent)
        require(inside, f"a crop of width {width} and height {height} at x={x}, y={y} leaves the image")
    return p.slice_axis(p.slice_axis(data, ROWS, y, height), COLUMNS, x, width)


@operator("_image_flip_left_right", "_npx__image_flip_left_right", same_shape=True)
def flip_left_right(data: Tensor) -> Tensor:
    """The image with its columns in reverse order."""
    require_one_image(data)
    return p.flip(data, COLUMNS)


@operator("_image_flip_top_bottom", "_npx__image_flip_top_bottom", same_shape=True)
def flip_top_bottom(data: Tensor) -> Tensor:
    """The image with its rows in reverse order."""
    require_one_image(data)
    return p.flip(data, ROWS)


def _coin() -> Tensor:
    return p.random_bits(context.random_key(), ()) < 0


@operator("_image_random_flip_left_right", "_npx__image_random_flip_left_right", same_shape=True)
def random_flip_left_right(data: Tensor) -> Tensor:
    """`flip_left_right` in half of all calls, and the image as it is in the others."""
    return p.where(_coin(), flip_left_right(data), data)


@operator("_image_random_flip_top_bottom", "_npx__image_random_flip_top_bottom", same_shape=True)
def random_flip_top_bottom(data: Tensor) -> Tensor:
    """`flip_top_bottom` in half of all calls, and the image as it is in the others."""
    return p.where(_coin(), flip_top_bottom(data), data)


def _resized(images: np.ndarray, height: int, width: int, interp: int) -> np.ndarray:
    result = np.empty((*images.shape[:ROWS], height, width, images.shape[-1]), images.dtype)
    for index in np.ndindex(images.shape[:ROWS]):
        result[index] = pixels.resized(np.ascontiguousarray(images[index]), width, height, interp)
    return result


def _new_size(height: Extent, width: Extent, size: Ints, keep_ratio: bool) -> tuple[Extent, Extent]:
    require(len(size) in (1, 2) and min(size) > 0, f"size must be one positive number or (width, height), not {size}")
    if len(size) == 2 or not keep_ratio:
        return size[-1], size[0]
    shorter = min(height, width)
    return height * size[0] // shorter, width * size[0] // shorter


@operator("_image_resize", "_npx__image_resize")
def resize(data: Tensor, *, size: Ints = (), keep_ratio: bool = False, interp: int = 1) -> Tensor:
    """Resample an image or a batch to `size`, which is (width, height) or one number for both.

    With `keep_ratio`, one number is the new length of the shorter side. `interp` is OpenCV's code:
    0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos. No gradient passes.
    """
    require_image_or_batch(data)
    require(0 not in data.shape[ROWS:], "an image without pixels cannot be resized")
    choices = ", ".join(f"{code} ({name})" for code, name in enumerate(INTERPOLATIONS))
    require(0 <= interp < len(INTERPOLATIONS), f"interp must be one of {choices}, not {interp}")
    height, width = _new_size(data.shape[ROWS], data.shape[COLUMNS], size, keep_ratio)
    # OpenCV interpolates only in these three types.
    native = data.dtype if data.dtype in (uint8, float32) else float32 if data.dtype == float16 else float64
    shape = (*data.shape[:ROWS], height, width, data.shape[-1])
    function = functools.partial(_resized, height=height, width=width, interp=interp)
    [result] = p.host_call(function, [p.cast(data, native)], [(shape, native)])
    if data.dtype.kind in "iu" and native != data.dtype:
        result = p.clip(p.rint(result), float(np.iinfo(data.dtype).min), float(np.iinfo(data.dtype).max))
    return p.cast(result, data.dtype)
