"""Between arrays and their pixels. Images come in every size, so they are worked on directly, with nothing to trace."""

from typing import Any

import numpy as np

from glueball.core.errors import require
from glueball.ops.image.pixels import stored_as
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array


def pixels_of(image: Any) -> np.ndarray:
    """The image's own memory, which must not be written to; or a copy, if a GPU holds it."""
    if not isinstance(image, (NDArray, np.ndarray)):
        raise TypeError(f"an image must be an array, not {type(image).__name__}")
    require(image.ndim == 3, f"an image has the shape (height, width, channels), not {image.shape}")
    return np.asarray(image._data) if isinstance(image, NDArray) else image


def like(image: Any, values: np.ndarray) -> Any:
    """New `values` as an array of the image's class, dtype and context."""
    values = np.ascontiguousarray(stored_as(values, np.dtype(image.dtype)))
    if np.may_share_memory(values, pixels_of(image)):
        values = values.copy()
    return type(image)._wrap(values, image._spec.device) if isinstance(image, NDArray) else values


def in_current_mode(array: NDArray) -> Any:
    """An `mx.np` array if `npx.set_np` is in force."""
    return array.as_np_ndarray() if is_np_array() else array
