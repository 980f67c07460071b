"""Resizing feature maps."""

from fractions import Fraction
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.extents import Extent, Shape
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import (
    FREE_AXIS_RULES,
    LAYER_RULES,
    native,
    vector,
)
from glueball.ops.contrib.resampling import new_extent

_EXACT_DENOMINATOR = 64  # scales with few binary digits, whose products float32 does not round


def resized(x: Tensor, space: Shape, mode: str, coordinates: str) -> Tensor:
    """Of (batch, channels, height, width)."""
    shape = (*x.shape[:2], *space)
    return native(
        "Resize",
        [x, None, None, vector(shape)],
        (shape, x.dtype),
        mode=mode,
        coordinate_transformation_mode=coordinates,
    )


@LAYER_RULES.add("UpSampling")
def _upsampling(at: Any, outputs: list[Tensor], x: Tensor, *more: Tensor) -> Tensor | None:
    if at.sample_type != "nearest" or more:
        return None
    scales = p.constant(np.array([1, 1, at.scale[0], at.scale[-1]], float32))
    return native("Resize", [x, None, scales], outputs[0].type, mode="nearest")


def _bilinear(at: Any, x: Tensor, space: Shape) -> Tensor:
    return p.cast(
        resized(p.widen(x), space, "linear", "align_corners" if at.align_corners else "pytorch_half_pixel"),
        x.dtype,
    )


@LAYER_RULES.add("_contrib_BilinearResize2D")
def _fixed_bilinear(at: Any, outputs: list[Tensor], x: Tensor, *like: Tensor) -> Tensor:
    return _bilinear(at, x, outputs[0].shape[2:])


@FREE_AXIS_RULES.add("_contrib_BilinearResize2D")
def _free_bilinear(at: Any, x: Tensor, like: Tensor | None = None) -> Tensor:
    def target(extent: Extent, size: int, scale: float | None) -> Extent:
        ratio = Fraction(1 if scale is None else float(np.float32(scale)))
        if scale is None or at.mode.startswith("to_") or ratio.denominator > _EXACT_DENOMINATOR:
            return new_extent(extent, at.mode, size, scale)
        odd = extent % 2 if at.mode == "odd_scale" else 0
        return (extent - odd) * ratio.numerator // ratio.denominator + odd

    if like is not None:
        return _bilinear(at, x, like.shape[2:])
    return _bilinear(at, x, tuple(map(target, x.shape[2:], (at.height, at.width), (at.scale_height, at.scale_width))))


@FREE_AXIS_RULES.add("_contrib_AdaptiveAvgPooling2D")
def _adaptive_pooling(at: Any, x: Tensor) -> Tensor:
    def weights(extent: Extent, count: int) -> Tensor:
        pixels, windows = p.iota(extent), p.expand_dims(p.iota(count), 1)
        inside = p.cast(((pixels + 1) * count > windows * extent) & (pixels * count < (windows + 1) * extent), x.dtype)
        return inside / p.reduce_sum(inside, 1, keepdims=True)

    down, across = map(weights, x.shape[2:], (at.output_size * 2 or (1, 1))[:2])
    return p.matmul(down, p.matmul(x, p.transpose(across, (1, 0))))
