"""Inverses, and the solutions of linear systems."""

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import agree, broadcast_shapes, normalize_axes, size_of
from glueball.core.primitives import linalg
from glueball.core.primitives.linalg import transposed
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.linalg.factorizations import for_lapack, result_for
from glueball.ops.record import operator


@operator("_linalg_inverse", "linalg_inverse", "_npi_inv", same_shape=True, precision="full")
def inverse(A: Tensor) -> Tensor:
    """The inverse of square matrices."""
    return result_for(A, linalg.inverse(for_lapack(A)))


@operator("_linalg_potri", "linalg_potri", same_shape=True, precision="full")
def potri(A: Tensor, *, lower: bool = True) -> Tensor:
    """The inverse of the matrix that `potrf` factors into the lower, or else the upper, triangle of `A`."""
    order, factor = linalg.order_of(A), for_lapack(A if lower else transposed(A))
    identity = linalg.diagonal_of_ones((order, order), factor.dtype)
    half = linalg.triangular_solve(factor, identity, lower=True)
    return result_for(A, p.matmul(transposed(half), half))


@operator("_npi_solve", precision="full")
def solve(A: Tensor, B: Tensor) -> Tensor:
    """The `X` of `A @ X = B`. `B` holds vectors if it has one dimension fewer than `A`, and otherwise matrices."""
    a, b = for_lapack(A), for_lapack(B)
    if B.ndim in (1, A.ndim - 1):
        return result_for(B, p.squeeze(linalg.solve(a, p.expand_dims(b, -1)), -1))
    return result_for(B, linalg.solve(a, b))


@operator("_npi_tensorinv", precision="full")
def tensorinv(a: Tensor, *, ind: int = 2) -> Tensor:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes. Those axes come last in the result."""
    require(ind > 0, f"ind must be positive, not {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    order = agree(size_of(rows), size_of(columns), f"the first {ind} axes must hold as many elements as the others")
    return p.reshape(inverse(p.reshape(a, (order, order))), columns + rows)


@operator("_npi_tensorsolve", precision="full")
def tensorsolve(a: Tensor, b: Tensor, *, a_axes: Ints = ()) -> Tensor:
    """The `x` of `tensordot(a, x, x.ndim) = b`, after `a_axes` of `a` have moved to its end."""
    moved = normalize_axes(a_axes, a.ndim)
    a = p.transpose(a, [*(axis for axis in range(a.ndim) if axis not in moved), *moved])
    shape = a.shape[b.ndim - a.ndim :]  # as in NumPy, also where b has as many dimensions as a, or more
    order = agree(size_of(shape), b.size, "the solution must have as many elements as b")
    agree(a.size, order * order, "a must have the square of the number of elements of b")
    return p.reshape(solve(p.reshape(a, (order, order)), p.reshape(b, (order,))), shape)


def _pseudo_inverse_gradient(g: Tensor, out: Tensor, a: Tensor) -> tuple[Tensor]:
    """Golub and Pereyra's, for a constant rank. Unlike the SVD's it holds where singular values repeat."""
    gt, out_t = transposed(g), transposed(out)
    from_columns, from_rows = p.matmul(p.matmul(gt, out), out_t), p.matmul(out_t, p.matmul(out, gt))
    from_columns -= p.matmul(a, p.matmul(out, from_columns))
    from_rows -= p.matmul(p.matmul(from_rows, out), a)
    return (from_columns + from_rows - p.matmul(p.matmul(out_t, g), out_t),)


@operator("_npi_pinv", precision="full")
def pinv(A: Tensor, rcond: Tensor, *, hermitian: bool = False) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to `rcond` times a matrix's largest count as 0.

    `rcond` broadcasts over the batch. With `hermitian`, only the lower triangle of a symmetric `A` is read.
    """
    a = for_lapack(A)
    if hermitian:
        linalg.order_of(a)
        a = linalg.mirrored(a, lower=True)
    left, values, right = linalg.svd(a)
    batch = a.shape[:-2]
    require(len(broadcast_shapes(batch, rcond.shape)) == len(batch), "rcond must broadcast to the batch of matrices")
    cutoff = p.expand_dims(p.broadcast_to(p.cast(rcond, a.dtype), batch), -1) * p.reduce_max(values, -1, keepdims=True)
    reciprocals = p.expand_dims(p.where(values > cutoff, 1 / values, 0), -2)
    result = p.matmul(transposed(right) * reciprocals, transposed(left))
    return result_for(A, p.with_gradient(result, [a], _pseudo_inverse_gradient))


@operator("_npi_pinv_scalar_rcond", precision="full")
def pinv_scalar_rcond(A: Tensor, *, rcond: float = 1e-15, hermitian: bool = False) -> Tensor:
    """The Moore-Penrose inverse, with one `rcond` for all matrices."""
    return pinv(A, p.constant(rcond), hermitian=hermitian)
