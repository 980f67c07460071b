"""Random arrays of any storage type. A csr matrix costs only what it stores."""

import itertools
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.test_utils._samples import Modifier, Shape, assign_each

__all__ = [
    *("create_sparse_array", "create_sparse_array_zd", "rand_ndarray", "rand_sparse_ndarray"),
    "shuffle_csr_column_indices",
]


def _stored_places(shape: Shape, density: float, distribution: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns that a CSR matrix stores. Under "powerlaw", each row has twice as many as the one before."""
    rows, columns = shape
    wanted = round(density * rows * columns)
    if distribution in (None, "uniform"):
        generator = np.random.default_rng(np.random.randint(1 << 31))  # its `choice` does not list every place
        return np.divmod(np.sort(generator.choice(rows * columns, wanted, replace=False)), max(columns, 1))
    if distribution != "powerlaw":
        raise ValueError(f"the distribution must be 'uniform' or 'powerlaw', not {distribution!r}")
    if wanted < 2 * rows:
        raise ValueError(f"a power law needs two elements a row, and the density {density} gives fewer")
    extra = np.minimum(2.0 ** np.minimum(np.arange(rows), 62), columns) - 1  # beyond the one that every row has
    lengths = 1 + np.clip(wanted - rows - (np.cumsum(extra) - extra), 0, extra)
    row_of_each = np.repeat(np.arange(rows), lengths.astype(int))
    return row_of_each, np.arange(len(row_of_each)) - (np.cumsum(lengths) - lengths).astype(int)[row_of_each]


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Any = None,
) -> tuple[Any, tuple[Any, ...]]:
    """A sparse array, and its parts: (values, indices) for "row_sparse", and (indptr, indices, data) for "csr".

    Stored values are uniform in [0, 1), or all `data_init`, and then go through `modifier_func`.
    """
    density = np.random.random() if density is None else density
    dtype = dtype or np.float32
    if not 0 <= density <= 1:
        raise ValueError(f"the density must be between 0 and 1, not {density}")

    def draw(*extents: int) -> np.ndarray:
        values = np.random.random(extents) if data_init is None else np.full(extents, data_init)
        return assign_each(values.astype(dtype), modifier_func)

    if stype == "row_sparse":
        if distribution not in (None, "uniform"):
            raise ValueError(f"the rows of a row_sparse array are drawn uniformly, not by {distribution!r}")
        chosen = np.flatnonzero(np.random.random(shape[0]) < density) if rsp_indices is None else np.sort(rsp_indices)
        parts = draw(len(chosen), *shape[1:]), chosen.astype(np.int64)
        return nd.sparse.row_sparse_array(parts, shape=tuple(shape), ctx=ctx, dtype=dtype), parts
    if stype != "csr":
        raise ValueError(f"stype must be 'row_sparse' or 'csr', not {stype!r}")
    rows, columns = _stored_places(shape, density, distribution)
    if shuffle_csr_indices:
        columns = columns[np.lexsort((np.random.random(len(rows)), rows))]
    starts = np.searchsorted(rows, np.arange(shape[0] + 1))
    matrix = nd.sparse.csr_matrix((draw(len(rows)), columns, starts), shape=tuple(shape), ctx=ctx, dtype=dtype)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Any = None,
) -> Any:
    """A dense array that is uniform in [-1, 1), or one from `rand_sparse_ndarray`."""
    if stype == "default":
        values = assign_each(np.random.uniform(-1, 1, shape), modifier_func)
        return nd.array(values, ctx=ctx, dtype=dtype or np.float32)
    return rand_sparse_ndarray(
        shape, stype, density, dtype, distribution, None, None, modifier_func, shuffle_csr_indices, ctx
    )[0]


def create_sparse_array(
    shape: Shape,
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """The array of `rand_sparse_ndarray` alone."""
    return rand_sparse_ndarray(
        shape, stype, density, dtype, None, data_init, rsp_indices, modifier_func, shuffle_csr_indices
    )[0]


def create_sparse_array_zd(
    shape: Shape,
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """`create_sparse_array`, with the density third."""
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Put the column indices of each row of a SciPy CSR matrix in a random order. The values stay where they are."""
    for start, stop in itertools.pairwise(csr.indptr):
        np.random.shuffle(csr.indices[start:stop])
