"""Products of matrices and of higher arrays."""

from typing import Literal, TypeAlias

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, size_of
from glueball.core.tensor import Tensor
from glueball.ops.record import operator

Storage: TypeAlias = Literal["csr", "default", "row_sparse"]


def _as_matrix(x: Tensor, contract_first: bool) -> tuple[Tensor, Shape]:
    """A matrix whose columns are the contracted axis, and the shape that its rows stand for."""
    if contract_first:
        return p.swap_axes(p.reshape(x, (x.shape[0], size_of(x.shape[1:]))), 0, 1), x.shape[1:]
    return p.reshape(x, (size_of(x.shape[:-1]), x.shape[-1])), x.shape[:-1]


@operator("dot", precision="low")
def dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Tensor:
    """The sum of products over the last axis of `lhs` and the first of `rhs`. A transpose flag picks the other end."""
    require(lhs.ndim and rhs.ndim, "each factor needs at least one axis")
    require(forward_stype != "csr" or lhs.ndim + rhs.ndim == 4, "only a matrix can be stored as csr")
    left, rows = _as_matrix(lhs, contract_first=transpose_a)
    right, columns = _as_matrix(rhs, contract_first=not transpose_b)
    return p.reshape(p.matmul(left, p.swap_axes(right, 0, 1)), (*rows, *columns) or (1,))


@operator("batch_dot", "_npx_batch_dot", precision="low")
def batch_dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Tensor:
    """The matrix product over the last two axes, for each index of the leading ones."""
    require(forward_stype in (None, "default"), "the result is always dense")
    require(min(lhs.ndim, rhs.ndim) >= 3, "each factor needs at least 3 dimensions")
    agree_shapes(lhs.shape[:-2], rhs.shape[:-2], "the factors must have the same leading extents")
    return p.matmul(p.swap_axes(lhs, -1, -2) if transpose_a else lhs, p.swap_axes(rhs, -1, -2) if transpose_b else rhs)


@operator("khatri_rao", count_attribute="num_args", precision="full")
def khatri_rao(*args: Tensor) -> Tensor:
    """The matrix whose every column is the Kronecker product of that column of each input."""
    require(args and all(matrix.ndim == 2 for matrix in args), "the inputs must be matrices")
    product = args[0]
    for matrix in args[1:]:
        columns = agree(product.shape[1], matrix.shape[1], "the inputs must have equally many columns")
        product = p.reshape(p.expand_dims(product, 1) * matrix, (product.shape[0] * matrix.shape[0], columns))
    return product
