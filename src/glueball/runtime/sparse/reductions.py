"""Sums, means and norms of sparse arrays, to which the missing zeros add nothing."""

import math
from typing import Any

import numpy as np

from glueball.backends import CPU, backend_for
from glueball.core.dtypes import float64, int64, is_float
from glueball.core.extents import normalize_axes
from glueball.runtime.array import Array, SparseRows
from glueball.runtime.rows import host, padded, take_rows
from glueball.runtime.sparse.arrays import CSR, DENSE, ROWS, Csr, assemble
from glueball.runtime.sparse.forms import Form, Use, apply, rule


def _axes(use: Use) -> tuple[int, ...]:
    ndim, given = len(use.inputs[0]._spec.shape), use.at.axis
    axes = normalize_axes(given or None, ndim)
    is_inverted = given and getattr(use.at, "exclude", False)
    return tuple(axis for axis in range(ndim) if (axis in axes) != bool(is_inverted))


def _of_csr(use: Use, matrix: Csr, axes: tuple[int, ...]) -> Any:
    _, columns, values = matrix._parts()
    name, order = use.call.operator.name, getattr(use.at, "ord", None)
    terms: np.ndarray = values.astype(float64 if is_float(values.dtype) or order else int64)
    # Squares of float64 could overflow, so they are taken of values that the largest has scaled.
    largest = np.abs(terms).max(initial=0) if order == 2 else 0
    scale = largest if 0 < largest < np.inf else 1
    totals = backend_for(CPU).zeros((math.prod(use.result.shape),), terms.dtype)
    with np.errstate(all="ignore"):
        terms = np.square(terms / scale) if order == 2 else np.abs(terms) if order == 1 else terms
        terms = terms * terms if name == "_square_sum" else terms
        if len(axes) == 2:
            totals[0] = terms.sum()
        else:
            np.add.at(totals, columns if axes == (0,) else matrix._row_of_each(), terms)
        count = math.prod(matrix._spec.shape[axis] for axis in axes)
        return use.dense(scale * np.sqrt(totals) if order == 2 else totals / count if name == "mean" else totals)


def _reduce(use: Use) -> Any:
    array, axes = use.inputs[0], _axes(use)
    if not axes:
        return NotImplemented
    if isinstance(array, Csr):
        return _of_csr(use, array, axes)
    rows, values = array._parts()
    if 0 not in axes:
        return assemble(ROWS, use.result.shape, (rows, use.on_values(values, fill=0)[: len(rows)]), use.result.device)
    if use.call.operator.name != "mean":
        return use.dense(use.on_values(values, fill=0))
    total = apply("sum", Array._wrap(padded(values.astype(float64), 0), use.result.device), axis=axes)
    with np.errstate(all="ignore"):
        return use.dense(host(total) / math.prod(array._spec.shape[axis] for axis in axes))


@rule("sum", "mean", "norm")
def _reduction(at: Any, stype: str) -> Form | None:
    return None if stype == DENSE else Form(DENSE, _reduce)


def _square_sum_gradient(use: Use, cotangent: Any, position: int) -> Any:
    """Twice the value times the cotangent, which is 0 outside the rows of either."""
    array, axes = use.inputs[0], _axes(use)
    kept = [1 if axis in axes else extent for axis, extent in enumerate(array._spec.shape)]
    if isinstance(cotangent, SparseRows):
        if 0 in axes:
            return NotImplemented
        rows, factors = host(cotangent.rows), host(cotangent.values)
        values, factors = take_rows(array, rows), factors.reshape(len(rows), *kept[1:])
    else:
        (rows, values), factors = array._parts(), host(cotangent).reshape(kept)
        factors = factors if 0 in axes else factors[rows]
    with np.errstate(all="ignore"):
        return use.rows_gradient(0, rows, 2 * values * factors)


@rule("_square_sum")
def _square_sum(at: Any, stype: str) -> Form | None:
    if stype != ROWS:
        return _reduction(at, stype)
    keeps_rows = at.keepdims and at.axis == (1,) and not at.exclude
    return Form(ROWS if keeps_rows else DENSE, _reduce, _square_sum_gradient, rows_for=(0,))


def _count_stored(use: Use) -> Array:
    starts, columns, _ = use.inputs[0]._parts()
    if use.at.axis is None:
        return use.dense(starts[-1:].copy())
    return use.dense(np.diff(starts) if use.at.axis % 2 else np.bincount(columns, minlength=use.result.shape[0]))


@rule("_contrib_getnnz")
def _counting(at: Any, stype: str) -> Form | None:
    return Form(DENSE, _count_stored, lambda *_: None) if stype == CSR else None
