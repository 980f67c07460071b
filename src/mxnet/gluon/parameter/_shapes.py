"""Shapes of parameters, in which an extent may be unknown."""

import numbers
from typing import Any

Shape = tuple[int, ...]


def as_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    return (int(shape),) if isinstance(shape, numbers.Integral) else tuple(map(int, shape))


def merge_shapes(known: Shape | None, other: Shape) -> Shape | None:
    """What two shapes say together, where 0 and -1 are unknown extents. None if they disagree."""
    if known is None:
        return other
    if len(known) != len(other) or any(a > 0 and b > 0 and a != b for a, b in zip(known, other)):
        return None
    return tuple(a if a > 0 else b for a, b in zip(known, other))
