"""The objects in a labelled image: rows of class, left, top, right and bottom (as shares of the image), and extras."""

from collections.abc import Sequence

import numpy as np

from glueball.core.errors import require

CORNERS = slice(1, 5)


def split_label(label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The header of a flat label, and those of its objects that have an area."""
    require(label.size >= 2, f"a detection label starts with two widths, but this one has {label.size} number(s)")
    header, width = label[:2].tolist()
    require(
        2 <= header <= label.size and 5 <= width <= max(label.size, 64) and header % 1 == width % 1 == 0,
        f"a detection label starts with the widths of its header (2 or more) and of an object (5 or more), "
        f"not with {header:g} and {width:g}",
    )
    header, width = int(header), int(width)
    whole = (label.size - header) % width == 0
    require(whole, f"{label.size - header} numbers follow the label's header, which is no multiple of {width}")
    objects = label[header:].reshape(-1, width)
    return label[:header], objects[areas(objects[:, CORNERS]) > 0]


def areas(corners: np.ndarray) -> np.ndarray:
    return np.maximum(corners[:, 2:] - corners[:, :2].astype(np.float64), 0).prod(axis=1)


def areas_inside(objects: np.ndarray, window: Sequence[float]) -> np.ndarray:
    """The area of each object in a window of left, top, width and height."""
    left, top, width, height = window
    return areas(np.clip(objects[:, CORNERS], [left, top] * 2, [left + width, top + height] * 2))


def seen_through(objects: np.ndarray, window: Sequence[float]) -> np.ndarray:
    """The objects as they lie in a window, which may reach beyond the image; they are cut off at its edges."""
    left, top, width, height = window
    moved = objects.copy()
    moved[:, CORNERS] = np.clip((objects[:, CORNERS] - [left, top] * 2) / ([width, height] * 2), 0, 1)
    return moved


def mirrored(objects: np.ndarray) -> np.ndarray:
    flipped = objects.copy()
    flipped[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return flipped
