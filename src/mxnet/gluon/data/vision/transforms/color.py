"""Random changes of colour."""

from mxnet.gluon.data.vision.transforms.pipeline import ImageOperator

__all__ = ["RandomBrightness", "RandomColorJitter", "RandomContrast", "RandomHue", "RandomLighting", "RandomSaturation"]


def _factors(spread: float) -> dict[str, float]:
    return {"min_factor": max(1 - spread, 0), "max_factor": 1 + spread}


class RandomBrightness(ImageOperator):
    """Scales the brightness by a factor that is at most `brightness` away from 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", **_factors(brightness))


class RandomContrast(ImageOperator):
    """Scales the contrast by a factor that is at most `contrast` away from 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", **_factors(contrast))


class RandomSaturation(ImageOperator):
    """Scales the saturation by a factor that is at most `saturation` away from 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", **_factors(saturation))


class RandomHue(ImageOperator):
    """Turns the hue by at most the share `hue` of a full circle, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", **_factors(hue))


class RandomColorJitter(ImageOperator):
    """Changes brightness, contrast, saturation and hue, each by up to its amount, in a random order."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__(
            "random_color_jitter", brightness=brightness, contrast=contrast, saturation=saturation, hue=hue
        )


class RandomLighting(ImageOperator):
    """Shifts all pixels along ImageNet's principal colour components, by normal amounts of deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=alpha)
