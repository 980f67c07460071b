"""Steps that vary training images. They draw on Python's `random`, but for `LightingAug`, which draws on NumPy's."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core.errors import require
from glueball.ops.image import color
from mxnet import ndarray as nd
from mxnet.image import functions
from mxnet.image._arrays import like, pixels_of
from mxnet.image.functions import Size

__all__ = [
    "Augmenter",
    "BrightnessJitterAug",
    "CastAug",
    "CenterCropAug",
    "ColorJitterAug",
    "ColorNormalizeAug",
    "ContrastJitterAug",
    "CreateAugmenter",
    "ForceResizeAug",
    "HorizontalFlipAug",
    "HueJitterAug",
    "LightingAug",
    "RandomCropAug",
    "RandomGrayAug",
    "RandomOrderAug",
    "RandomSizedCropAug",
    "ResizeAug",
    "SaturationJitterAug",
    "SequentialAug",
]

IMAGENET_MEAN, IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
_TO_YIQ = np.array([color.LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1.0, 0.956, 0.621], [1.0, -0.272, -0.647], [1.0, -1.107, 1.705]])
_GRAY = np.array([0.21, 0.72, 0.07])


class Described:
    """A step that can tell its settings."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _keep(self, **settings: Any) -> None:
        """Make the settings attributes too."""
        Described.__init__(self, **settings)
        vars(self).update(settings)

    def _kind(self) -> str:
        return type(self).__name__.lower()

    def dumps(self) -> Any:
        """The step's name and settings as JSON. A step made of others gives its name and their descriptions."""
        return json.dumps([self._kind(), self._kwargs], default=_plain)


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "shape") else str(value)


class Augmenter(Described):
    """The base of steps from one image, of shape (height, width, channels), to another."""

    def __call__(self, src: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _Several(Augmenter):
    def __init__(self, ts: Any) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        return [self._kind(), [step.dumps() for step in self.ts]]

    def _order(self) -> Any:
        return self.ts

    def __call__(self, src: Any) -> Any:
        image = src
        for step in self._order():
            image = step(image)
        return image


class SequentialAug(_Several):
    """The steps `ts` in their order."""


class RandomOrderAug(_Several):
    """The steps `ts` in a new order each time."""

    def _order(self) -> Any:
        shuffled = list(self.ts)
        random.shuffle(shuffled)
        self.ts = shuffled
        return shuffled


class _ToSize(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        self._keep(size=size, interp=interp)


class ResizeAug(_ToSize):
    """Scales the shorter side to `size`."""

    def __call__(self, src: Any) -> Any:
        return functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_ToSize):
    """Resizes to `size`, which is (width, height), whatever the proportions."""

    def __call__(self, src: Any) -> Any:
        return functions.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_ToSize):
    """`random_crop`."""

    def __call__(self, src: Any) -> Any:
        image, _ = functions.random_crop(src, self.size, self.interp)
        return image


class CenterCropAug(_ToSize):
    """`center_crop`."""

    def __call__(self, src: Any) -> Any:
        image, _ = functions.center_crop(src, self.size, self.interp)
        return image


class RandomSizedCropAug(_ToSize):
    """`random_size_crop`."""

    area: Any
    ratio: Sequence[float]

    def __init__(self, size: Size, area: Any, ratio: Sequence[float], interp: int = 2, **kwargs: Any) -> None:
        self._keep(size=size, area=functions.chosen_area(area, kwargs), ratio=ratio, interp=interp)

    def __call__(self, src: Any) -> Any:
        image, _ = functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)
        return image


def _factor(spread: float) -> float:
    return 1 + random.uniform(-spread, spread)


def _colours(src: Any) -> np.ndarray:
    values = pixels_of(src)
    require(values.shape[2] == 3, f"this step needs an RGB image, not one of shape {values.shape}")
    return values.astype(np.result_type(values, np.float32), copy=False)


def _mixed(src: Any, matrix: np.ndarray) -> Any:
    """Each pixel times a 3×3 matrix."""
    import cv2

    return like(src, cv2.transform(_colours(src), matrix))


class BrightnessJitterAug(Augmenter):
    """Multiplies by a factor within `brightness` of 1."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        self._keep(brightness=brightness)

    def __call__(self, src: Any) -> Any:
        return like(src, pixels_of(src) * _factor(self.brightness))


class ContrastJitterAug(Augmenter):
    """Scales the distance from the image's mean gray by a factor within `contrast` of 1."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        self._keep(contrast=contrast)

    def __call__(self, src: Any) -> Any:
        import cv2

        values, factor = _colours(src), _factor(self.contrast)
        return like(src, values * factor + (1 - factor) * float(color.LUMA @ cv2.mean(values)[:3]))


class SaturationJitterAug(Augmenter):
    """Scales each pixel's distance from its own gray by a factor within `saturation` of 1."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        self._keep(saturation=saturation)

    def __call__(self, src: Any) -> Any:
        factor = _factor(self.saturation)
        return _mixed(src, factor * np.eye(3) + (1 - factor) * color.LUMA)


class HueJitterAug(Augmenter):
    """Turns the colours about the gray axis by up to `hue` half turns."""

    hue: float

    def __init__(self, hue: float) -> None:
        self._keep(hue=hue)

    def __call__(self, src: Any) -> Any:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        return _mixed(src, _FROM_YIQ @ np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Varies brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        spreads = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(spread) for kind, spread in spreads.items() if spread > 0])


class LightingAug(Augmenter):
    """Adds the columns of `eigvec`, weighted by `eigval` and by normal noise of deviation `alphastd`."""

    alphastd: float
    eigval: Any
    eigvec: Any

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        self._keep(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: Any) -> Any:
        shift = np.asarray(self.eigvec) @ (np.random.normal(0, self.alphastd, 3) * np.asarray(self.eigval))
        values = _colours(src)
        return like(src, values + shift.astype(values.dtype))


class ColorNormalizeAug(Augmenter):
    """`color_normalize`."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (None if values is None else nd.array(values) for values in (mean, std))

    def __call__(self, src: Any) -> Any:
        return functions.color_normalize(src, self.mean, self.std)


class _ByChance(Augmenter):
    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)


class RandomGrayAug(_ByChance):
    """Makes all three channels gray, with probability `p`."""

    def __call__(self, src: Any) -> Any:
        return _mixed(src, np.tile(_GRAY, (3, 1))) if random.random() < self.p else src


class HorizontalFlipAug(_ByChance):
    """Swaps left and right, with probability `p`."""

    def __call__(self, src: Any) -> Any:
        return src[:, ::-1] if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: Any) -> Any:
        return src.astype(self.typ)


def channel_values(given: Any, usual: Sequence[float]) -> np.ndarray | None:
    """A mean or a deviation. True stands for the usual one."""
    if given is None or given is False:
        return None
    values = np.atleast_1d(np.asarray(usual if given is True else given))
    if values.shape[-1] not in (1, 3):
        raise ValueError(f"a mean or a deviation has one value or three, not the shape {values.shape}")
    return values


def colour_steps(
    jitter: Sequence[float], hue: float, pca_noise: float, rand_gray: float, mean: Any, std: Any
) -> list[Augmenter]:
    """The steps that follow the geometric ones. `jitter` is brightness, contrast and saturation."""
    mean, std = channel_values(mean, IMAGENET_MEAN), channel_values(std, IMAGENET_STD)
    candidates = [
        (True, CastAug()),
        (any(jitter), ColorJitterAug(*jitter)),
        (hue, HueJitterAug(hue)),
        (pca_noise > 0, LightingAug(pca_noise, color.COLOR_SPREADS, color.COLOR_AXES)),
        (rand_gray > 0, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [step for wanted, step in candidates if wanted]


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual steps to a float32 image of `data_shape`: resize, crop, mirror, vary the colours, normalize.

    True as `mean` or `std` stands for ImageNet's. `rand_resize` varies the crop's area and proportions.
    """
    if rand_resize and not rand_crop:
        raise ValueError("rand_resize needs rand_crop")
    _, height, width = data_shape
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug((width, height), 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)((width, height), inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    return steps + colour_steps((brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std)
