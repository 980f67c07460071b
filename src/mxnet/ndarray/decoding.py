"""Decoding images into arrays. A result's shape lies in the encoded bytes, so these are functions, not operators."""

from typing import Any

import numpy as np

from glueball.backends import CPU
from glueball.core.errors import MXNetError, require
from glueball.formats import images
from glueball.formats.files import Path, local_path, reading
from mxnet.ndarray.ndarray import NDArray

__all__ = ["imdecode"]


def delivered(result: NDArray, out: NDArray | None) -> Any:
    return result if out is None else result.copyto(out)


def _keeps_stored_order(encoded: np.ndarray) -> bool:
    """Whether MXNet passes over the EXIF orientation: it does where it finds the size itself, in PNG and JFIF.

    Boxes that people drew on its images fit only if the same images are turned here.
    """
    start = encoded[:11].tobytes()
    return start.startswith(b"\x89PNG") or (start.startswith(b"\xff\xd8\xff\xe0") and start[6:] == b"JFIF\0")


def _decoded(buf: Any, flag: int, to_rgb: bool) -> np.ndarray:
    import cv2

    if isinstance(buf, NDArray):
        require(buf.dtype == np.uint8, f"an encoded image is made of uint8, not {np.dtype(buf.dtype)}")
        buf = np.asarray(buf._data)
    if not isinstance(buf, (bytes, bytearray, memoryview, np.ndarray)):
        raise ValueError(f"an encoded image is bytes or an array of them, not {type(buf).__name__}")
    buf = np.frombuffer(np.ascontiguousarray(buf) if isinstance(buf, np.ndarray) else buf, np.uint8)
    require(flag in (-1, 0, 1), f"flag must be 0 (gray), 1 (colour) or -1 (as stored), not {flag}")
    image = images.decode(buf, int(flag) | (images.IGNORE_ORIENTATION if _keeps_stored_order(buf) else 0))
    if image.ndim == 2:
        return image[:, :, None]
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA) if to_rgb else image


def _cvimdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None, name: Any = None) -> NDArray:
    """The pixels of an encoded image, as (height, width, channels)."""
    return delivered(NDArray._wrap(_decoded(buf, flag, to_rgb), CPU), out)


def _cvimread(
    filename: Path, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None, name: Any = None
) -> NDArray:
    """The pixels of an image file, as (height, width, channels)."""
    with reading(filename) as file:
        encoded = file.read()
    try:
        return _cvimdecode(encoded, flag, to_rgb, out)
    except MXNetError as error:
        raise MXNetError(f"{local_path(filename)}: {error}") from None


def imdecode(
    str_img: Any,
    clip_rect: Any = (0, 0, 0, 0),
    out: NDArray | None = None,
    index: int = 0,
    channels: int = 3,
    mean: NDArray | None = None,
) -> NDArray:
    """The older `mx.image.imdecode`: float32 BGR planes of the rectangle (x0, y0, x1, y1), less `mean`.

    The result has the shape (1, channels, height, width). If `out` has four axes, it goes to `out[index]`.
    """
    require(channels in (1, 3), f"channels must be 1 or 3, not {channels}")
    image = _decoded(str_img, int(channels == 3), to_rgb=False)
    left, top, right, bottom = clip_rect
    if bottom != top:
        inside = 0 <= left < right <= image.shape[1] and 0 <= top < bottom <= image.shape[0]
        require(inside, f"the rectangle {tuple(clip_rect)} does not lie in an image of shape {image.shape}")
        image = image[top:bottom, left:right]
    planes = NDArray._from_values(image.transpose(2, 0, 1), np.dtype(np.float32), CPU)
    planes = planes if mean is None else planes - mean.as_in_context(planes.context)
    if out is None:
        return planes.expand_dims(0, inplace=True)
    planes.copyto(out[index] if out.ndim == 4 else out)
    return out
