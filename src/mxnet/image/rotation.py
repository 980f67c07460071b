"""Rotating float32 images whose channels come first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet._frontend.imperative import apply

__all__ = ["imrotate", "random_rotate"]


def _grid(degrees: np.ndarray, height: int, width: int, zoom_in: bool, zoom_out: bool) -> np.ndarray:
    """Where each output pixel is read from, as `BilinearSampler` wants it."""
    radians = np.radians(degrees).reshape(-1, 1, 1)
    cos, sin = np.cos(radians), np.sin(radians)
    zoom = abs(cos) + abs(sin) * max(height / width, width / height)
    zoom = zoom if zoom_out else 1 / zoom if zoom_in else 1
    half_height, half_width = (height - 1) / 2, (width - 1) / 2
    rows, columns = np.arange(height)[:, None] - half_height, np.arange(width) - half_width
    across = zoom * (columns * cos - rows * sin) / (half_width or 1)
    down = zoom * (columns * sin + rows * cos) / (half_height or 1)
    return np.stack([across, down], axis=1)


def as_batch(src: Any) -> Any:
    """The images to rotate, with four axes."""
    if src.dtype != np.float32:
        raise TypeError(f"only float32 images can be rotated, not {np.dtype(src.dtype)}; apply ToTensor first")
    if src.ndim not in (3, 4):
        raise ValueError(f"rotation takes (channels, height, width) or a batch of those, not shape {src.shape}")
    return src.reshape((-1, *src.shape[-3:]))


def imrotate(src: Any, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """An image turned anticlockwise; or a batch, by one angle or by one for each image.

    `zoom_in` enlarges it until no empty corner shows, and `zoom_out` shrinks it until none of it is cut off.
    """
    if zoom_in and zoom_out:
        raise ValueError("zoom_in and zoom_out exclude each other")
    batch = as_batch(src)
    degrees = np.asarray(rotation_degrees).astype(np.float64)
    if degrees.ndim and src.ndim == 3:
        raise TypeError("one image takes one number as its angle")
    if degrees.shape not in ((), (len(batch),)):
        raise ValueError(f"there are {degrees.size} angles for {len(batch)} images")
    places = _grid(np.broadcast_to(degrees, len(batch)), src.shape[-2], src.shape[-1], zoom_in, zoom_out)
    grid = type(src)._from_values(places, src._spec.dtype, src._spec.device)
    return apply("BilinearSampler", type(src), batch, grid).reshape(src.shape)


def random_rotate(src: Any, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """`imrotate`, each image by its own angle between the two limits, drawn from `numpy.random`."""
    lowest, highest = angle_limits
    return imrotate(src, np.random.uniform(lowest, highest, len(src) if src.ndim == 4 else None), zoom_in, zoom_out)
