"""Random matrices whose eigenvalues are real and well apart, so that tests of eigensolvers are stable."""

from collections.abc import Callable, Sequence

import numpy as np

__all__ = [
    *("new_matrix_with_real_eigvals_2d", "new_matrix_with_real_eigvals_nd", "new_orthonormal_matrix_2d"),
    *("new_sym_matrix_with_real_eigvals_2d", "new_sym_matrix_with_real_eigvals_nd"),
]


def new_orthonormal_matrix_2d(n: int) -> np.ndarray:
    return np.linalg.qr(np.random.normal(size=(n, n)))[0]


def _eigenvalues(n: int) -> np.ndarray:
    """One in each of `n` equal parts of 1 to 10, with a random sign."""
    return (1 + 9 * (np.arange(n) + np.random.uniform(0.25, 0.75, n)) / n) * np.random.choice([-1, 1], n)


def new_sym_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    basis = new_orthonormal_matrix_2d(n)
    matrix = basis * _eigenvalues(n) @ basis.T
    return (matrix + matrix.T) / 2  # symmetric to the last bit


def new_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """Not symmetric. The matrix of its eigenvectors has a condition number of at most 2."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    return basis * _eigenvalues(n) @ np.linalg.inv(basis)


def _batch(make: Callable[[int], np.ndarray], shape: Sequence[int]) -> np.ndarray:
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"the last two extents must be those of a square matrix, not {tuple(shape)}")
    return np.reshape([make(shape[-1]) for _ in np.ndindex(*shape[:-2])], shape)


def new_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> np.ndarray:
    return _batch(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> np.ndarray:
    return _batch(new_sym_matrix_with_real_eigvals_2d, shape)
