"""Picking and joining the rows of sparse arrays."""

import math
from typing import Any

import numpy as np

from glueball.core.dtypes import int64
from glueball.core.errors import IndexOutOfRange
from glueball.core.primitives.indexing import INDEX_OUT_OF_RANGE
from glueball.ops.tensor.indexing import as_positions
from glueball.runtime.array import Array, SparseRows
from glueball.runtime.dispatch import run_function
from glueball.runtime.rows import compacted, find, host, padded, take_rows
from glueball.runtime.sparse.arrays import CSR, DENSE, ROWS, assemble
from glueball.runtime.sparse.forms import Form, Use, rule


def _positions(indices: Array, extent: int, mode: str) -> np.ndarray:
    """The rows that `take` reads, as a vector."""
    given = host(indices).ravel()
    positions = run_function(as_positions, [Array._wrap(padded(given, 0), indices._spec.device)], extent, mode)
    return host(positions)[: len(given)]


def _wanted_rows(use: Use) -> np.ndarray:
    rows = host(use.inputs[1]).astype(int64).ravel()
    return compacted(rows[(rows >= 0) & (rows < use.result.shape[0])])[0]


def _retain(use: Use) -> Array:
    array, rows = use.inputs[0], _wanted_rows(use)
    if not array._settled()._is_full and not len(array._keys()):  # else, absent rows are stored too, as in MXNet
        rows = rows[:0]
    return assemble(ROWS, use.result.shape, (rows, take_rows(array, rows)), use.result.device)


def _retain_gradient(use: Use, cotangent: Any, position: int) -> Any:
    if position == 1:
        return None
    wanted = _wanted_rows(use)
    if not isinstance(cotangent, SparseRows):
        return use.rows_gradient(0, wanted, take_rows(cotangent, wanted))
    rows = host(cotangent.rows)
    kept = find(wanted, rows)[1]
    return cotangent if kept.all() else use.rows_gradient(0, rows[kept], host(cotangent.values)[kept])


@rule("_sparse_retain")
def _retaining(at: Any, data: str, indices: str) -> Form | None:
    return Form(ROWS, _retain, _retain_gradient, rows_for=(0,)) if data == ROWS else None


def _look_up(use: Use) -> Array:
    return use.dense(take_rows(use.inputs[1], _positions(use.inputs[0], use.at.input_dim, "clip")))


def _look_up_gradient(use: Use, cotangent: Any, position: int) -> Any:
    if position == 0:
        return None
    if isinstance(cotangent, SparseRows):
        return NotImplemented
    return use.rows_gradient(1, _positions(use.inputs[0], use.at.input_dim, "clip"), host(cotangent))


@rule("Embedding")
def _embedding(at: Any, data: str, weight: str) -> Form | None:
    rows_for = (1,) if at.sparse_grad else ()
    if weight == ROWS:
        return Form(DENSE, _look_up, _look_up_gradient, rows_for)
    return Form(DENSE, rows_for=rows_for) if weight == DENSE else None


@rule("_contrib_SparseEmbedding")
def _sparse_embedding(at: Any, data: str, weight: str) -> Form | None:
    return Form(DENSE, _look_up if weight == ROWS else None, _look_up_gradient, rows_for=(1,))


def _take(use: Use) -> Any:
    matrix, indices = use.inputs
    height = matrix._spec.shape[0]
    if len(indices._spec.shape) != 1:
        return NotImplemented
    rows = _positions(indices, height, use.at.mode)
    if rows.size and not 0 <= rows.min() <= rows.max() < height:
        raise IndexOutOfRange(f"take: {INDEX_OUT_OF_RANGE} for a matrix of {height} rows")
    return matrix._take_rows(rows)


@rule("take")
def _taking(at: Any, array: str, indices: str) -> Form | None:
    return Form(CSR, _take) if (array, indices, at.axis) == (CSR, DENSE, 0) else None


def _block(use: Use, rows: slice, columns: slice) -> Array:
    height, width = use.inputs[0]._spec.shape
    block = use.inputs[0]._take_rows(np.arange(*rows.indices(height)))
    if use.result.shape[1] == width:
        return block
    starts, own, values = block._parts()
    first = columns.indices(width)[0]
    kept = np.flatnonzero((own >= first) & (own < first + use.result.shape[1]))
    parts = np.searchsorted(kept, starts), own[kept] - first, values[kept]
    return assemble(CSR, use.result.shape, parts, use.result.device)


@rule("slice")
def _slicing(at: Any, stype: str) -> Form | None:
    if stype != CSR or any(step not in (None, 1) for step in at.step or ()):
        return None
    rows, columns, *_ = *map(slice, at.begin, at.end), slice(None), slice(None)
    return Form(CSR, lambda use: _block(use, rows, columns))


@rule("slice_axis")
def _slicing_axis(at: Any, stype: str) -> Form | None:
    cuts = slice(at.begin, at.end), slice(None)
    return Form(CSR, lambda use: _block(use, *(cuts[::-1] if at.axis % 2 else cuts))) if stype == CSR else None


def _stack(use: Use) -> Array:
    starts, columns, values = zip(*(matrix._parts() for matrix in use.inputs))
    joined = np.cumsum(np.concatenate([[0], *map(np.diff, starts)]))
    parts = joined, np.concatenate(columns), np.concatenate(values).astype(use.result.dtype, copy=False)
    return assemble(CSR, use.result.shape, parts, use.result.device)


@rule("Concat")
def _joining(at: Any, *stypes: str) -> Form | None:
    return Form(CSR, _stack) if set(stypes) == {CSR} and at.dim in (0, -2) else None


@rule("shape_array", "size_array")
def _measuring(at: Any, stype: str) -> Form | None:
    def body(use: Use) -> Array:
        shape = use.inputs[0]._spec.shape
        return use.dense(np.array(shape if use.call.operator.name == "shape_array" else math.prod(shape)))

    return None if stype == DENSE else Form(DENSE, body, lambda *_: None)
