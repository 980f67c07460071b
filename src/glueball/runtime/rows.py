"""Working on some rows of a table, at a cost that does not depend on its height. Row numbers are in host memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glueball.backends.sparse import csr_product, read_rows, write_rows
from glueball.core.dtypes import int64
from glueball.runtime.array import Array, SparseRows

_MARKS_PER_ROW = 32  # up to this, marking rows in a table of flags is quicker than sorting them


def host(array: Array) -> np.ndarray:
    """The elements, not to be written to. Only another device's are copied."""
    return np.asarray(array._data)


def padded(values: np.ndarray, fill: Any) -> np.ndarray:
    """A copy, lengthened to a round count, so that few shapes are ever traced."""
    step = 1 << max(len(values).bit_length() - 3, 3)
    result = np.empty((max(-(-len(values) // step), 1) * step, *values.shape[1:]), values.dtype)
    result[: len(values)], result[len(values) :] = values, fill
    return result


def _grouped(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stable order of the rows, the positions in it at which a new row begins, and those rows."""
    bits = len(rows).bit_length()
    if int(rows.max(initial=0)).bit_length() + bits < 64:  # sorting numbers is many times quicker than `argsort`
        packed = np.sort(rows << bits | np.arange(len(rows)))
        order, ascending = packed & ((1 << bits) - 1), packed >> bits
    else:
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return order, np.flatnonzero(is_first), ascending[is_first]


def compacted(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, ascending, and each given row's position among them."""
    bound = int(rows.max(initial=0)) + 1
    if bound <= _MARKS_PER_ROW * len(rows):
        is_used, positions = np.zeros(bound, bool), np.empty(bound, int64)
        is_used[rows] = True
        distinct = np.flatnonzero(is_used)
        positions[distinct] = np.arange(len(distinct))
        return distinct, positions.take(rows)
    (order, starts, distinct), places = _grouped(rows), np.empty(len(rows), int64)
    places[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    return distinct, places


def find(ascending: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position in `ascending`, and whether it is there at all."""
    places = np.searchsorted(ascending, rows)
    return places, ascending.take(places, mode="clip") == rows if len(ascending) else np.zeros(len(rows), bool)


def coalesce(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New arrays with the rows ascending and distinct. The values of a repeated row are summed."""
    if (rows[1:] > rows[:-1]).all():
        return rows.copy(), values.copy()
    order, starts, distinct = _grouped(rows.astype(int64, copy=False))
    if len(distinct) == len(rows):
        return distinct, read_rows(values, order)
    flat = values.reshape(len(rows), values.size // len(rows))
    summed = csr_product(np.append(starts, len(rows)), order, np.ones(len(rows), values.dtype), flat)
    return distinct, summed.reshape(len(distinct), *values.shape[1:])


def nonzero_rows(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(dense.any(axis=tuple(range(1, dense.ndim)))).astype(int64)
    return rows, dense[rows]


def joined(first: SparseRows, second: SparseRows) -> SparseRows:
    """The sum of two gradients."""
    device = first.values._spec.device
    rows, values = (Array._wrap(np.concatenate([host(a), host(b)]), device) for a, b in zip(first[:2], second[:2]))
    return SparseRows(rows, values, first.shape)


def densified(gradient: Array | SparseRows) -> Array:
    if not isinstance(gradient, SparseRows):
        return gradient
    spec = gradient.values._spec
    dense = Array._zeros(gradient.shape, spec.dtype, spec.device)
    put_rows(dense, *coalesce(host(gradient.rows), host(gradient.values)))
    return dense


def take_rows(table: Any, rows: np.ndarray) -> np.ndarray:
    """A copy of those rows of a dense or row-sparse table, in host memory."""
    if table._stype == "row_sparse":
        return table._rows_at(rows)
    return read_rows(table._data, rows)


def put_rows(table: Any, rows: np.ndarray, values: np.ndarray) -> None:
    """Write distinct rows. A row-sparse table stores all its rows from then on, as a weight does."""
    table = table._as_table() if table._stype == "row_sparse" else table
    whole = table._data if table._stype == "default" else host(table)
    try:
        write_rows(whole, rows, values)
        table._overwrite(whole)
    finally:
        table._touch()


@contextmanager
def gathered(gradient: SparseRows, tables: Sequence[Array]) -> Iterator[list[Array]]:
    """The gradient's values and each table's rows there, as dense arrays. Changes to the latter are written back.

    The gradient's rows are distinct. The last is repeated up to a round count.
    """
    rows, device = host(gradient.rows), gradient.values._spec.device
    places = padded(np.arange(len(rows)), len(rows) - 1) if len(rows) else rows
    parts = [Array._wrap(take_rows(table, rows[places]), device) for table in tables]
    stamps = [part._stamp() for part in parts]
    yield [Array._wrap(take_rows(gradient.values, places), device), *parts]
    for table, part, stamp in zip(tables, parts, stamps):
        if part._stamp() != stamp:
            put_rows(table, rows, host(part)[: len(rows)])
