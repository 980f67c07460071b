"""What `ImageRecordIter` does to a decoded image: uint8, and BGR if it has colours. docs/data.md lists the options."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from glueball.core.errors import require
from glueball.ops.attributes import Ints
from glueball.ops.image import color, pixels
from mxnet.io.options import Extents, options

_CROP_ATTEMPTS = 10
_NO_LIMIT = 1e10
_HLS_LIMITS = (180, 255, 255)


def shifted(image: np.ndarray, shifts: Sequence[float], limits: Sequence[int] = (255, 255, 255)) -> np.ndarray:
    """Each channel plus its shift, cut off at 0 and at its limit."""
    import cv2

    table = np.clip(np.arange(256)[:, None, None] + np.asarray(shifts), 0, limits)
    return cv2.LUT(image, table.astype(np.uint8))


def shifted_hls(image: np.ndarray, hue: int, lightness: int, saturation: int) -> np.ndarray:
    import cv2

    hls = shifted(cv2.cvtColor(image, cv2.COLOR_BGR2HLS), (hue, lightness, saturation), _HLS_LIMITS)
    return cv2.cvtColor(hls, cv2.COLOR_HLS2BGR)


@options
class Resizing:
    """The options that classification and detection share."""

    data_shape: Extents
    resize: int = -1
    inter_method: int = 1

    def check(self) -> None:
        fits = len(self.data_shape) == 3 and self.data_shape[0] in (1, 3, 4)
        require(fits, f"data_shape must be (channels, height, width) with 1, 3 or 4 channels, not {self.data_shape}")
        pixels.interpolation(self.inter_method, draws=Random(0))

    def _resized(self, image: np.ndarray, width: int, height: int, draws: Random) -> np.ndarray:
        return pixels.resized(image, width, height, self.inter_method, draws)

    def _shortened(self, image: np.ndarray, draws: Random) -> np.ndarray:
        if self.resize <= 0:
            return image
        return self._resized(image, *pixels.size_by_shorter_side(image.shape, self.resize), draws)


@options
class Augmentation(Resizing):
    max_rotate_angle: int = 0
    rotate: int = -1
    rotate_list: Ints = ()
    max_shear_ratio: float = 0
    max_aspect_ratio: float = 0
    min_aspect_ratio: float | None = None
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_img_size: float = 0
    max_img_size: float = _NO_LIMIT
    fill_value: int = 255
    pad: int = 0
    rand_crop: bool = False
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    min_crop_size: int = -1
    max_crop_size: int = -1
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0

    @property
    def _aspects(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @property
    def _scales(self) -> tuple[float, float]:
        return self.min_random_scale, self.max_random_scale

    @property
    def _crop_sizes(self) -> tuple[int, int]:
        return self.min_crop_size, self.max_crop_size

    def check(self) -> None:
        super().check()
        require(min(self._scales) > 0, f"the random scales must be positive, not {self._scales}")
        require(min(self._aspects) >= 0, f"the aspect ratios cannot be negative, as in {self._aspects}")
        require(min(self.max_rotate_angle, self.pad) >= 0, "max_rotate_angle and pad cannot be negative")
        sized = 0 < self.min_crop_size <= self.max_crop_size or self._crop_sizes == (-1, -1)
        require(sized, f"min_crop_size and max_crop_size must be a positive range, not {self._crop_sizes}")
        coloured = self.saturation or self.random_h or self.random_s or self.random_l or self.pca_noise
        require(not coloured or self.data_shape[0] == 3, "saturation, random_h, _s, _l and pca_noise need 3 channels")
        if self.random_resized_crop:
            alone = self._scales == (1, 1) and self._crop_sizes == (-1, -1) and not self.rand_crop
            require(alone, "random_resized_crop excludes rand_crop, the random scales and the crop sizes")
            ranges = (self.min_random_area, self.max_random_area), self._aspects
            require(all(0 < low <= high for low, high in ranges), f"areas and aspects need positive ranges: {ranges}")

    def idle_options(self) -> list[str]:
        """What was asked for and cannot act, and why. MXNet passed over these, so programs have them."""
        found = []
        if self.rotate < -1:
            found.append(f"rotate={self.rotate} has no effect, since it is negative; give {self.rotate % 360}")
        if (self.min_random_area, self.max_random_area) != (1, 1) and not self.random_resized_crop:
            found.append("min_random_area and max_random_area have no effect without random_resized_crop")
        return found

    def apply(self, image: np.ndarray, draws: Random) -> np.ndarray:
        """The image at the height and width of `data_shape`."""
        image = self._warped(self._shortened(image, draws), draws)
        if self.pad:
            image = pixels.bordered(image, [self.pad] * 4, 0, [self.fill_value])
        return self._recoloured(self._cropped(image, draws), draws)

    def _warped(self, image: np.ndarray, draws: Random) -> np.ndarray:
        """Stretched, turned and sheared about its middle."""
        aspects = (1, 1) if self.random_resized_crop else self._aspects
        turns = self.max_rotate_angle or self.rotate > 0 or self.rotate_list
        limited = (self.min_img_size, self.max_img_size) != (0, _NO_LIMIT)
        if not (turns or limited or self.max_shear_ratio > 0 or self._scales != (1, 1) or aspects != (1, 1)):
            return image
        import cv2

        degrees = self.rotate if self.rotate > 0 else draws.randint(-self.max_rotate_angle, self.max_rotate_angle)
        angle = math.radians(draws.choice(self.rotate_list) if self.rotate_list else degrees)
        shear = draws.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        scale, aspect = draws.uniform(*self._scales), draws.uniform(*aspects)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        linear = np.array([[1, shear * aspect], [0, aspect]]) @ turn * (2 * scale / (1 + aspect))
        old = np.array(image.shape[1::-1], np.float32)
        new = np.clip(np.float32(scale) * old, max(self.min_img_size, 1), self.max_img_size)
        matrix = np.column_stack([linear, (new - linear @ old) / 2]).astype(np.float32)
        width, height = map(int, new)
        method = pixels.interpolation(self.inter_method, (*image.shape[:2], height, width), draws)
        return cv2.warpAffine(image, matrix, (width, height), flags=method, borderValue=(self.fill_value,) * 4)

    def _window(self, image: np.ndarray, width: int, height: int, anywhere: bool, draws: Random) -> np.ndarray:
        spare = image.shape[0] - height, image.shape[1] - width
        top, left = (draws.randint(0, room) if anywhere else room // 2 for room in spare)
        return image[top : top + height, left : left + width]

    def _random_area(self, image: np.ndarray, draws: Random) -> np.ndarray | None:
        areas = self.min_random_area, self.max_random_area
        for _ in range(0 if areas == self._aspects == (1, 1) else _CROP_ATTEMPTS):
            count, aspect = draws.uniform(*areas) * image.shape[0] * image.shape[1], draws.uniform(*self._aspects)
            aspect = aspect if draws.random() < 0.5 else 1 / aspect
            width, height = round(math.sqrt(count * aspect)), round(math.sqrt(count / aspect))
            if 0 < height <= image.shape[0] and 0 < width <= image.shape[1]:
                return self._window(image, width, height, True, draws)
        return None

    def _cropped(self, image: np.ndarray, draws: Random) -> np.ndarray:
        _, height, width = self.data_shape
        part = self._random_area(image, draws) if self.random_resized_crop else None
        if self.max_crop_size > 0:
            fits = self.max_crop_size <= min(image.shape[:2])
            require(fits, f"an image of shape {image.shape} is smaller than max_crop_size, {self.max_crop_size}")
            side = draws.randint(*self._crop_sizes)
            part = self._window(image, side, side, self.rand_crop, draws)
        if part is not None:
            return self._resized(part, width, height, draws)
        # A small image is enlarged first. The sizes are rounded through float32, as MXNet's are.
        if image.shape[0] < height:
            columns = np.float32(height / image.shape[0]) * np.float32(image.shape[1])
            image = self._resized(image, int(columns), height, draws)
        if image.shape[1] < width:
            rows = np.float32(width / image.shape[1]) * np.float32(image.shape[0])
            image = self._resized(image, width, int(rows), draws)
        return self._window(image, width, height, self.rand_crop, draws)

    def _recoloured(self, image: np.ndarray, draws: Random) -> np.ndarray:
        jitters = [name for name in ("brightness", "contrast", "saturation") if getattr(self, name) > 0]
        draws.shuffle(jitters)
        for name in jitters:
            image = _jittered(image, name, 1 + getattr(self, name) * draws.uniform(-1, 1))
        if self.random_h or self.random_l or self.random_s:
            # The sum of two draws makes the extremes rarer.
            spreads = self.random_h, self.random_l, self.random_s
            shifts = [int(spread * (draws.uniform(-0.2, 0.2) + draws.uniform(-0.8, 0.8))) for spread in spreads]
            image = shifted_hls(image, *shifts)
        if self.pca_noise > 0:
            weights = color.COLOR_SPREADS * [draws.gauss(0, self.pca_noise) for _ in range(3)]
            image = shifted(image, (color.COLOR_AXES @ weights)[::-1])
        return image


def _jittered(image: np.ndarray, name: str, factor: float) -> np.ndarray:
    """The distance from black, from the mean gray or from each pixel's gray, times `factor`."""
    import cv2

    if name == "brightness":
        return cv2.addWeighted(image, factor, image, 0, 0)
    gray = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if name == "contrast":
        return cv2.addWeighted(image, factor, image, 0, (1 - factor) * cv2.mean(gray)[0])
    return cv2.addWeighted(image, factor, cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR), 1 - factor, 0)
