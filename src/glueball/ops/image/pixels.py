"""Work on the pixels of one image in host memory, rows first and channels last, done by OpenCV."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core.errors import InvalidValue, MXNetError, require

NEAREST, BILINEAR, BICUBIC, AREA, LANCZOS = range(5)
BY_SIZE, AT_RANDOM = 9, 10
_BORDER_MODES = ("constant", "edge", "symmetric", "wrap", "reflect")  # NumPy's names, in the order of OpenCV's codes
_ISOLATED = 16  # an OpenCV flag that only matters for views


def interpolation(code: int, sizes: Sequence[int] = (), draws: Any = random) -> int:
    """OpenCV's code for one of MXNet's. `sizes` is the old height and width, and then the new."""
    if code == AT_RANDOM:
        return draws.randint(NEAREST, LANCZOS)
    if code == BY_SIZE:
        growth = {(new > old) - (new < old) for old, new in zip(map(int, sizes), map(int, sizes[2:]))}
        return BICUBIC if growth <= {1} else AREA if growth == {-1} else BILINEAR
    if code not in range(LANCZOS + 1):
        raise InvalidValue(
            "the interpolation must be 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area), 4 (Lanczos), "
            f"9 (by size) or 10 (at random), not {code}"
        )
    return code


def size_by_shorter_side(shape: Sequence[int], length: int) -> tuple[int, int]:
    """The width and height at which the shorter side has that length."""
    shorter = min(shape[:2])
    require(shorter > 0, "an image without pixels cannot be resized")
    return shape[1] * length // shorter, shape[0] * length // shorter


def stored_as(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Integers are rounded and saturate, as OpenCV's do."""
    if dtype.kind in "iu" and values.dtype.kind == "f":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def resized(image: np.ndarray, width: int, height: int, code: int, draws: Any = random) -> np.ndarray:
    import cv2

    require(image.size > 0, "an image without pixels cannot be resized")
    require(width > 0 and height > 0, f"an image cannot be resized to width {width} and height {height}")
    method = interpolation(code, (*image.shape[:2], height, width), draws)
    native = image if image.dtype in (np.uint8, np.float32) else image.astype(np.float64)
    try:
        result = cv2.resize(native, (width, height), interpolation=method)
    except cv2.error as error:
        raise MXNetError(f"an image of shape {image.shape} cannot be resized: {error.err}") from None
    return stored_as(result.reshape(height, width, *image.shape[2:]), image.dtype)


def bordered(image: np.ndarray, widths: Sequence[int], kind: int, fill: Sequence[float]) -> np.ndarray:
    """`widths` is top, bottom, left and right. `fill` has one value for all channels, or one for each."""
    top, bottom, left, right = widths
    kind &= ~_ISOLATED
    require(min(widths) >= 0, f"the widths of a border cannot be negative, as in {tuple(widths)}")
    require(kind in range(len(_BORDER_MODES)), f"the type of a border must be 0 to 4, not {kind}")
    if kind:
        sides = [(top, bottom), (left, right), (0, 0)][: image.ndim]
        return np.pad(image, sides, _BORDER_MODES[kind])  # type: ignore[call-overload]
    height, width, *channels = image.shape
    count = channels[0] if channels else 1
    require(len(fill) == 1 or len(fill) >= count, f"{len(fill)} border values do not fit {count} channels")
    result = np.empty((top + height + bottom, left + width + right, *channels), image.dtype)
    result[0] = stored_as(np.array(fill[:count], np.float64), image.dtype)
    result[1:] = result[0]  # whole rows copy far more quickly than single pixels
    result[top : top + height, left : left + width] = image
    return result
