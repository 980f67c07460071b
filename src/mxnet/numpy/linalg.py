"""Linear algebra with NumPy's names, on the matrices in the last two axes.

Integers give float32. A singular matrix, where a regular one is needed, raises `MXNetError`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as onp

from glueball.ops.linalg.norms import NormFlag
from mxnet.numpy._calls import Operand, call, is_number
from mxnet.numpy._fallback import through_numpy

__all__ = [
    "cholesky", "cond", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matrix_power", "matrix_rank",
    "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd", "tensorinv", "tensorsolve",
]  # fmt: skip

_NAMED_NORMS = {"fro": NormFlag.FROBENIUS, "f": NormFlag.FROBENIUS, "nuc": NormFlag.NUCLEAR}


def norm(x: Operand, ord: Any = None, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Operand:
    """The vector norm along one axis, or the matrix norm over two. By default, the 2-norm of all elements.

    `ord` is any number for vectors; for matrices it is ±1, ±2, ±inf, 'fro' or 'nuc'. 'inf' and '-inf' may be texts.
    """
    if not (axis is None or isinstance(axis, (int, onp.integer, tuple))):
        raise TypeError(f"norm: axis must be None, an integer or a tuple of integers, not {axis!r}")
    if ord is None:
        ord, flag = 2, NormFlag.FLATTENED if axis is None else NormFlag.FROBENIUS
    elif isinstance(ord, str) and ord in _NAMED_NORMS:
        ord, flag = 2, _NAMED_NORMS[ord]
    else:
        is_spectral = ord in (2, -2) and isinstance(axis, tuple) and len(axis) == 2
        flag = NormFlag.SPECTRAL if is_spectral else NormFlag.BY_ORD
    return call("_npi_norm", x, ord=ord, axis=axis, keepdims=keepdims, flag=int(flag))


def svd(a: Operand) -> tuple[Operand, ...]:
    """The thin decomposition `u, s, vt`, with `a = (u * s[..., None, :]) @ vt` and `s` descending."""
    return tuple(call("_npi_svd", a))


def cholesky(a: Operand) -> Operand:
    """The lower triangular `L` with `L @ L.T = a`, for a symmetric positive definite `a`."""
    return call("_npi_cholesky", a)


def inv(a: Operand) -> Operand:
    """The inverse of square matrices."""
    return call("_npi_inv", a)


def pinv(a: Operand, rcond: Any = 1e-15, hermitian: bool = False) -> Operand:
    """The Moore-Penrose inverse. Singular values up to `rcond` (a number, or an array) times the largest count as 0."""
    if is_number(rcond):
        return call("_npi_pinv_scalar_rcond", a, rcond=rcond, hermitian=hermitian)
    return call("_npi_pinv", a, rcond, hermitian=hermitian)


def det(a: Operand) -> Operand:
    """The determinant."""
    return call("_npi_det", a)


def slogdet(a: Operand) -> list[Operand]:
    """The sign of the determinant and the logarithm of its magnitude, which does not overflow as `det` may."""
    return call("_npi_slogdet", a)


def solve(a: Operand, b: Operand) -> Operand:
    """The `x` of `a @ x = b`. `b` holds vectors if it has one dimension fewer than `a`."""
    return call("_npi_solve", a, b)


def tensorinv(a: Operand, ind: int = 2) -> Operand:
    """The inverse of `a` with respect to `tensordot(..., ind)`."""
    return call("_npi_tensorinv", a, ind=ind)


def tensorsolve(a: Operand, b: Operand, axes: Sequence[int] | None = None) -> Operand:
    """The `x` of `tensordot(a, x, x.ndim) = b`, after `axes` of `a` have moved to its end."""
    return call("_npi_tensorsolve", a, b, a_axes=() if axes is None else tuple(axes))


def eig(a: Operand) -> tuple[Operand, ...]:
    """The eigenvalues, which must be real, and the unit eigenvectors as columns."""
    return tuple(call("_npi_eig", a))


def eigvals(a: Operand) -> Operand:
    """The eigenvalues, which must be real, in no particular order."""
    return call("_npi_eigvals", a)


def eigh(a: Operand, UPLO: str = "L") -> tuple[Operand, ...]:
    """The ascending eigenvalues, and eigenvectors as columns, of the symmetric matrix in the 'L' or 'U' triangle."""
    return tuple(call("_npi_eigh", a, UPLO=UPLO))


def eigvalsh(a: Operand, UPLO: str = "L") -> Operand:
    """The ascending eigenvalues of the symmetric matrix in the 'L' or 'U' triangle."""
    return call("_npi_eigvalsh", a, UPLO=UPLO)


cond = through_numpy(onp.linalg.cond)
lstsq = through_numpy(onp.linalg.lstsq)
matrix_power = through_numpy(onp.linalg.matrix_power)
matrix_rank = through_numpy(onp.linalg.matrix_rank)
multi_dot = through_numpy(onp.linalg.multi_dot)
qr = through_numpy(onp.linalg.qr)
