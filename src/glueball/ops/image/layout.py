"""From stored images to what networks take, and the checks that all image operators share."""

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float32, float64
from glueball.core.errors import require
from glueball.core.extents import Extent, is_known
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Floats
from glueball.ops.record import operator


def require_gray_or_rgb(channels: Extent) -> None:
    require(not is_known(channels) or channels in (1, 3), f"an image must have 1 or 3 channels, not {channels}")


def require_one_image(data: Tensor) -> None:
    require(data.ndim == 3, "the data must be one image of shape (height, width, channels)")
    require_gray_or_rgb(data.shape[-1])


def require_image_or_batch(data: Tensor) -> None:
    require(data.ndim in (3, 4), "the data must be one image (3 dimensions) or a batch of them (4 dimensions)")


def working_dtype(image: Tensor) -> DType:
    """The floating-point type in which an image of any dtype is adjusted."""
    return float64 if image.dtype == float64 else float32


@operator("_image_to_tensor", "_npx__image_to_tensor")
def to_tensor(data: Tensor) -> Tensor:
    """An image (H, W, C) or a batch (N, H, W, C) of values 0 to 255, as float32 values 0 to 1 with C before H and W."""
    require_image_or_batch(data)
    return p.cast(p.move_axis(data, -1, -3), float32) / 255


@operator("_image_normalize", "_npx__image_normalize", same_shape=True)
def normalize(data: Tensor, *, mean: Floats = (0.0,), std: Floats = (1.0,)) -> Tensor:
    """`(data - mean) / std` on (C, H, W) or (N, C, H, W). Each has one value in all, or one for each channel."""
    require_image_or_batch(data)
    channels = data.shape[-3]
    require_gray_or_rgb(channels)
    for name, values in (("mean", mean), ("std", std)):
        fits = len(values) == 1 or (len(values) == channels if is_known(channels) else len(values) == 3)
        require(fits, f"{name} {values} must have one value, or one for each of the {channels} channels")
    dtype = working_dtype(data)
    shift, spread = (p.constant(np.reshape(values, (-1, 1, 1)), dtype) for values in (mean, std))
    return p.cast((p.cast(data, dtype) - shift) / spread, data.dtype)
