"""Diagonals and triangles of square matrices, as vectors and back."""

import math

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import is_known
from glueball.core.primitives.linalg import order_of
from glueball.core.tensor import Tensor
from glueball.ops.record import operator


def _flat_matrices(a: Tensor, offset: int) -> Tensor:
    order = order_of(a)
    inside = offset == 0 or not is_known(order) or abs(offset) < order
    require(inside, f"offset {offset} lies outside a matrix of {order} rows")
    return p.reshape(a, (*a.shape[:-2], order * order))


def _diagonal_start(order: int, offset: int) -> int:
    return offset if offset >= 0 else -offset * order


def _triangle_places(order: int, offset: int, lower: bool) -> np.ndarray:
    """The triangle's flat positions, row by row. The sign of an offset overrules `lower`."""
    is_lower = offset < 0 or (offset == 0 and lower)
    rows, columns = (np.tril_indices if is_lower else np.triu_indices)(order, offset)
    return (rows * order + columns).astype(np.int64)


@operator("_linalg_extractdiag", "linalg_extractdiag")
def extractdiag(A: Tensor, *, offset: int = 0) -> Tensor:
    """The diagonal that lies `offset` places above the main one."""
    flat, order = _flat_matrices(A, offset), A.shape[-1]
    return p.slice_axis(flat, -1, _diagonal_start(order, offset), order - abs(offset), order + 1)


@operator("_linalg_makediag", "linalg_makediag")
def makediag(A: Tensor, *, offset: int = 0) -> Tensor:
    """Matrices of zeros, with the vectors of `A` on the diagonal that lies `offset` places above the main one."""
    require(A.ndim >= 1, "a diagonal needs at least 1 dimension")
    batch, order = A.shape[:-1], A.shape[-1] + abs(offset)
    starts, steps = (*[0] * len(batch), _diagonal_start(order, offset)), (*[1] * len(batch), order + 1)
    flat = p.overwrite(p.full((*batch, order * order), 0, A.dtype), A, starts, steps)
    return p.reshape(flat, (*batch, order, order))


@operator("_linalg_sumlogdiag", "linalg_sumlogdiag", precision="full")
def sumlogdiag(A: Tensor) -> Tensor:
    """The sum of the logarithms of the main diagonal."""
    return p.reduce_sum(p.log(extractdiag(A)), -1)


@operator("_linalg_extracttrian", "linalg_extracttrian")
def extracttrian(A: Tensor, *, offset: int = 0, lower: bool = True) -> Tensor:
    """A triangle, row by row, that begins at the diagonal `offset`.

    It is the upper one for a positive offset and the lower one for a negative offset; at 0, `lower` decides.
    """
    flat = _flat_matrices(A, offset)
    return p.take(flat, p.constant(_triangle_places(int(A.shape[-1]), offset, lower)), -1)


@operator("_linalg_maketrian", "linalg_maketrian")
def maketrian(A: Tensor, *, offset: int = 0, lower: bool = True) -> Tensor:
    """The matrices, zero outside the triangle, from which `extracttrian` would give `A`."""
    require(A.ndim >= 1, "a packed triangle needs at least 1 dimension")
    count = int(A.shape[-1])
    side = math.isqrt(2 * count)
    require(side * (side + 1) == 2 * count, f"{count} elements do not fill a triangle")
    order = side + abs(offset)
    places = _triangle_places(order, offset, lower).reshape(*[1] * (A.ndim - 1), count)
    return p.reshape(p.scatter_add(A, p.constant(places), -1, order * order), (*A.shape[:-1], order, order))
