"""The matrices of Winograd's minimal filtering for 3×3 convolutions (Lavin and Gray, 2016).

Tiles of the data and the filters are evaluated at a few points, where convolution is one matrix product for each
point, and the result's tiles are interpolated back. Rounding errors are a few times the direct method's, and a NaN
or an infinity in the data makes NaN of every result in its tiles.
"""

import functools
from typing import NamedTuple

import numpy as np

# For each tile size, the points besides infinity. These are exact in binary, and lose fewer digits than ±1 and ±2.
POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}


class _Transforms(NamedTuple):
    """Each takes a tile of its kind to the points; its transpose comes back."""

    data: np.ndarray
    weight: np.ndarray
    result: np.ndarray


@functools.cache
def transforms(tile: int) -> _Transforms:
    """Toom-Cook: evaluate two polynomials at the points, and interpolate their product with Lagrange's basis."""
    points = np.array(POINTS[tile], float)
    others = [np.delete(points, index) for index in range(len(points))]
    basis = [[*np.poly(roots)[::-1], 0] for roots in others] + [np.poly(points)[::-1]]
    scales = np.array([[np.prod(point - roots)] for point, roots in zip(points, others)] + [[1]])

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    return _Transforms(np.array(basis), powers(3) / scales, powers(tile))
