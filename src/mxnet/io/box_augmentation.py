"""What `ImageDetRecordIter` does to a decoded image and its objects. docs/data.md lists the options."""

import math
from random import Random
from typing import Any, Literal

import numpy as np

from glueball.core.errors import require
from glueball.ops.attributes import Floats, Ints
from glueball.ops.image import boxes, pixels
from mxnet.io.augmentation import Resizing, shifted_hls
from mxnet.io.options import options

_CROP_LIMITS = ("scales", "aspect_ratios", "overlaps", "sample_coverages", "object_coverages")
_LEAST_PAD_SCALE = 1.05

Window = tuple[float, float, float, float]  # left, top, width and height, as shares of the image


@options
class BoxAugmentation(Resizing):
    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    min_crop_scales: Floats = (0,)
    max_crop_scales: Floats = (1,)
    min_crop_aspect_ratios: Floats = (1,)
    max_crop_aspect_ratios: Floats = (1,)
    min_crop_overlaps: Floats = (0,)
    max_crop_overlaps: Floats = (1,)
    min_crop_sample_coverages: Floats = (0,)
    max_crop_sample_coverages: Floats = (1,)
    min_crop_object_coverages: Floats = (0,)
    max_crop_object_coverages: Floats = (1,)
    max_crop_trials: Ints = (25,)
    crop_emit_mode: Literal["center", "overlap"] = "center"
    emit_overlap_thresh: float = 0.3
    resize_mode: Literal["force", "shrink", "fit"] = "force"

    def _of_sampler(self, name: str, sampler: int) -> Any:
        values = getattr(self, name)
        if len(values) not in (1, self.num_crop_sampler):
            require(False, f"{name} has {len(values)} values for {self.num_crop_sampler} crop samplers")
        return values[sampler % len(values)]

    def _limits(self, name: str, sampler: int) -> tuple[float, float]:
        return self._of_sampler(f"min_crop_{name}", sampler), self._of_sampler(f"max_crop_{name}", sampler)

    def check(self) -> None:
        super().check()
        for sampler in range(self.num_crop_sampler):
            self._of_sampler("max_crop_trials", sampler)
            for name in _CROP_LIMITS:
                low, high = self._limits(name, sampler)
                require(0 <= low <= high, f"min_crop_{name} and max_crop_{name} are no range: {low} and {high}")
            require(0 < self._limits("scales", sampler)[1] <= 1, "max_crop_scales must be above 0, and 1 at most")
        coloured = self.random_hue_prob or self.random_saturation_prob or self.random_illumination_prob
        require(not coloured or self.data_shape[0] == 3, "varying hue, saturation or illumination needs 3 channels")

    def apply(self, image: np.ndarray, objects: np.ndarray, draws: Random) -> tuple[np.ndarray, np.ndarray]:
        """The image, no larger than `data_shape`, and the objects that are left in it."""
        image = self._recoloured(self._shortened(image, draws), draws)
        if draws.random() < self.rand_mirror_prob:
            import cv2

            image, objects = cv2.flip(image, 1), boxes.mirrored(objects)
        if draws.random() < self.rand_pad_prob:
            image, objects = self._padded(image, objects, draws)
        if draws.random() < self.rand_crop_prob:
            image, objects = self._cropped(image, objects, draws)
        return self._fitted(image, draws), objects

    def _recoloured(self, image: np.ndarray, draws: Random) -> np.ndarray:
        import cv2

        def change(name: str) -> float:
            happens = draws.random() < getattr(self, f"random_{name}_prob")
            return getattr(self, f"max_random_{name}") * draws.uniform(-1, 1) if happens else 0

        if any(shifts := [int(change(name)) for name in ("hue", "illumination", "saturation")]):
            image = shifted_hls(image, *shifts)
        contrast = change("contrast")
        return cv2.addWeighted(image, 1 + contrast, image, 0, 0) if contrast else image

    def _padded(self, image: np.ndarray, objects: np.ndarray, draws: Random) -> tuple[np.ndarray, np.ndarray]:
        scale = draws.uniform(1, self.max_pad_scale)
        if scale < _LEAST_PAD_SCALE:
            return image, objects
        rows, columns = image.shape[:2]
        down, across = int((scale - 1) * rows), int((scale - 1) * columns)
        top, left = draws.randint(0, down), draws.randint(0, across)
        window = -left / columns, -top / rows, 1 + across / columns, 1 + down / rows
        canvas = pixels.bordered(image, (top, down - top, left, across - left), 0, [self.fill_value])
        return canvas, boxes.seen_through(objects, window)

    def _crop_box(self, sampler: int, rows: int, columns: int, draws: Random) -> tuple[int, int, int, int]:
        """Left, top, width and height in pixels. The aspect ratio gives way where the box would not fit."""
        scale = max(draws.uniform(*self._limits("scales", sampler)), 1e-6)
        low, high = (aspect * rows / columns for aspect in self._limits("aspect_ratios", sampler))
        stretch = math.sqrt(max(draws.uniform(max(low, scale**2), min(high, scale**-2)), 1e-12))
        width = max(int(min(scale * stretch, 1) * columns), 1)
        height = max(int(min(scale / stretch, 1) * rows), 1)
        return draws.randint(0, columns - width), draws.randint(0, rows - height), width, height

    def _kept_by(self, window: Window, objects: np.ndarray, sampler: int) -> np.ndarray:
        """Which objects stay in the crop: none, unless one of them meets all the sampler's limits."""
        corners, size = objects[:, boxes.CORNERS], window[2] * window[3]
        shared, own = boxes.areas_inside(objects, window), np.maximum(boxes.areas(corners), 1e-12)
        measures = shared / (size + own - shared), shared / size, shared / own
        meets = np.ones(len(objects), bool)
        for name, measure in zip(_CROP_LIMITS[2:], measures):
            low, high = self._limits(name, sampler)
            meets &= (low <= measure) & (np.minimum(measure, 1) <= high)
        if self.crop_emit_mode == "overlap":
            return meets.any() & (shared / own > max(self.emit_overlap_thresh, 0))
        centres = (corners[:, :2] + corners[:, 2:]) / 2 - window[:2]
        return meets.any() & ((centres >= 0) & (centres < window[2:])).all(axis=1)

    def _cropped(self, image: np.ndarray, objects: np.ndarray, draws: Random) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = image.shape[:2]
        samplers = list(range(self.num_crop_sampler))
        draws.shuffle(samplers)
        for sampler in samplers:
            for _ in range(self._of_sampler("max_crop_trials", sampler)):
                left, top, width, height = self._crop_box(sampler, rows, columns, draws)
                window = left / columns, top / rows, width / columns, height / rows
                kept = self._kept_by(window, objects, sampler)
                if kept.any() or not len(objects):
                    return image[top : top + height, left : left + width], boxes.seen_through(objects[kept], window)
        return image, objects

    def _fitted(self, image: np.ndarray, draws: Random) -> np.ndarray:
        _, height, width = self.data_shape
        if self.resize_mode != "force":
            factor = np.float32(min(height / image.shape[0], width / image.shape[1]))
            if self.resize_mode == "shrink" and factor >= 1:
                return image
            height, width = (max(int(factor * np.float32(side)), 1) for side in image.shape[:2])
        return self._resized(image, width, height, draws)
