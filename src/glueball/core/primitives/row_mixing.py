"""Weighted sums of a table's rows, which is what interpolating all channels at computed places comes to.

`indices` and `weights` are (results, taps) and spell a sparse matrix. The three forms are each other's gradients,
and none builds the (results, taps, width) array that a gather would.
"""

from typing import Any

import numpy as np

from glueball.core.extents import Extent
from glueball.core.primitives.indexing import check_indices
from glueball.core.tensor import Primitive, Tensor

_CHUNK_ELEMENTS = 1 << 16  # gathered rows should still be in the cache when they are used


def sparse_rows(weights: np.ndarray, indices: np.ndarray, counts: np.ndarray, height: int) -> Any:
    """The SciPy matrix whose row `i` has the next `counts[i]` of the weights, in the columns `indices`."""
    from scipy.sparse import csr_array

    check_indices(indices, height)  # SciPy would read out of bounds
    starts = np.concatenate([[0], np.cumsum(counts)])
    return csr_array((weights.ravel(), indices.ravel(), starts), shape=(len(counts), height))


def _matrix(indices: np.ndarray, weights: np.ndarray, height: int) -> Any:
    return sparse_rows(weights, indices, np.full(len(indices), indices.shape[1]), height)


def _row_products(table: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    check_indices(indices, len(table))
    table, result = np.ascontiguousarray(table), np.empty(indices.shape, table.dtype)
    step = max(_CHUNK_ELEMENTS // max(indices.shape[1] * table.shape[1], 1), 1)
    for start in range(0, len(indices), step):
        chunk = slice(start, start + step)
        np.einsum("rtw,rw->rt", table.take(indices[chunk], 0), rows[chunk], out=result[chunk])
    return result


MIX_ROWS = Primitive(
    "mix_rows",
    lambda table, indices, weights: ((indices.shape[0], table.shape[1]), table.dtype),
    lambda table, indices, weights: _matrix(indices, weights, len(table)) @ table,
    lambda g, out, table, indices, weights: (
        spread_rows(g, indices, weights, table.shape[0]),
        None,
        row_products(table, indices, g),
    ),
)
SPREAD_ROWS = Primitive(
    "spread_rows",
    lambda rows, indices, weights, height: ((height, rows.shape[1]), rows.dtype),
    lambda rows, indices, weights, height: _matrix(indices, weights, height).T @ rows,
    lambda g, out, rows, indices, weights, height: (
        mix_rows(g, indices, weights),
        None,
        row_products(g, indices, rows),
    ),
)
ROW_PRODUCTS = Primitive(
    "row_products",
    lambda table, indices, rows: (indices.shape, table.dtype),
    _row_products,
    lambda g, out, table, indices, rows: (
        spread_rows(rows, indices, g, table.shape[0]),
        None,
        mix_rows(table, indices, g),
    ),
)


def mix_rows(table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Row `r` is the sum over `t` of `weights[r, t] * table[indices[r, t]]`, in float32 or float64."""
    return MIX_ROWS.bind(table, indices, weights)


def spread_rows(rows: Tensor, indices: Tensor, weights: Tensor, height: Extent) -> Tensor:
    """The transpose of `mix_rows`: a table of zeros, plus `weights[r, t] * rows[r]` in row `indices[r, t]`."""
    return SPREAD_ROWS.bind(rows, indices, weights, height=height)


def row_products(table: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """Element `[r, t]` is the dot product of `table[indices[r, t]]` and `rows[r]`."""
    return ROW_PRODUCTS.bind(table, indices, rows)
