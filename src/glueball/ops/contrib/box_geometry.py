"""Boxes as four tensors: corners (left, top, right, bottom) or centres (x, y, width, height)."""

from collections.abc import Sequence
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import agree
from glueball.core.tensor import Tensor

Format = Literal["center", "corner"]
Box = Sequence[Tensor]


def column(x: Tensor, index: int) -> Tensor:
    """`x[..., index]`."""
    return p.squeeze(p.slice_axis(x, -1, index, 1), -1)


def unpack(boxes: Tensor) -> Box:
    require(boxes.ndim >= 1, "boxes need at least 1 dimension")
    agree(boxes.shape[-1], 4, "the last axis of boxes must hold 4 coordinates")
    return [column(boxes, index) for index in range(4)]


def pack(columns: Sequence[Tensor]) -> Tensor:
    return p.concatenate([p.expand_dims(one, -1) for one in columns], -1)


def as_corners(box: Box, given: Format) -> Box:
    x, y, width, height = box
    return box if given == "corner" else (x - width * 0.5, y - height * 0.5, x + width * 0.5, y + height * 0.5)


def as_centers(box: Box, given: Format) -> Box:
    left, top, right, bottom = box
    return box if given == "center" else ((left + right) * 0.5, (top + bottom) * 0.5, right - left, bottom - top)


def overlap(a: Box, b: Box) -> Tensor:
    """Intersection over union of corner boxes that broadcast."""
    width, height = (p.relu(p.minimum(a[i + 2], b[i + 2]) - p.maximum(a[i], b[i])) for i in (0, 1))
    shared = width * height
    first, second = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return p.where(shared <= 0, 0, shared / (first + second - shared))


def encode(box: Box, anchor: Box) -> Box:
    """How a centre box differs from a centre anchor: its shift in anchor lengths, and the logarithm of its growth."""
    shifts = [(box[i] - anchor[i]) / anchor[i + 2] for i in (0, 1)]
    return [*shifts, *(p.log(box[i] / anchor[i]) for i in (2, 3))]


def decode(deltas: Box, anchor: Box, scales: Sequence[float], largest_growth: Any = None) -> Box:
    """The inverse of `encode` for `deltas * scales`, as corners."""
    x, y, *growths = (delta * scale for delta, scale in zip(deltas, scales))
    if largest_growth is not None:
        growths = [p.minimum(growth, largest_growth) for growth in growths]
    width, height = p.exp(growths[0]) * anchor[2], p.exp(growths[1]) * anchor[3]
    return as_corners((x * anchor[2] + anchor[0], y * anchor[3] + anchor[1], width, height), "center")
