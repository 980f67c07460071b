"""Matrix products and triangular solves, under their BLAS names."""

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import agree_shapes, normalize_axis
from glueball.core.primitives import linalg
from glueball.core.primitives.linalg import transposed
from glueball.core.tensor import Tensor
from glueball.ops.record import operator


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def _require_same_batch(a: Tensor, b: Tensor) -> None:
    require(a.ndim >= 2 and b.ndim >= 2, "a matrix needs at least 2 dimensions")
    agree_shapes(a.shape[:-2], b.shape[:-2], "the inputs must have the same batch axes")


@operator("_linalg_gemm2", "linalg_gemm2", precision="full")
def gemm2(
    A: Tensor, B: Tensor, *, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1.0, axis: int = -2
) -> Tensor:
    """`alpha * A @ B`, with either factor transposed on request. The rows lie along `axis`, the columns last."""
    require(A.ndim == B.ndim >= 2, "the factors must have the same number of dimensions, at least 2")
    require(normalize_axis(axis, A.ndim) < A.ndim - 1, f"axis {axis} cannot hold the rows: it holds the columns")
    a, b = p.move_axis(A, axis, -2), p.move_axis(B, axis, -2)
    _require_same_batch(a, b)
    product = p.matmul(transposed(a) if transpose_a else a, transposed(b) if transpose_b else b)
    return p.move_axis(_scaled(product, alpha), -2, axis)


@operator("_linalg_gemm", "linalg_gemm", precision="full")
def gemm(
    A: Tensor,
    B: Tensor,
    C: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    axis: int = -2,
) -> Tensor:
    """`gemm2(A, B) + beta * C`. With a `beta` of 0, not even a NaN in `C` matters."""
    product = gemm2(A, B, transpose_a=transpose_a, transpose_b=transpose_b, alpha=alpha, axis=axis)
    agree_shapes(C.shape, product.shape, "C must have the shape of the product")
    return product + _scaled(C, beta) if beta else product


@operator("_linalg_syrk", "linalg_syrk", precision="full")
def syrk(A: Tensor, *, transpose: bool = False, alpha: float = 1.0) -> Tensor:
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`."""
    return gemm2(A, A, transpose_a=transpose, transpose_b=not transpose, alpha=alpha)


@operator("_linalg_trmm", "linalg_trmm", precision="full")
def trmm(
    A: Tensor, B: Tensor, *, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> Tensor:
    """`alpha * T @ B`, or with `rightside`, `alpha * B @ T`. `T` is one triangle of `A`, transposed on request."""
    _require_same_batch(A, B)
    linalg.order_of(A)
    factor = linalg.triangle(A, lower)
    factor = transposed(factor) if transpose else factor
    return _scaled(p.matmul(B, factor) if rightside else p.matmul(factor, B), alpha)


@operator("_linalg_trsm", "linalg_trsm", precision="full")
def trsm(
    A: Tensor, B: Tensor, *, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> Tensor:
    """The `X` of `T @ X = alpha * B`, or with `rightside`, of `X @ T = alpha * B`. `T` is as in `trmm`."""
    _require_same_batch(A, B)
    a, b = p.widen(A), _scaled(p.widen(B), alpha)
    if transpose != rightside:
        a, lower = transposed(a), not lower
    x = linalg.triangular_solve(a, transposed(b) if rightside else b, lower)
    return p.cast(transposed(x) if rightside else x, B.dtype)
