"""Random changes of colour."""

from typing import Any

from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.data.vision.transforms.pipeline import HybridRandomApply, ImageOperator

__all__ = [
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomGray",
    "RandomHue",
    "RandomLighting",
    "RandomSaturation",
]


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


class _Gray(HybridBlock):
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        F = flavoured(F, x)
        red, green, blue = (F.slice_axis(x, axis=-1, begin=at, end=at + 1) for at in range(3))
        return F.broadcast_like(red * 0.2989 + green * 0.587 + blue * 0.114, x)


class RandomGray(HybridRandomApply):
    """With probability `p`, puts the luminance in all three channels. The result is float32 either way."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(_Gray(), p)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return super().hybrid_forward(F, flavoured(F, x).cast(x, dtype="float32"))
