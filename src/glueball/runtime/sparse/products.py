"""Products in which one factor is a csr matrix."""

import math
from typing import Any

import numpy as np

from glueball.backends.sparse import csr_product, tiled, transposed, transposed_csr_product
from glueball.runtime.array import Array
from glueball.runtime.rows import compacted, densified, host, take_rows
from glueball.runtime.sparse.arrays import CSR, DENSE, ROWS, Csr, RowSparse, assemble
from glueball.runtime.sparse.forms import Form, Use, apply, rule


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _times(matrix: Csr, table: Array) -> np.ndarray:
    """`matrix @ table`, for a dense or row-sparse table."""
    starts, columns, weights = matrix._parts()
    if isinstance(table, RowSparse) and not table._settled()._is_full:
        rows, columns = compacted(columns)
        return csr_product(starts, columns, weights, _flat(take_rows(table, rows)))
    return csr_product(starts, columns, weights, _flat(host(table)))


def _transposed_times(matrix: Csr, table: Array) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `matrix.T @ table` that the matrix reaches, and their values."""
    starts, columns, weights = matrix._parts()
    factor, height = _flat(host(table)), matrix._spec.shape[1]
    if height * factor.shape[1] <= 4 * len(columns):  # the whole product is cheaper than renumbering the columns
        whole, reached = transposed_csr_product(starts, columns, weights, factor, height)
        rows = np.flatnonzero(reached)
        return rows, whole if len(rows) == height else whole.take(rows, 0)
    rows, places = compacted(columns)
    return rows, transposed_csr_product(starts, places, weights, factor, len(rows))[0]


def _transposed_times_dense(matrix: Csr, table: Array) -> np.ndarray:
    starts, columns, weights = matrix._parts()
    return transposed_csr_product(starts, columns, weights, _flat(host(table)), matrix._spec.shape[1])[0]


def _matrix_of(array: Array, contract_first: bool) -> Array:
    """A factor with the contracted axis first."""
    if contract_first or len(array._spec.shape) == 1:
        return array
    *others, last = array._spec.shape
    return apply("transpose", Array._view_of(array, array._data.reshape(math.prod(others), last)))


def _csr_first(use: Use) -> Array:
    matrix, table = use.inputs[0], _matrix_of(use.inputs[1], not use.at.transpose_b)
    if not use.at.transpose_a:
        return use.dense(_times(matrix, table))
    if use.at.forward_stype == DENSE:
        return use.dense(_transposed_times_dense(matrix, table))
    rows, values = _transposed_times(matrix, table)
    return assemble(ROWS, use.result.shape, (rows, values.reshape(len(rows), *use.result.shape[1:])), use.result.device)


def _csr_first_gradient(use: Use, cotangent: Any, position: int) -> Any:
    if position == 0:
        return NotImplemented  # every element of the matrix has a gradient, stored or not
    matrix, spec, at = use.inputs[0], use.inputs[1]._spec, use.at
    if not at.transpose_a and not at.transpose_b:
        return use.rows_gradient(1, *_transposed_times(matrix, densified(cotangent)))
    values = (_times if at.transpose_a else _transposed_times_dense)(matrix, densified(cotangent))
    return Array._wrap((transposed(values) if at.transpose_b else values).reshape(spec.shape), spec.device)


def _csr_second(use: Use) -> Array:
    """`x @ matrix` is the transpose of `matrix.T @ x.T`."""
    table, matrix = _matrix_of(use.inputs[0], use.at.transpose_a), use.inputs[1]
    if use.at.transpose_b:
        return use.dense(transposed(_times(matrix, table)))
    if use.at.forward_stype not in (None, CSR) or len(use.result.shape) != 2:
        return use.dense(transposed(_transposed_times_dense(matrix, table)))
    columns, values = _transposed_times(matrix, table)
    height = use.result.shape[0]
    parts = np.arange(height + 1) * len(columns), tiled(columns, height), transposed(values).reshape(-1)
    return assemble(CSR, use.result.shape, parts, use.result.device)


def _csr_second_gradient(use: Use, cotangent: Any, position: int) -> Any:
    if position == 1:
        return NotImplemented
    spec, table = use.inputs[0]._spec, _matrix_of(densified(cotangent), contract_first=False)
    values = (_transposed_times_dense if use.at.transpose_b else _times)(use.inputs[1], table)
    return Array._wrap((values if use.at.transpose_a else transposed(values)).reshape(spec.shape), spec.device)


@rule("dot")
def _dot(at: Any, lhs: str, rhs: str) -> Form | None:
    plain = not at.transpose_a and not at.transpose_b
    if lhs == CSR and rhs != CSR:
        stype = at.forward_stype or (ROWS if at.transpose_a and not at.transpose_b else DENSE)
        return Form(stype, _csr_first, _csr_first_gradient, rows_for=(1,) if plain else ())
    if (lhs, rhs) == (DENSE, CSR):
        return Form(at.forward_stype or (DENSE if at.transpose_a else CSR), _csr_second, _csr_second_gradient)
    if at.forward_stype in (None, DENSE):
        return None
    return Form(at.forward_stype, lambda use: NotImplemented)


def _fully_connected(use: Use) -> Array:
    data, weight, *bias = use.inputs
    product = apply("dot", data, weight, transpose_b=True)
    return apply("broadcast_add", product, apply("Reshape", bias[0], shape=(1, -1))) if bias else product


@rule("FullyConnected")
def _layer(at: Any, data: str, weight: str, bias: str = DENSE) -> Form | None:
    return Form(DENSE, _fully_connected, is_composed=True) if data == CSR and weight != CSR else None
