"""Colour augmentation. Values run from 0 to 255, and uint8 results are held to that range."""

from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, int64, uint8
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Floats
from glueball.ops.image.layout import require_one_image, working_dtype
from glueball.ops.record import operator

LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
# The principal components of ImageNet's colours, one in each column, and their eigenvalues.
COLOR_AXES = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
COLOR_SPREADS = np.array([55.46, 4.794, 1.148])


def _pixels(image: Tensor) -> Tensor:
    require_one_image(image)
    return p.cast(image, working_dtype(image))


def _stored(pixels: Tensor, dtype: DType) -> Tensor:
    return p.cast(p.clip(pixels, 0, 255) if dtype == uint8 else pixels, dtype)


def _is_gray(image: Tensor) -> bool:
    return image.shape[-1] == 1


def _channels(pixels: Tensor) -> list[Tensor]:
    return [p.slice_axis(pixels, -1, channel, 1) for channel in range(3)]


def _blend(image: Tensor, brightness: Any = None, contrast: Any = None, saturation: Any = None) -> Tensor:
    """Scale the distance from black, from the mean gray or from each pixel's gray. At most one factor is not 1."""
    pixels = gray = _pixels(image)
    if not _is_gray(image):
        red, green, blue = (channel * float(weight) for channel, weight in zip(_channels(pixels), LUMA))
        gray = red + green + blue
    if brightness is not None:
        pixels = pixels * brightness
    if contrast is not None:
        pixels = pixels * contrast + p.mean(gray) * (1 - contrast)
    if saturation is not None and not _is_gray(image):
        pixels = pixels * saturation + gray * (1 - saturation)
    return _stored(pixels, image.dtype)


def _rotate_hue(image: Tensor, turns: Tensor) -> Tensor:
    """Move each pixel around the colour hexagon. Its largest and smallest values stay."""
    pixels = _pixels(image)
    if _is_gray(image):
        return image
    red, green, blue = _channels(pixels)
    high, low = p.maximum(p.maximum(red, green), blue), p.minimum(p.minimum(red, green), blue)
    chroma = high - low
    is_red, is_green = p.equal(red, high), p.equal(green, high)
    lean = p.where(is_red, green - blue, p.where(is_green, blue - red, red - green)) / p.where(chroma > 0, chroma, 1)
    sixths = lean + p.cast(p.where(is_red, 0, p.where(is_green, 2, 4)), pixels.dtype) + 6 * turns
    # A channel is highest within one sixth of its own hue, and lowest beyond two.
    distance = p.absolute((sixths - p.constant(np.array([0, 2, 4]), pixels.dtype) + 3) % 6 - 3)
    return _stored(high - chroma * p.clip(distance - 1, 0, 1), image.dtype)


def _between(low: float, high: float, image: Tensor) -> Tensor:
    require(low <= high, f"min_factor {low} must not exceed max_factor {high}")
    return low + (high - low) * p.random_uniform(context.random_key(), (), working_dtype(image))


def _factor(low: float, high: float, image: Tensor) -> Tensor:
    require(low >= 0, f"min_factor {low} must not be negative")
    return _between(low, high, image)


@operator("_image_random_brightness", "_npx__image_random_brightness", same_shape=True)
def random_brightness(data: Tensor, *, min_factor: float, max_factor: float) -> Tensor:
    """Multiply the image by one random factor."""
    return _blend(data, brightness=_factor(min_factor, max_factor, data))


@operator("_image_random_contrast", "_npx__image_random_contrast", same_shape=True)
def random_contrast(data: Tensor, *, min_factor: float, max_factor: float) -> Tensor:
    """Multiply each value's distance from the image's mean gray by one random factor."""
    return _blend(data, contrast=_factor(min_factor, max_factor, data))


@operator("_image_random_saturation", "_npx__image_random_saturation", same_shape=True)
def random_saturation(data: Tensor, *, min_factor: float, max_factor: float) -> Tensor:
    """Multiply each value's distance from its pixel's gray by one random factor."""
    return _blend(data, saturation=_factor(min_factor, max_factor, data))


@operator("_image_random_hue", "_npx__image_random_hue", same_shape=True)
def random_hue(data: Tensor, *, min_factor: float, max_factor: float) -> Tensor:
    """Rotate all hues by one random number of full turns, so that 0 and 1 change nothing."""
    return _rotate_hue(data, _between(min_factor, max_factor, data))


@operator("_image_random_color_jitter", "_npx__image_random_color_jitter", same_shape=True)
def random_color_jitter(data: Tensor, *, brightness: float, contrast: float, saturation: float, hue: float) -> Tensor:
    """Change brightness, contrast, saturation and hue in a random order. An amount of 0 leaves that one alone.

    The first three get a factor within their amount of 1, and the hue turns by at most its amount either way.
    """
    require_one_image(data)
    amounts = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    factors = {name: _between(1 - amount, 1 + amount, data) for name, amount in amounts.items() if amount > 0}
    times = {name: p.random_bits(context.random_key(), ()) for name in (*factors, "hue")}
    ranks = {name: sum(p.cast(times[other] < times[name], int64) for other in factors) for name in factors}

    def blend_in_order(image: Tensor, is_due: dict[str, Tensor]) -> Tensor:
        # A graph has one order, so every step offers every blend, with a factor of 1 for those that must wait.
        for step in range(len(factors)):
            now = {name: p.where(is_due[name] & p.equal(ranks[name], step), factors[name], 1) for name in factors}
            image = _blend(image, **now)
        return image

    if hue <= 0:
        return blend_in_order(data, dict.fromkeys(factors, p.constant(np.array(True))))
    data = blend_in_order(data, {name: times[name] < times["hue"] for name in factors})
    data = _rotate_hue(data, _between(-hue, hue, data))
    return blend_in_order(data, {name: times[name] >= times["hue"] for name in factors})


def _relight(image: Tensor, alpha: Tensor) -> Tensor:
    pixels = _pixels(image)
    if _is_gray(image):
        return image
    return _stored(pixels + p.reduce_sum(p.constant(COLOR_AXES * COLOR_SPREADS, pixels.dtype) * alpha, 1), image.dtype)


@operator("_image_adjust_lighting", "_npx__image_adjust_lighting", same_shape=True)
def adjust_lighting(data: Tensor, *, alpha: Floats) -> Tensor:
    """Shift all colours along ImageNet's three principal colour components, by `alpha` times their eigenvalues."""
    require(len(alpha) == 3, f"alpha must have three values, not {alpha}")
    return _relight(data, p.constant(np.array(alpha), working_dtype(data)))


@operator("_image_random_lighting", "_npx__image_random_lighting", same_shape=True)
def random_lighting(data: Tensor, *, alpha_std: float = 0.05) -> Tensor:
    """`adjust_lighting` with three normal numbers of standard deviation `alpha_std`."""
    return _relight(data, alpha_std * p.random_normal(context.random_key(), (3,), working_dtype(data)))
