"""Resize, RoiAlign and GridSample."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int64, is_float
from glueball.core.extents import normalize_axes, size_of
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import Value, ints, rule
from glueball.ops.record import find_operator

Mapping = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]  # fmt: skip
_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(mapping: str, old: int, new: int, scale: float, region: Any) -> np.ndarray:
    """Where in the input each element of the output lies."""
    at = np.arange(new, dtype=np.float64)
    if mapping == "asymmetric":
        return at / scale
    if mapping == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    if mapping in ("align_corners", "tf_crop_and_resize"):
        start, end = (0, 1) if mapping == "align_corners" else region
        if new == 1:
            return at + (0 if mapping == "align_corners" else (start + end) / 2 * (old - 1))
        return start * (old - 1) + at * (end - start) * (old - 1) / (new - 1)
    if mapping == "pytorch_half_pixel" and new == 1:
        return at
    offset = old / 2 * (1 - new / (scale * old)) if mapping == "half_pixel_symmetric" else 0
    return offset + (at + 0.5) / scale - 0.5


def _cubic(distance: Any, a: float, where: Any) -> Any:
    """Keys' kernel, for distances up to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return where(distance <= 1, near, a * (((distance - 5) * distance + 8) * distance - 4))


def _interpolated(
    x: Tensor, axis: int, sources: np.ndarray, a: float | None, stretch: float, inside_only: int
) -> Tensor:
    """Linear interpolation along one axis, or cubic with the coefficient `a`. `stretch` widens the kernel."""
    old, reach = x.shape[axis], math.ceil((1 if a is None else 2) * stretch)
    taps = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    distances = np.abs(taps - sources) / stretch
    weights = np.maximum(1 - distances, 0) if a is None else _cubic(np.minimum(distances, 2), a, np.where)
    weights *= (taps >= 0) & (taps < old) if inside_only else 1
    weights /= weights.sum(0)
    terms = [
        p.take(x, p.constant(np.clip(tap, 0, old - 1), int64), axis) * _along(weight, axis, x, x.dtype)
        for tap, weight in zip(taps, weights)
    ]
    return sum(terms[1:], terms[0])


def _along(values: np.ndarray, axis: int, like: Tensor, dtype: Any) -> Tensor:
    return p.constant(values.reshape(-1, *[1] * (like.ndim - axis - 1)), np.dtype(dtype))


@rule("Resize")
def _resize(
    x: Tensor,
    roi: Value = None,
    scales: Value = None,
    sizes: Value = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Mapping = "half_pixel",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    axes: Any = None,
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    opset: int,
) -> Tensor:
    if opset < 11:  # its second input was the scales
        return _upsample(x, roi, mode=mode)
    chosen, dtype = normalize_axes(axes, x.ndim), x.dtype
    if sizes is not None and sizes.size:
        olds = np.array([int(x.shape[axis]) for axis in chosen])
        scales = sizes / np.maximum(olds, 1)
        if keep_aspect_ratio_policy != "stretch":
            scales[:] = scales.min() if keep_aspect_ratio_policy == "not_larger" else scales.max()
        news = ints(np.floor(scales * olds + 0.5))
    else:
        news = [
            x.shape[axis] if by == 1 else int(np.float32(int(x.shape[axis])) * by) for axis, by in zip(chosen, scales)
        ]
    x = x if mode == "nearest" else p.widen(x) if is_float(dtype) else p.cast(x, float32)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    beyond = []
    for at, (axis, new, scale) in enumerate(zip(chosen, news, map(float, scales), strict=True)):
        old, region = x.shape[axis], roi[at :: len(chosen)].tolist() if crops else [0, 1]
        if scale == 1 and region == [0, 1]:
            continue
        sources = _sources(coordinate_transformation_mode, old, new, scale, region)
        if mode == "nearest":
            x = p.take(x, p.constant(np.clip(_ROUNDINGS[nearest_mode](sources), 0, old - 1), int64), axis)
        else:
            a, stretch = cubic_coeff_a if mode == "cubic" else None, max(1 / scale, 1) if antialias else 1
            x = _interpolated(x, axis, sources, a, stretch, exclude_outside)
        if crops:
            beyond.append(_along((sources < 0) | (sources > old - 1), axis, x, bool))
    for outside in beyond:
        x = p.where(outside, extrapolation_value, x)
    return p.cast(x if is_float(dtype) else p.rint(x), dtype)


@rule("Upsample")
def _upsample(x: Tensor, scales: Value, *, mode: Literal["nearest", "linear", "cubic"] = "nearest") -> Tensor:
    return _resize(
        x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor", opset=11
    )


@rule("RoiAlign")
def _roi_align(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    return find_operator("_contrib_ROIAlign").body(
        x,
        p.concatenate([p.expand_dims(p.cast(images, regions.dtype), 1), regions], 1),
        pooled_size=(output_height, output_width),
        spatial_scale=spatial_scale,
        sample_ratio=sampling_ratio or -1,
        aligned=opset >= 16 and coordinate_transformation_mode == "half_pixel",
    )


def _reflected(at: Tensor, low: float, high: float) -> Tensor:
    span = high - low
    return high - p.absolute((at - low) % (2 * span) - span) if span else p.zeros_like(at)


def _grid_taps(at: Tensor, extent: int, mode: str, padding: str, align_corners: int) -> list[tuple[Tensor, Tensor]]:
    """The indices along one axis that a coordinate between -1 and 1 draws on, with their weights."""
    low, high = (0.0, extent - 1.0) if align_corners else (-0.5, extent - 0.5)
    at = low + (at + 1) / 2 * (high - low)

    def brought_in(place: Tensor) -> Tensor:
        return p.clip(_reflected(place, low, high) if padding == "reflection" else place, 0, extent - 1)

    if padding != "zeros" and not mode.endswith("cubic"):
        at = brought_in(at)
    if mode == "nearest":
        taps = [(p.rint(at), p.ones_like(at))]
    elif mode.endswith("linear"):
        taps = [(p.floor(at), 1 - (at - p.floor(at))), (p.floor(at) + 1, at - p.floor(at))]
    else:
        taps = [(p.floor(at) + k, _cubic(p.absolute(p.floor(at) + k - at), -0.75, p.where)) for k in range(-1, 3)]
    if padding == "zeros":
        taps = [(place, p.where((place >= 0) & (place < extent), weight, 0)) for place, weight in taps]
    return [(p.cast(brought_in(place), int64), weight) for place, weight in taps]


@rule("GridSample")
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: int = 0,
) -> Tensor:
    space = [int(extent) for extent in x.shape[2:]]
    points = p.reshape(p.widen(grid), (grid.shape[0], 1, size_of(grid.shape[1:-1]), len(space)))
    coordinates = [p.squeeze(at, 3) for at in p.split(points, [1] * len(space), 3)][::-1]
    taps = [_grid_taps(at, extent, mode, padding_mode, align_corners) for at, extent in zip(coordinates, space)]
    pixels, total = p.cast(p.reshape(x, (*x.shape[:2], size_of(space))), points.dtype), p.constant(0.0)
    for corner in itertools.product(*taps):
        index, weight = corner[0]
        for extent, (place, share) in zip(space[1:], corner[1:]):
            index, weight = index * extent + place, weight * share
        total = total + p.gather(pixels, index, 2) * weight
    return p.reshape(p.cast(total, x.dtype), (*x.shape[:2], *grid.shape[1:-1]))
