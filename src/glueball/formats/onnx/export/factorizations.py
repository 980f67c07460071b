"""QR by Householder's reflections, and eigenvalues and SVD by Jacobi's rotations, as loops in float64."""

from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.extents import Extent, Shape
from glueball.core.primitives.linalg import diagonal_offsets, mirrored, transposed, triangle
from glueball.core.primitives.loop import scan
from glueball.core.primitives.ordering import argsort
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.linalg import Tensors, identity, line
from glueball.formats.onnx.export.native import PRIMITIVE_RULES

rule = PRIMITIVE_RULES.add

_SWEEPS = 20  # convergence is quadratic, and matrices of a few hundred rows take about ten


def _column_sums(x: Tensor) -> Tensor:
    return p.reduce_sum(x, -2, keepdims=True)


def _diagonal(a: Tensor) -> Tensor:
    """As a row."""
    return _column_sums(p.where(p.equal(diagonal_offsets(a.shape), 0), a, 0))


def _reflected(a: Tensor, normal: Tensor) -> Tensor:
    return a - 2 * normal * _column_sums(normal * a)


def _householder(a: Tensor) -> tuple[Tensor, Tensor]:
    """The thin Q and R, with LAPACK's signs: a column that has only zeros below the diagonal is not reflected."""

    def clear_column(carries: Tensors, items: Tensors, _: Any) -> tuple[Tensors, Tensors]:
        [rest], [turn] = carries, items
        column, rows = line(rest, turn, -1), p.positions(rest.shape, -2)
        pivot, below = line(column, turn, -2), p.where(rows > turn, column, 0)
        weight = _column_sums(below * below)
        head = pivot + p.cast(p.where(pivot < 0, -1, 1), float64) * p.sqrt(weight + pivot * pivot)
        normal = p.where(p.equal(rows, turn), head, below) / p.sqrt(weight + head * head)
        normal = p.where(p.equal(weight, 0), 0, normal)
        return [_reflected(rest, normal)], [normal]

    [r], [normals] = scan(clear_column, [a], [p.iota(a.shape[-1])])
    start = identity(a.shape, float64)
    [q], _ = scan(lambda carries, items, _: ([_reflected(*carries, *items)], []), [start], [normals], reverse=True)
    return q, triangle(p.slice_axis(r, -2, 0, a.shape[-1]), lower=False)


@rule("qr")
def _qr(out: Tensor, a: Tensor) -> Tensors:
    return [p.cast(x, a.dtype) for x in _householder(p.cast(a, float64))]


def _partners(order: Extent, turn: Tensor) -> Tensor:
    """Disjoint pairs of columns, which turn all at once. In `order` turns, each pair has met."""
    return (turn - p.iota(order)) % order


def _angles(diagonal: Tensor, coupling: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
    """For each column, the cosine and sine that uncouple it from its partner. All but `partners` are rows."""
    own = p.iota(partners.shape[0])
    coupling, gap = coupling + p.take(coupling, partners, -1), p.take(diagonal, partners, -1) - diagonal
    side = p.where((gap > 0) | (p.equal(gap, 0) & (own < partners)), coupling, -coupling)
    reach = p.absolute(gap) + p.sqrt(gap * gap + coupling * coupling)
    tangent = p.where(p.equal(own, partners) | p.equal(reach, 0), 0, side / p.maximum(reach, p.absolute(coupling)))
    cosine = 1 / p.sqrt(1 + tangent * tangent)
    return cosine, tangent * cosine


def _turned(a: Tensor, angles: tuple[Tensor, Tensor], partners: Tensor) -> Tensor:
    return a * angles[0] - p.take(a, partners, -1) * angles[1]


def _swept(a: Tensor, is_symmetric: bool) -> tuple[Tensor, Tensor]:
    """`a` and the product of the rotations, once a symmetric `a` is diagonal, or another's columns are orthogonal."""
    order = a.shape[-1]

    def rotate(carries: Tensors, items: Tensors, _: Any) -> tuple[Tensors, Tensors]:
        (rest, vectors), partners = carries, _partners(order, items[0])
        others = p.take(rest, partners, -1)
        if is_symmetric:
            angles = _angles(_diagonal(rest), _diagonal(others), partners)
            rest = transposed(_turned(rest, angles, partners))
        else:
            angles = _angles(_column_sums(rest * rest), _column_sums(rest * others), partners)
        return [_turned(x, angles, partners) for x in (rest, vectors)], []

    square: Shape = (*a.shape[:-2], order, order)
    (result, vectors), _ = scan(rotate, [a, identity(square, float64)], [p.iota(_SWEEPS * order)])
    return result, vectors


def _signs_of_largest(columns: Tensor) -> Tensor:
    """As a row: what makes each column's largest element positive, as it is in the engine."""
    largest = p.gather(columns, argsort(p.absolute(columns), columns.ndim - 2, descending=True, count=1), -2)
    return p.cast(p.where(largest < 0, -1, 1), columns.dtype)


@rule("eigh")
def _eigh(out: Tensor, a: Tensor) -> Tensors:
    diagonalized, vectors = _swept(mirrored(p.cast(a, float64), lower=True), is_symmetric=True)
    order = argsort(values := _diagonal(diagonalized), a.ndim - 1)
    values, vectors = p.gather(values, order, -1), p.gather(vectors, order, -1)
    return [p.cast(x, a.dtype) for x in (p.squeeze(values, -2), vectors * _signs_of_largest(vectors))]


@rule("eigvalsh")
def _eigvalsh(out: Tensor, a: Tensor) -> Tensor:
    return _eigh(out, a)[0]


@rule("svd")
def _svd(out: Tensor, a: Tensor) -> Tensors:
    is_wide = a.shape[-2] != a.shape[-1] and a.shape[-2] < a.shape[-1]
    scaled, right = _swept(p.cast(transposed(a) if is_wide else a, float64), is_symmetric=False)
    values = p.sqrt(_column_sums(scaled * scaled))
    order = argsort(values, a.ndim - 1, descending=True)
    scaled, values, right = (p.gather(x, order, -1) for x in (scaled, values, right))
    q, r = _householder(scaled)  # dividing by the values would leave no vectors for those that are 0
    left = p.where(_diagonal(r) < 0, -q, q)
    left, right = (right, left) if is_wide else (left, right)
    signs = _signs_of_largest(right)
    return [p.cast(x, a.dtype) for x in (left * signs, p.squeeze(values, -2), transposed(right * signs))]


@rule("singular_values")
def _singular_values(out: Tensor, a: Tensor) -> Tensor:
    return _svd(out, a)[1]
