"""Working on some rows of a table, at a cost that does not depend on its height."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from glueball.backends.interface import Data
from glueball.core.dtypes import convert
from glueball.runtime.array import Array, SparseRows


def coalesce(rows: Data, values: Data) -> tuple[Data, Data]:
    """New arrays with the rows ascending and distinct. The values of a repeated row are summed."""
    order = np.argsort(rows, kind="stable")
    distinct, starts = np.unique(rows[order], return_index=True)
    if len(distinct) == len(rows):
        return distinct, values[order]
    from scipy.sparse import csr_array  # its product is many times quicker than `np.add.reduceat`

    flat = values.reshape(len(rows), values.size // len(rows))
    flat = flat.astype(np.float32) if flat.dtype == np.float16 else flat
    selector = csr_array((np.ones(len(rows), flat.dtype), order, np.append(starts, len(rows))))
    summed = (selector @ flat).reshape(len(distinct), *values.shape[1:])
    return distinct, summed if summed.dtype == values.dtype else convert(summed, values.dtype)


def nonzero_rows(dense: Data) -> tuple[Data, Data]:
    rows = np.flatnonzero(dense.any(axis=tuple(range(1, dense.ndim)))).astype(np.int64)
    return rows, dense[rows]


@contextmanager
def gathered(gradient: SparseRows, tables: Sequence[Array]) -> Iterator[list[Array]]:
    """The gradient's values and each table's rows there, as dense arrays. Changes to the latter are written back.

    The gradient's rows are distinct. The last is repeated up to a round count, so that few shapes are ever traced.
    """
    rows, device = gradient.rows._data, gradient.values._spec.device
    step = 1 << max(len(rows).bit_length() - 3, 3)
    padded = np.minimum(np.arange(-(-len(rows) // step) * step), len(rows) - 1)
    parts = [Array._wrap(np.take(table._data, rows[padded], 0), device) for table in tables]
    stamps = [part._stamp() for part in parts]
    yield [Array._wrap(np.take(gradient.values._data, padded, 0), device), *parts]
    for table, part, stamp in zip(tables, parts, stamps):
        if part._stamp() != stamp:
            table._data[rows] = part._data[: len(rows)]
            table._touch()
