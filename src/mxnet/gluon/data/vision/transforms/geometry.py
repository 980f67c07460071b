"""Crops, resizes, flips and rotations."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.ops.image import pixels
from mxnet import ndarray
from mxnet.base import numeric_types
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.data.vision.transforms.pipeline import HybridRandomApply, ImageOperator
from mxnet.image.functions import Box, box_anywhere, centred_box, random_size_box
from mxnet.image.rotation import as_batch, imrotate

__all__ = [
    "CenterCrop",
    "CropResize",
    "RandomCrop",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomResizedCrop",
    "RandomRotation",
    "Resize",
    "Rotate",
]

Size = int | Sequence[int]


class _RandomFlip(ImageOperator):
    _biased: HybridRandomApply | None = None  # the random operators only toss a fair coin

    def __init__(self, flip: str, p: float) -> None:
        super().__init__(f"random_{flip}")
        if p != 0.5:
            self._biased = HybridRandomApply(ImageOperator(flip), p)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return super().hybrid_forward(F, x) if self._biased is None else self._biased(x)


class RandomFlipLeftRight(_RandomFlip):
    """Mirrors an image sideways, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("flip_left_right", p)


class RandomFlipTopBottom(_RandomFlip):
    """Turns an image upside down by mirroring, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("flip_top_bottom", p)


class Resize(ImageOperator):
    """Resizes an image or a batch. With `keep_ratio`, one number is the new length of the shorter side."""

    def __init__(self, size: Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size=size, keep_ratio=keep_ratio, interp=interpolation)


class CropResize(HybridBlock):
    """Cuts out the rectangle whose top left corner is (`x`, `y`), and resizes it if `size` is given."""

    def __init__(
        self, x: int, y: int, width: int, height: int, size: Size | None = None, interpolation: int | None = None
    ) -> None:
        super().__init__()
        self._box = {"x": x, "y": y, "width": width, "height": height}
        self._size = size
        self._interpolation = pixels.BILINEAR if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        image = flavoured(F, x).image
        cropped = image.crop(x, **self._box)
        return image.resize(cropped, size=self._size, interp=self._interpolation) if self._size else cropped


class _Crop(Block):
    """Cuts out the box that `_box` picks for an image, and brings it to one size."""

    def __init__(self, size: Any, interpolation: int) -> None:
        super().__init__()
        self._size = (size, size) if isinstance(size, numeric_types) else tuple(size)
        if len(self._size) != 2 or min(self._size) < 1:
            raise ValueError(f"size must be one positive number or (width, height), not {size!r}")
        self._interpolation = interpolation

    def _box(self, width: int, height: int) -> Box:
        return centred_box((width, height), self._size)

    def forward(self, x: Any) -> Any:
        if x.ndim != 3:
            raise ValueError(f"{type(self).__name__} takes one image of (height, width, channels), not shape {x.shape}")
        left, top, width, height = self._box(x.shape[1], x.shape[0])
        cropped = x[top : top + height, left : left + width]
        if (width, height) == self._size:
            return cropped
        method = pixels.interpolation(self._interpolation, (height, width, *self._size[::-1]))
        return flavoured(ndarray, x).image.resize(cropped, size=self._size, interp=method)


class CenterCrop(_Crop):
    """The middle `size` of an image, enlarged if the image is too small.

    Here `interpolation` may also be 9, for bicubic when enlarging and area when shrinking, or 10, for any at random.
    """

    def __init__(self, size: Size, interpolation: int = 1) -> None:
        super().__init__(size, interpolation)


class RandomCrop(_Crop):
    """`CenterCrop` at a random place, after adding a border of `pad_value`.

    `pad` is its width: one number, or (top, bottom, left, right).
    """

    def __init__(self, size: Size, pad: Any = None, pad_value: float = 0, interpolation: int = 1) -> None:
        super().__init__(size, interpolation)
        self._pad, self._pad_value = tuple(pad) if np.ndim(pad) else (pad or 0,) * 4, pad_value
        if len(self._pad) != 4 or min(self._pad) < 0:
            raise ValueError(f"pad must be one width or four, none of them negative, not {pad!r}")

    def _box(self, width: int, height: int) -> Box:
        return box_anywhere((width, height), self._size)

    def forward(self, x: Any) -> Any:
        if any(self._pad) and x.ndim == 3:
            widths = self._pad[:2], self._pad[2:], (0, 0)
            x = type(x)._wrap(np.pad(x.asnumpy(), widths, constant_values=self._pad_value), x._spec.device)
        return super().forward(x)


class RandomResizedCrop(_Crop):
    """A random box, resized to `size`. Its share of the area lies in `scale`, and its width over height in `ratio`.

    If no such box is found in ten attempts, this acts as `CenterCrop`.
    """

    def __init__(
        self, size: Size, scale: Any = (0.08, 1.0), ratio: Sequence[float] = (3 / 4, 4 / 3), interpolation: int = 1
    ) -> None:
        super().__init__(size, interpolation)
        self._scale, self._log_ratio = scale, [math.log(bound) for bound in ratio]

    def _box(self, width: int, height: int) -> Box:
        return random_size_box((width, height), self._size, self._scale, self._log_ratio)


class _Rotation(Block):
    def __init__(self, zoom_in: bool, zoom_out: bool) -> None:
        if zoom_in and zoom_out:
            raise ValueError("zoom_in and zoom_out exclude each other")
        super().__init__()
        self._zoom_in, self._zoom_out = zoom_in, zoom_out

    def _degrees(self, count: int) -> np.ndarray | None:
        """The angles for `count` images, or None to leave them as they are."""
        raise NotImplementedError

    def forward(self, x: Any) -> Any:
        batch = as_batch(x)
        degrees = self._degrees(len(batch))
        return x if degrees is None else imrotate(batch, degrees, self._zoom_in, self._zoom_out).reshape(x.shape)


class Rotate(_Rotation):
    """Turns a float32 image or batch, channels first, anticlockwise: by one angle, or by one for each image.

    `zoom_in` enlarges it until no empty corner shows, and `zoom_out` shrinks it until none of it is cut off.
    """

    def __init__(self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(zoom_in, zoom_out)
        self._angles = np.asarray(rotation_degrees).astype(np.float64).ravel()

    def _degrees(self, count: int) -> np.ndarray:
        if len(self._angles) not in (1, count):
            raise ValueError(f"there are {len(self._angles)} angles for {count} images")
        return np.broadcast_to(self._angles, count)


class RandomRotation(_Rotation):
    """With probability `rotate_with_proba`, turns each image as `Rotate` does, by degrees within `angle_limits`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        if len(angle_limits) != 2 or angle_limits[0] >= angle_limits[1]:
            raise ValueError(f"angle_limits must be a lower and a higher angle, not {angle_limits!r}")
        if not 0 <= rotate_with_proba <= 1:
            raise ValueError(f"rotate_with_proba is a probability, and cannot be {rotate_with_proba}")
        super().__init__(zoom_in, zoom_out)
        self._limits, self._probability = angle_limits, rotate_with_proba

    def _degrees(self, count: int) -> np.ndarray | None:
        if random.random() >= self._probability:
            return None
        return np.array([random.uniform(*self._limits) for _ in range(count)])
