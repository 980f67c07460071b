"""Steps that vary an image together with its objects: rows of class, left, top, right and bottom, from 0 to 1."""

import math
import random
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glueball.ops.image import boxes
from mxnet.base import _as_list
from mxnet.image import functions
from mxnet.image.augmenters import Augmenter, Described, ForceResizeAug, ResizeAug, colour_steps

__all__ = [
    "CreateDetAugmenter",
    "CreateMultiRandCropAugmenter",
    "DetAugmenter",
    "DetBorrowAug",
    "DetHorizontalFlipAug",
    "DetRandomCropAug",
    "DetRandomPadAug",
    "DetRandomSelectAug",
]

_USUAL_ASPECTS = (0.75, 1.33)
_FEWEST_PIXELS = 2  # of a crop, of an object that counts, and of a border


class DetAugmenter(Described):
    """The base of steps from an image and a NumPy array of its objects to another such pair."""

    def __call__(self, src: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class DetBorrowAug(DetAugmenter):
    """An `Augmenter` that moves nothing, so that the objects stay as they are."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise TypeError(f"DetBorrowAug takes an Augmenter, not {type(augmenter).__name__}")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [self._kind(), self.augmenter.dumps()]

    def __call__(self, src: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """One step of `aug_list` at random, or none with probability `skip_prob`."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__(skip_prob=skip_prob)
        self.aug_list, self.skip_prob = list(_as_list(aug_list)), skip_prob
        if not all(isinstance(step, DetAugmenter) for step in self.aug_list):
            raise ValueError("DetRandomSelectAug chooses among DetAugmenters; wrap an Augmenter in DetBorrowAug")

    def dumps(self) -> Any:
        return [self._kind(), [step.dumps() for step in self.aug_list]]

    def __call__(self, src: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:
        skipped = random.random() < self.skip_prob or not self.aug_list
        return (src, label) if skipped else random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """Swaps left and right, with probability `p`."""

    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)

    def __call__(self, src: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:
        return (src[:, ::-1], boxes.mirrored(label)) if random.random() < self.p else (src, label)


def _as_range(given: Any) -> Any:
    return given if isinstance(given, (tuple, list)) else (given, given)


class _RandomWindow(DetAugmenter):
    """A step that looks at the image through a window of a random size."""

    aspect_ratio_range: Sequence[float]
    area_range: Sequence[float]
    max_attempts: int

    def _enable(self, least_area: float) -> None:
        (narrowest, widest), (smallest, largest) = self.aspect_ratio_range, self.area_range
        self.enabled = 0 < narrowest <= widest and smallest <= largest and largest > least_area
        if not self.enabled:
            ranges = f"aspect_ratio_range {self.aspect_ratio_range} and area_range {self.area_range}"
            warnings.warn(f"{type(self).__name__} does nothing: no window has {ranges}", stacklevel=3)

    def _sizes(self, rows: int, columns: int, inside: bool) -> Iterator[tuple[int, int]]:
        """A width and height for each attempt that finds one: within the image, or else around it."""
        for _ in range(self.max_attempts if self.enabled else 0):
            aspect = random.uniform(*self.aspect_ratio_range)
            lowest, highest = (math.sqrt(max(share, 0) * rows * columns / aspect) for share in self.area_range)
            if inside:
                highest = min(highest, rows, columns / aspect)
            else:
                lowest = max(lowest, rows, columns / aspect)
            if round(lowest) <= round(highest):
                height = random.randint(round(lowest), round(highest))
                width = round(height * aspect)
                yield min(width, columns) if inside else width, height


class DetRandomCropAug(_RandomWindow):
    """Crops to a random window that shows more than `min_object_covered` of each object that it touches.

    The ranges are of width / height and of the share of the image. An object of which no more than
    `min_eject_coverage` is left is dropped. After `max_attempts` failures, the image stays whole.
    """

    min_object_covered: float
    min_eject_coverage: float

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = _USUAL_ASPECTS,
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self._keep(
            min_object_covered=min_object_covered,
            aspect_ratio_range=_as_range(aspect_ratio_range),
            area_range=_as_range(area_range),
            min_eject_coverage=min_eject_coverage,
            max_attempts=max_attempts,
        )
        self._enable(least_area=0)

    def __call__(self, src: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:
        rows, columns = src.shape[:2]
        areas = boxes.areas(label[:, boxes.CORNERS])
        counts = areas * rows * columns > _FEWEST_PIXELS
        for width, height in self._sizes(rows, columns, inside=True):
            left, top = random.randint(0, columns - width), random.randint(0, rows - height)
            window = left / columns, top / rows, width / columns, height / rows
            shown = boxes.areas_inside(label, window) / np.where(areas > 0, areas, 1)
            touched, kept = shown[counts & (shown > 0)], shown > max(self.min_eject_coverage, 0)
            enough = touched.size and touched.min() > self.min_object_covered and kept.any()
            if enough and width * height >= _FEWEST_PIXELS:
                return functions.fixed_crop(src, left, top, width, height), boxes.seen_through(label[kept], window)
        return src, label


class DetRandomPadAug(_RandomWindow):
    """Puts the image anywhere on a larger canvas of the colour `pad_val`.

    The ranges are of the canvas's width / height, and of its area as a multiple of the image's.
    """

    pad_val: Any

    def __init__(
        self,
        aspect_ratio_range: Any = _USUAL_ASPECTS,
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        ranges = {"aspect_ratio_range": _as_range(aspect_ratio_range), "area_range": _as_range(area_range)}
        self._keep(**ranges, max_attempts=max_attempts, pad_val=pad_val)
        self._enable(least_area=1)

    def __call__(self, src: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:
        rows, columns = src.shape[:2]
        for width, height in self._sizes(rows, columns, inside=False):
            across, down = width - columns, height - rows
            if min(across, down) >= _FEWEST_PIXELS:
                left, top = random.randint(0, across), random.randint(0, down)
                canvas = functions.copyMakeBorder(src, top, down - top, left, across - left, values=self.pad_val)
                return canvas, boxes.seen_through(label, (-left / columns, -top / rows, width / columns, height / rows))
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = _USUAL_ASPECTS,
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A random choice among `DetRandomCropAug`s. A setting is shared by all, or is a list with a value for each."""
    given = (min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts)
    columns = [setting if isinstance(setting, list) else [setting] for setting in given]
    count = max(map(len, columns))
    if any(len(column) not in (1, count) for column in columns):
        raise ValueError(f"the lists of settings have different lengths: {[len(column) for column in columns]}")
    crops = [DetRandomCropAug(*(column[index % len(column)] for column in columns)) for index in range(count)]
    return DetRandomSelectAug(crops, skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = _USUAL_ASPECTS,
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual steps: resize, crop, mirror, pad, resize to `data_shape`, and then the colours as `CreateAugmenter`.

    `rand_crop` and `rand_pad` are probabilities. Crops take the part of `area_range` below 1, and pads the rest.
    """
    _, height, width = data_shape
    steps: list[DetAugmenter] = [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*limits, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        # With settings for several crops, the pad takes their extremes.
        aspects = float(np.min(aspect_ratio_range)), float(np.max(aspect_ratio_range))
        pad = DetRandomPadAug(aspects, (1.0, float(np.max(area_range))), int(np.max(max_attempts)), pad_val)
        steps.append(DetRandomSelectAug(pad, skip_prob=1 - rand_pad))
    colours = colour_steps((brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std)
    return steps + [DetBorrowAug(step) for step in (ForceResizeAug((width, height), inter_method), *colours)]
