"""The last step for a record's image: from BGR bytes with channels last to normalized RGB planes in a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mxnet.io.options import FileName, options

_RGBA_ORDER = {1: (0,), 3: (2, 1, 0), 4: (2, 1, 0, 3)}


@options
class NormalizationOptions:
    mean_img: FileName = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1

    @property
    def means(self) -> tuple[float, ...]:
        return self.mean_r, self.mean_g, self.mean_b, self.mean_a

    @property
    def deviations(self) -> tuple[float, ...]:
        """0 is another way to say that there is none."""
        return tuple(value or 1 for value in (self.std_r, self.std_g, self.std_b, self.std_a))


class Finish(NamedTuple):
    """A pixel becomes ((pixel - mean) * gain + offset) / deviation."""

    mirror: bool = False
    gain: float = 1
    offset: float = 0


def write_planes(
    image: np.ndarray, out: np.ndarray, means: Sequence[float] | np.ndarray, deviations: Sequence[float], finish: Finish
) -> None:
    """`means` has a number or a plane for each channel. An image smaller than `out` goes to its top left corner."""
    import cv2

    rows, columns = image.shape[:2]
    if out.shape[1:] != (rows, columns):
        out.fill(0)
    planes = cv2.split(cv2.flip(image, 1) if finish.mirror else image)
    for target, source, mean, deviation in zip(out[:, :rows, :columns], _RGBA_ORDER[len(out)], means, deviations):
        if isinstance(mean, np.ndarray):  # it belongs to the image as it was before mirroring
            mean = mean[:rows, :columns][:, :: -1 if finish.mirror else 1]
        if out.dtype == np.uint8:
            target[...] = planes[source]
        elif out.dtype == np.int8:
            rounded = np.copysign(np.floor(np.abs(mean) + 0.5), mean).astype(np.int16)
            target[...] = np.clip(np.subtract(planes[source], rounded, dtype=np.int16), -128, 127)
        else:
            # One plane at a time stays in the cache.
            np.subtract(planes[source], mean, out=target, dtype=np.promote_types(out.dtype, np.float32))
            if finish.gain != deviation:
                target *= finish.gain / deviation
            if finish.offset:
                target += finish.offset / deviation
