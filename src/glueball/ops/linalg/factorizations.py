"""Cholesky, LQ, eigenvalue and singular value decompositions, and determinants."""

from collections.abc import Iterable
from typing import Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float32, is_float
from glueball.core.errors import require
from glueball.core.extents import is_known
from glueball.core.primitives import linalg
from glueball.core.primitives.linalg import transposed
from glueball.core.tensor import Tensor
from glueball.ops.record import operator

Triangle = Literal["L", "U"]


def for_lapack(x: Tensor) -> Tensor:
    """float16, integers and booleans as float32."""
    return p.widen(x) if is_float(x.dtype) else p.cast(x, float32)


def result_for(given: Tensor, result: Tensor) -> Tensor:
    """Undo `for_lapack`, but for integers, whose results stay float32."""
    return p.cast(result, given.dtype) if is_float(given.dtype) else result


def _results_for(given: Tensor, results: Iterable[Tensor]) -> list[Tensor]:
    return [result_for(given, result) for result in results]


@operator("_linalg_potrf", "linalg_potrf", same_shape=True, precision="full")
def potrf(A: Tensor, *, lower: bool = True) -> Tensor:
    """The lower triangular `L` with `L @ L.T = A`, for a symmetric positive definite `A`; without `lower`, `L.T`."""
    a = for_lapack(A)
    return result_for(A, linalg.cholesky(a) if lower else transposed(linalg.cholesky(transposed(a))))


operator("_npi_cholesky", same_shape=True, precision="full")(potrf)


@operator("_linalg_gelqf", "linalg_gelqf", outputs=2, precision="full")
def gelqf(A: Tensor) -> list[Tensor]:
    """`Q` with orthonormal rows and lower triangular `L`, such that `L @ Q = A`. `A` is square or wide."""
    require(A.ndim >= 2, "a matrix needs at least 2 dimensions")
    rows, columns = A.shape[-2:]
    require(not is_known(rows, columns) or rows <= columns, "the matrices must not have more rows than columns")
    return _results_for(A, map(transposed, linalg.qr(transposed(for_lapack(A)))))


@operator("_linalg_syevd", outputs=2, precision="full")
def syevd(A: Tensor) -> list[Tensor]:
    """The eigenvectors `U`, as rows, and the ascending eigenvalues `L` of a symmetric `A = U.T @ diag(L) @ U`."""
    values, vectors = linalg.eigh(for_lapack(A))
    return _results_for(A, [transposed(vectors), values])


def _symmetric(a: Tensor, triangle: Triangle) -> Tensor:
    linalg.order_of(a)
    return linalg.mirrored(for_lapack(a), lower=triangle == "L")


@operator("_npi_eigh", outputs=2, precision="full")
def eigh(A: Tensor, *, UPLO: Triangle = "L") -> list[Tensor]:
    """The ascending eigenvalues, and the eigenvectors as columns, of the symmetric matrices in one triangle of `A`."""
    return _results_for(A, linalg.eigh(_symmetric(A, UPLO)))


@operator("_npi_eigvalsh", precision="full")
def eigvalsh(A: Tensor, *, UPLO: Triangle = "L") -> Tensor:
    """The ascending eigenvalues of the symmetric matrices in one triangle of `A`."""
    return result_for(A, linalg.eigvalsh(_symmetric(A, UPLO)))


@operator("_npi_eig", outputs=2, precision="full")
def eig(A: Tensor) -> list[Tensor]:
    """The eigenvalues, which must be real, and the unit eigenvectors as columns."""
    return _results_for(A, linalg.eig(for_lapack(A)))


@operator("_npi_eigvals", precision="full")
def eigvals(A: Tensor) -> Tensor:
    """The eigenvalues, which must be real, in no particular order."""
    return eig(A)[0]


@operator("_npi_svd", outputs=3, precision="full")
def svd(A: Tensor) -> list[Tensor]:
    """The thin decomposition `UT, L, V` with `A = UT @ diag(L) @ V`, and `L` descending."""
    return _results_for(A, linalg.svd(for_lapack(A)))


@operator("_linalg_det", "linalg_det", "_npi_det", precision="full")
def det(A: Tensor) -> Tensor:
    """The determinant. A singular matrix gets no gradient."""
    return result_for(A, linalg.determinant(for_lapack(A)))


@operator("_linalg_slogdet", "linalg_slogdet", "_npi_slogdet", outputs=2, precision="full")
def slogdet(A: Tensor) -> list[Tensor]:
    """The sign of the determinant, and the logarithm of its magnitude. A singular matrix gets no gradient."""
    return _results_for(A, linalg.slogdet(for_lapack(A)))
