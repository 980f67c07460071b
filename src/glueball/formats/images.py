"""Encoded images, through OpenCV. Pixels are in its order: blue, green, red."""

from typing import Any

import numpy as np

from glueball.core.errors import MXNetError

UNCHANGED, GRAY, COLOR = -1, 0, 1
IGNORE_ORIENTATION = 128  # added to GRAY or COLOR: do not turn the image as its EXIF tag says


def decode(encoded: Any, flag: int) -> np.ndarray:
    """The pixels of a JPEG, PNG or other image. A gray one has two axes."""
    import cv2

    buffer = np.frombuffer(encoded, np.uint8)
    if not buffer.size:
        raise MXNetError("the image cannot be decoded: it is empty")
    try:
        image = cv2.imdecode(buffer, flag)
    except cv2.error as error:
        raise MXNetError(f"the image cannot be decoded: {error.err}") from None
    if image is None:
        raise MXNetError(f"the image cannot be decoded: its {buffer.size} bytes are damaged or in no known format")
    return image


def encode(image: np.ndarray, extension: str, quality: int) -> bytes:
    """`quality` is 0 to 100 for JPEG and WebP. For PNG it is the effort of compression, of which 9 is the most."""
    import cv2

    jpeg = [cv2.IMWRITE_JPEG_QUALITY, quality]
    settings = {
        ".jpg": jpeg,
        ".jpeg": jpeg,
        ".png": [cv2.IMWRITE_PNG_COMPRESSION, min(quality, 9)],
        ".webp": [cv2.IMWRITE_WEBP_QUALITY, quality],
    }
    try:
        done, encoded = cv2.imencode(extension, image, settings.get(extension.lower(), []))
    except cv2.error as error:
        raise MXNetError(f"an image of shape {image.shape} cannot be encoded as {extension!r}: {error.err}") from None
    if not done:
        raise MXNetError(f"an image of shape {image.shape} cannot be encoded as {extension!r}")
    return encoded.tobytes()
