"""Factorizations and solves of the matrices in the last two axes, by LAPACK. They take float32 and float64.

A factorization of symmetric matrices reads the lower triangle, and its gradient is the symmetric one.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core.dtypes import DType, float32, float64
from glueball.core.errors import MXNetError, require
from glueball.core.extents import Extent, Shape, agree, broadcast_shapes, size_of
from glueball.core.primitives.elementwise import cast, equal, where
from glueball.core.primitives.matmul import matmul
from glueball.core.primitives.movement import expand_dims, positions, swap_axes
from glueball.core.primitives.reduction import reduce_sum, sum_to
from glueball.core.tensor import Primitive, Tensor

SINGULAR = "a matrix is singular"
_SMALL_SOLVE = 1 << 15  # multiplications that take NumPy about as long as one call of LAPACK does


def transposed(x: Tensor) -> Tensor:
    return swap_axes(x, -1, -2)


def diagonal_offsets(shape: Shape) -> Tensor:
    """Column minus row: 0 on the diagonal, negative below it. It broadcasts against `shape`."""
    return positions(shape, -1) - positions(shape, -2)


def diagonal_of_ones(shape: Shape, dtype: DType, offset: int = 0) -> Tensor:
    """Ones on the diagonal `offset` places above the main one, and zeros elsewhere. It broadcasts against `shape`."""
    return cast(equal(diagonal_offsets(shape), offset), dtype)


def triangle(x: Tensor, lower: bool) -> Tensor:
    """`x` with zeros in place of the other triangle. The diagonal stays."""
    offsets = diagonal_offsets(x.shape)
    return where(offsets <= 0 if lower else offsets >= 0, x, 0)


def mirrored(x: Tensor, lower: bool) -> Tensor:
    """The symmetric matrices that one triangle of `x` describes."""
    offsets = diagonal_offsets(x.shape)
    return where(offsets <= 0 if lower else offsets >= 0, x, transposed(x))


def order_of(a: Tensor) -> Extent:
    """The number of rows of square matrices."""
    require(a.ndim >= 2, "a matrix needs at least 2 dimensions")
    return agree(a.shape[-2], a.shape[-1], "the matrices must be square")


def _as_row(vector: Tensor) -> Tensor:
    return expand_dims(vector, -2)


def _as_column(vector: Tensor) -> Tensor:
    return expand_dims(vector, -1)


def _for_each_matrix(scalar: Tensor) -> Tensor:
    return _as_column(_as_column(scalar))


def _on_diagonal(vector: Tensor, elsewhere: Any) -> Tensor:
    return where(equal(diagonal_offsets((*vector.shape, vector.shape[-1])), 0), _as_row(vector), elsewhere)


def _symmetric_part(x: Tensor) -> Tensor:
    return (x + transposed(x)) * 0.5


def _safe_reciprocal(x: Tensor) -> Tensor:
    return where(equal(x, 0), 0, 1 / where(equal(x, 0), 1, x))


def _reciprocal_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]). Between equal values the vectors are arbitrary, so no gradient passes there."""
    return _safe_reciprocal(_as_row(values) - _as_column(values))


def _primitive(
    name: str, shapes: Callable[..., Any], evaluate: Callable[..., Any], gradient: Callable[..., Any], failure: str
) -> Primitive:
    """`shapes` gives the result's shape, or a list of them. `failure` says what LAPACK's refusal means."""

    def infer(*inputs: Tensor, **params: Any) -> Any:
        dtype = inputs[0].dtype
        for x in inputs:
            require(x.ndim >= 2, "a matrix needs at least 2 dimensions")
            require(x.dtype == dtype, f"the inputs must have one dtype, but {dtype} meets {x.dtype}")
        require(dtype in (float32, float64), f"the matrices must be floating point, not {dtype}")
        found = shapes(*inputs)
        return [(shape, dtype) for shape in found] if isinstance(found, list) else (found, dtype)

    def run(*arrays: np.ndarray, **params: Any) -> Any:
        try:
            found = evaluate(*arrays, **params)
        except np.linalg.LinAlgError:
            raise MXNetError(failure) from None
        store = functools.partial(np.asarray, dtype=arrays[0].dtype, order="C")
        return list(map(store, found)) if isinstance(found, tuple) else store(found)

    return Primitive(name, infer, run, gradient)


def _square(a: Tensor) -> Shape:
    order = order_of(a)
    return (*a.shape[:-2], order, order)


def _solution_shape(a: Tensor, b: Tensor) -> Shape:
    rows = agree(order_of(a), b.shape[-2], "the right-hand side must have as many rows as the matrix")
    return (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, b.shape[-1])


def _substitute(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Forward substitution in all matrices at once. The batch goes last, where NumPy's loops are long."""
    a, x = (np.moveaxis(one, (-2, -1), (0, 1)).copy() for one in (a, b))
    for row in range(len(a)):
        x[row] /= a[row, row]
        x[row + 1 :] -= a[row + 1 :, row, None] * x[row]
    return np.moveaxis(x, (0, 1), (-2, -1))


def _solve_triangular(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    require(np.diagonal(a, 0, -2, -1).all(), SINGULAR)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    if 0 in b.shape or (a.shape[-1] <= size_of(batch) and a.shape[-1] * size_of(b.shape[-2:]) <= _SMALL_SOLVE):
        return _substitute(a, b) if lower else _substitute(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]
    from scipy.linalg import solve_triangular

    result = np.empty(b.shape, b.dtype)
    for index in np.ndindex(batch):
        result[index] = solve_triangular(a[index], b[index], lower=lower, check_finite=False)
    return result


def _triangular_solve_gradient(g: Tensor, x: Tensor, a: Tensor, b: Tensor, lower: bool) -> tuple[Tensor, Tensor]:
    of_b = triangular_solve(transposed(a), g, not lower)
    return sum_to(triangle(-matmul(of_b, transposed(x)), lower), a.shape), sum_to(of_b, b.shape)


def _solve_gradient(g: Tensor, x: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    of_b = solve(transposed(a), g)
    return sum_to(-matmul(of_b, transposed(x)), a.shape), sum_to(of_b, b.shape)


def _cholesky_gradient(g: Tensor, factor: Tensor, a: Tensor) -> tuple[Tensor]:
    upper = transposed(factor)
    half = triangular_solve(upper, mirrored(matmul(upper, g), lower=True), lower=False)
    return (triangular_solve(upper, transposed(half), lower=False) * 0.5,)


def _log_determinant_gradient(g: Tensor, is_singular: Tensor, a: Tensor) -> tuple[Tensor]:
    """A singular matrix gets no gradient, as in MXNet."""
    is_singular = _for_each_matrix(is_singular)
    regular = where(is_singular, diagonal_of_ones(a.shape, a.dtype), a)
    return (where(is_singular, 0, _for_each_matrix(g)) * transposed(inverse(regular)),)


def _signs_of_largest(vectors: np.ndarray, axis: int) -> np.ndarray:
    """What makes each vector's largest element positive. LAPACK leaves that sign to chance."""
    if not vectors.size:
        return np.ones((1,) * vectors.ndim, vectors.dtype)
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis, keepdims=True), axis)
    return np.where(largest < 0, -1, 1).astype(vectors.dtype)


def signed_eigh(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(a)
    return values, vectors * _signs_of_largest(vectors, -2)


def _eigh_gradient(g: list[Tensor], out: list[Tensor], a: Tensor) -> tuple[Tensor]:
    values, vectors = out
    inner = _on_diagonal(g[0], _symmetric_part(_reciprocal_gaps(values) * matmul(transposed(vectors), g[1])))
    return (matmul(matmul(vectors, inner), transposed(vectors)),)


def _eigvalsh_gradient(g: Tensor, out: Tensor, a: Tensor) -> tuple[Tensor]:
    _, vectors = eigh(a)
    return (matmul(vectors * _as_row(g), transposed(vectors)),)


def _eig(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eig(a)
    # Rounding alone can split a repeated eigenvalue into a pair this far from the real axis.
    noise = np.sqrt(np.finfo(a.dtype).eps) * np.abs(a).max((-1, -2), initial=0)[..., None] * a.shape[-1]
    require(np.all(np.abs(values.imag) <= noise), "a matrix has complex eigenvalues, and there is no complex dtype")
    if np.iscomplexobj(vectors):  # such a pair spans the real and imaginary parts of its vectors
        vectors = vectors.real + vectors.imag
        vectors /= np.linalg.norm(vectors, axis=-2, keepdims=True)
    return values.real, vectors


def _eig_gradient(g: list[Tensor], out: list[Tensor], a: Tensor) -> tuple[Tensor]:
    values, vectors = out
    sideways = g[1] - vectors * reduce_sum(vectors * g[1], -2, keepdims=True)  # the vectors keep their length
    inner = _on_diagonal(g[0], _reciprocal_gaps(values) * matmul(transposed(vectors), sideways))
    return (solve(transposed(vectors), matmul(inner, transposed(vectors))),)


def _svd_shapes(a: Tensor) -> list[Shape]:
    *batch, rows, columns = a.shape
    rank = rows if rows == columns else min(rows, columns)
    return [(*batch, rows, rank), (*batch, rank), (*batch, rank, columns)]


def signed_svd(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, values, right = np.linalg.svd(a, full_matrices=False)
    signs = _signs_of_largest(right, -1)
    return left * signs.swapaxes(-1, -2), values, right * signs


def _svd_gradient(g: list[Tensor], out: list[Tensor], a: Tensor) -> tuple[Tensor]:
    (of_left, of_values, of_right), (left, values, right) = g, out
    left_turn, right_turn = matmul(transposed(left), of_left), matmul(right, transposed(of_right))
    coupled = (left_turn - transposed(left_turn)) * _as_row(values)
    coupled += _as_column(values) * (right_turn - transposed(right_turn))
    inner = _on_diagonal(of_values, coupled * _reciprocal_gaps(values * values))
    result = matmul(matmul(left, inner), right)
    # The vectors of the longer side can also leave the space that they span.
    if a.shape[-2] > a.shape[-1]:
        result += matmul((of_left - matmul(left, left_turn)) * _as_row(_safe_reciprocal(values)), right)
    elif a.shape[-2] < a.shape[-1]:
        result += matmul(left * _as_row(_safe_reciprocal(values)), of_right - matmul(transposed(right_turn), right))
    return (result,)


def _singular_values_gradient(g: Tensor, out: Tensor, a: Tensor) -> tuple[Tensor]:
    left, _, right = svd(a)
    return (matmul(left * _as_row(g), right),)


def _qr_gradient(g: list[Tensor], out: list[Tensor], a: Tensor) -> tuple[Tensor]:
    (of_q, of_r), (q, r) = g, out
    inner = mirrored(matmul(r, transposed(of_r)) - matmul(transposed(of_q), q), lower=True)
    return (transposed(triangular_solve(r, transposed(of_q + matmul(q, inner)), lower=False)),)


_DIVERGED = "the factorization did not converge; is there a NaN or an infinity?"

solve = _primitive("solve", _solution_shape, np.linalg.solve, _solve_gradient, SINGULAR)
inverse = _primitive(
    "inverse",
    _square,
    np.linalg.inv,
    lambda g, out, a: (-matmul(matmul(transposed(out), g), transposed(out)),),
    SINGULAR,
)
cholesky = _primitive("cholesky", _square, np.linalg.cholesky, _cholesky_gradient, "a matrix is not positive definite")
determinant = _primitive(
    "determinant",
    lambda a: _square(a)[:-2],
    np.linalg.det,
    lambda g, out, a: _log_determinant_gradient(g * out, equal(out, 0), a),
    _DIVERGED,
)
eigvalsh = _primitive("eigvalsh", lambda a: _square(a)[:-1], np.linalg.eigvalsh, _eigvalsh_gradient, _DIVERGED)
singular_values = _primitive(
    "singular_values",
    lambda a: _svd_shapes(a)[1],
    functools.partial(np.linalg.svd, compute_uv=False),
    _singular_values_gradient,
    _DIVERGED,
)
TRIANGULAR_SOLVE = _primitive(
    "triangular_solve", _solution_shape, _solve_triangular, _triangular_solve_gradient, SINGULAR
)
SLOGDET = _primitive(
    "slogdet",
    lambda a: [_square(a)[:-2]] * 2,
    np.linalg.slogdet,
    lambda g, out, a: _log_determinant_gradient(g[1], equal(out[0], 0), a),
    _DIVERGED,
)
EIGH = _primitive("eigh", lambda a: [_square(a)[:-1], _square(a)], signed_eigh, _eigh_gradient, _DIVERGED)
EIG = _primitive("eig", lambda a: [_square(a)[:-1], _square(a)], _eig, _eig_gradient, _DIVERGED)
SVD = _primitive("svd", _svd_shapes, signed_svd, _svd_gradient, _DIVERGED)
QR = _primitive("qr", lambda a: [a.shape, (*a.shape[:-2], *a.shape[-1:] * 2)], np.linalg.qr, _qr_gradient, _DIVERGED)


def triangular_solve(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """The `x` of `a @ x = b`, where only one triangle of `a` is read."""
    return TRIANGULAR_SOLVE.bind(a, b, lower=lower)


def slogdet(a: Tensor) -> list[Tensor]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return SLOGDET.bind_several(a)


def eigh(a: Tensor) -> list[Tensor]:
    """The ascending eigenvalues of symmetric matrices, and their vectors as columns."""
    return EIGH.bind_several(a)


def eig(a: Tensor) -> list[Tensor]:
    """The eigenvalues, which must be real, and their unit vectors as columns."""
    return EIG.bind_several(a)


def svd(a: Tensor) -> list[Tensor]:
    """The thin `u, s, vt` with `a = (u * s) @ vt`, and `s` descending."""
    return SVD.bind_several(a)


def qr(a: Tensor) -> list[Tensor]:
    """The thin `q, r` of matrices that have at least as many rows as columns."""
    return QR.bind_several(a)
