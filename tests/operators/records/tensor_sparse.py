"""The operators that exist for sparse arrays, on dense ones. tests/sparse holds the sparse forms to these."""

import numpy as np

from support.records import floats, positive, record

MATRIX = floats(3, 4)

record("_scatter_plus_scalar", lambda x: x + 2, MATRIX, attrs={"scalar": 2})
record("_scatter_minus_scalar", lambda x: x - 2, MATRIX, attrs={"scalar": 2})
record("_scatter_elemwise_div", np.divide, MATRIX, positive(3, 4))
record("_sparse_retain", lambda x, rows: x * np.isin(range(3), rows)[:, None], MATRIX, np.array([2, 7, -1, 2, 0]))
for axis in (None, 0, 1):
    record(
        "_contrib_getnnz",
        lambda x, axis=axis: np.atleast_1d(np.count_nonzero(x, axis)),
        np.array([[0, 2, 3], [0, 0, 1]], "float32"),
        attrs={"axis": axis},
        result_dtype="int64",
        order=0,
    )
