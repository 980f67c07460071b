"""Rules for what the engine leaves to OpenCV: resizing images, and giving them a border."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import extremes, float32, float64, is_float
from glueball.core.extents import Extent, Shape, size_of
from glueball.core.tensor import Tensor, Type
from glueball.formats.onnx.export.native import HOST_RULES, OPERATOR_RULES, NoConversion
from glueball.formats.onnx.export.resampling import resized
from glueball.ops.image import pixels

_NEAREST, _AREA = 0, 3
_ONNX_MODES = {1: "linear", 2: "cubic"}
# For each of OpenCV's types of border, the pixel that a place along an axis of n pixels repeats.
_REPEATED: dict[int, Any] = {
    1: lambda place, n: p.clip(place, 0, n - 1),
    2: lambda place, n: p.minimum(place % (2 * n), (-1 - place) % (2 * n)),
    3: lambda place, n: place % n,
    4: lambda place, n: p.minimum(place % (2 * n - 2), -place % (2 * n - 2)),
}


def _weights(old: int, new: int, interp: int, enlarges: bool) -> np.ndarray:
    """The matrix by which OpenCV resizes one axis. It averages areas only if neither axis grows."""
    import cv2

    spread = 2 if enlarges and interp == _AREA else 1
    return cv2.resize(np.eye(old), (spread * old, new), interpolation=interp)[:, ::spread]


def _by_matrices(maps: Tensor, space: Shape, interp: int) -> Tensor:
    sizes = [(int(old), int(new)) for old, new in zip(maps.shape[2:], space)]
    enlarges = any(new > old for old, new in sizes)
    down, across = (_weights(old, new, interp, enlarges) for old, new in sizes)
    return p.matmul(p.constant(down, maps.dtype), p.matmul(maps, p.constant(across.T, maps.dtype)))


@OPERATOR_RULES.add("_image_resize", "_cvimresize")
def _resize(at: Any, outputs: list[Tensor], image: Tensor) -> Tensor:
    shape = outputs[0].shape
    if at.interp == _NEAREST:
        for axis in (-3, -2):
            step = 1 / (p.constant(shape[axis], float64) / image.shape[axis])  # rounded as in OpenCV
            image = p.take(image, p.cast(p.iota(shape[axis]), float64) * step, axis)
        return image
    values = p.widen(image) if is_float(image.dtype) else p.cast(image, float32)
    # Each channel is an image of its own, or ONNX Runtime would resize with the channels last, which it cannot.
    planes, space = p.move_axis(values, -1, 0), shape[-3:-1]
    maps = p.reshape(planes, (size_of(planes.shape[:-2]), 1, *planes.shape[-2:]))
    if at.interp in _ONNX_MODES:
        maps = resized(maps, space, _ONNX_MODES[at.interp], "half_pixel")
    else:
        maps = _by_matrices(maps, space, at.interp)
    if not is_float(image.dtype):
        maps = p.clip(p.rint(maps), *map(float, extremes(image.dtype)))
    return p.cast(p.move_axis(p.reshape(maps, (*planes.shape[:-2], *space)), 0, -1), image.dtype)


@HOST_RULES.add(pixels.bordered)
def _bordered(types: Sequence[Type], image: Tensor, widths: Sequence[int], kind: int, fill: Any) -> list[Tensor]:
    [(shape, dtype)], (top, bottom, left, right) = types, widths
    if kind == 0:
        colour = pixels.bordered(np.zeros((0, 1, int(shape[2])), dtype), (1, 0, 0, 0), kind, fill)
        sides: list[tuple[Extent, Extent]] = [(top, bottom), (left, right), (0, 0)]
        is_inside = p.pad(p.full((*image.shape[:2], 1), 1, dtype), sides) > 0
        return [p.where(is_inside, p.pad(image, sides), p.constant(colour, dtype))]
    if kind not in _REPEATED:
        raise NoConversion(f"the type of a border must be 0 to 4, not {kind}")
    for axis, before in enumerate((top, left)):
        image = p.take(image, _REPEATED[kind](p.iota(shape[axis]) - before, image.shape[axis]), axis)
    return [image]
