"""The matrix product."""

import numpy as np

from glueball.core.dtypes import DType, halves_in_float32
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, broadcast_shapes, size_of
from glueball.core.primitives.movement import reshape, swap_axes
from glueball.core.primitives.reduction import sum_to
from glueball.core.tensor import Primitive, Tensor


def _product_type(a: Tensor, b: Tensor) -> tuple[Shape, DType]:
    require(a.ndim >= 2 and b.ndim >= 2, "a matrix product needs at least 2 dimensions on each side")
    require(a.dtype == b.dtype, f"the factors must have one dtype, but {a.dtype} meets {b.dtype}")
    agree(a.shape[-1], b.shape[-2], "the left factor must have as many columns as the right has rows")
    return (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), a.dtype


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.ndim > 2 and b.ndim == 2:  # one large product instead of one for each matrix
        return np.matmul(a.reshape(size_of(a.shape[:-1]), a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[1])
    return np.matmul(a, b)


def _gradient(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    of_a = sum_to(matmul(g, swap_axes(b, -1, -2)), a.shape)
    if b.ndim == 2:  # the batch joins the contraction, and no sum over it is left
        a, g = (reshape(x, (size_of(x.shape[:-1]), x.shape[-1])) for x in (a, g))
    return of_a, sum_to(matmul(swap_axes(a, -1, -2), g), b.shape)


MATMUL = Primitive("matmul", _product_type, halves_in_float32(_multiply), _gradient)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product over the last two axes; leading axes broadcast."""
    return MATMUL.bind(a, b)
