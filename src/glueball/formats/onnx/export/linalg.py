"""Linear systems and Cholesky factors, as loops over the columns in float64. ONNX has no operators for them."""

from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float64
from glueball.core.extents import Shape
from glueball.core.primitives.linalg import SINGULAR, diagonal_offsets, triangle
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import PRIMITIVE_RULES
from glueball.ops.guards import guard

rule = PRIMITIVE_RULES.add

Tensors = list[Tensor]


def line(matrix: Tensor, index: Tensor, axis: int) -> Tensor:
    return p.take(matrix, p.reshape(index, (1,)), axis)


def identity(shape: Shape, dtype: DType) -> Tensor:
    return p.broadcast_to(p.cast(p.equal(diagonal_offsets(shape), 0), dtype), shape)


def _eliminated(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan with partial pivoting. Gives the matrix, and along a first axis the factors of the determinant."""

    def step(carries: Tensors, items: Tensors, _: Any) -> tuple[Tensors, Tensors]:
        [current], [turn] = carries, items
        rows = p.positions(current.shape, -2)
        best = p.argmax(p.where(rows >= turn, p.absolute(line(current, turn, -1)), -1), -2, keepdims=True)
        best = p.minimum(best, current.shape[-2] - 1)
        current = p.gather(current, p.where(p.equal(rows, turn), best, p.where(p.equal(rows, best), turn, rows)), -2)
        row = line(current, turn, -2)
        pivot = line(row, turn, -1)
        row = row / p.where(p.equal(pivot, 0), 1, pivot)
        following = p.where(p.equal(rows, turn), row, current - line(current, turn, -1) * row)
        return [following], [p.squeeze(p.where(p.equal(best, turn), pivot, -pivot), (-2, -1))]

    [result], [pivots] = scan(step, [p.cast(matrix, float64)], [p.iota(matrix.shape[-2])])
    return result, pivots


def _solution(a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    order = shape[-2]
    result, pivots = _eliminated(p.concatenate([p.broadcast_to(a, (*shape[:-1], order)), p.broadcast_to(b, shape)], -1))
    return p.cast(
        p.where(guard(p.not_equal(pivots, 0), SINGULAR), p.slice_axis(result, -1, order, shape[-1]), 0), a.dtype
    )


@rule("solve")
def _solve(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _solution(a, b, out.shape)


@rule("triangular_solve")
def _triangular_solve(out: Tensor, a: Tensor, b: Tensor, lower: bool) -> Tensor:
    return _solution(triangle(a, lower), b, out.shape)


@rule("inverse")
def _inverse(out: Tensor, a: Tensor) -> Tensor:
    return _solution(a, identity(out.shape, a.dtype), out.shape)


@rule("determinant")
def _determinant(out: Tensor, a: Tensor) -> Tensor:
    return p.cast(p.reduce_prod(_eliminated(a)[1], 0), a.dtype)


@rule("slogdet")
def _signed_log_determinant(out: Tensor, a: Tensor) -> Tensors:
    _, pivots = _eliminated(a)
    return [p.cast(x, a.dtype) for x in (p.reduce_prod(p.sign(pivots), 0), p.reduce_sum(p.log(p.absolute(pivots)), 0))]


@rule("cholesky")
def _cholesky(out: Tensor, a: Tensor) -> Tensor:
    def step(carries: Tensors, items: Tensors, _: Any) -> tuple[Tensors, Tensors]:
        [rest], [turn] = carries, items
        column = line(rest, turn, -1)
        pivot = line(column, turn, -2)
        is_wanted = (p.positions(rest.shape, -2) >= turn) & guard(pivot > 0, "a matrix is not positive definite")
        column = p.where(is_wanted, column / p.sqrt(pivot), 0)
        return [rest - column * p.swap_axes(column, -1, -2)], [p.squeeze(column, -1)]

    _, [columns] = scan(step, [p.cast(a, float64)], [p.iota(a.shape[-1])])
    return p.cast(p.move_axis(columns, 0, -1), a.dtype)
