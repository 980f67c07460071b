"""Diagonals and triangles."""

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.ops.numpy.reductions import accumulated
from glueball.ops.record import operator
from glueball.ops.tensor import slicing
from glueball.ops.tensor.shapes import flat


@operator("_np_diag")
def diag(data: Tensor, *, k: int = 0) -> Tensor:
    """A matrix's diagonal `k` places above the main one; or for a vector, the matrix with it on that diagonal."""
    require(data.ndim in (1, 2), "the array must be a vector or a matrix")
    return slicing.diag(data, k=k)


@operator("_np_diagflat")
def diagflat(data: Tensor, *, k: int = 0) -> Tensor:
    """The matrix with the flattened array on the diagonal `k` places above the main one."""
    return slicing.diag(flat(data), k=k)


@operator("_np_diagonal")
def diagonal(data: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonals of the matrices that two axes span, along a new last axis."""
    require(data.ndim >= 2, "the array must have at least 2 dimensions")
    return slicing.diagonal(data, offset, axis1, axis2)


@operator("_np_trace")
def trace(data: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of the diagonal of each matrix that two axes span."""
    return p.reduce_sum(accumulated(diagonal(data, offset=offset, axis1=axis1, axis2=axis2), None), -1)


@operator("_npi_tril")
def tril(data: Tensor, *, k: int = 0) -> Tensor:
    """The matrices of the last two axes, with zeros above diagonal `k`. A vector stands for a square of such rows."""
    require(data.ndim, "a scalar has no triangle")
    matrix = data.shape[-2:] if data.ndim > 1 else data.shape * 2
    return p.where(p.positions(matrix, 1) <= p.positions(matrix, 0) + k, data, 0)
