"""Random shapes and arrays, drawn from NumPy's global generator, and NumPy references for common operations."""

import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd

__all__ = [
    *("rand_coord_2d", "rand_shape_2d", "rand_shape_3d", "rand_shape_nd", "random_sample"),
    *("rand_ndarray", "random_arrays", "random_uniform_arrays"),
    *("create_sparse_array", "create_sparse_array_zd", "rand_sparse_ndarray", "shuffle_csr_column_indices"),
    *("create_2d_np_tensor", "create_2d_tensor", "create_vector", "get_identity_mat", "get_identity_mat_batch"),
    *("assign_each", "assign_each2", "collapse_sum_like", "np_reduce"),
]

Shape = Sequence[int]
Modifier = Callable[[Any], Any] | None


def _shape_within(limits: Shape, allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, limit + 1)) for limit in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    return _shape_within((dim0, dim1), allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    return _shape_within((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """`num_dim` extents, each at most `dim`."""
    return _shape_within((dim,) * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    return int(np.random.randint(x_low, x_high)), int(np.random.randint(y_low, y_high))


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` members, without replacement."""
    return random.sample(list(population), k)


def random_arrays(*shapes: Shape) -> Any:
    """Standard normal float32 NumPy arrays: one for one shape, and otherwise a list."""
    drawn = [np.random.standard_normal(shape).astype(np.float32) for shape in shapes]
    return drawn[0] if len(drawn) == 1 else drawn


def random_uniform_arrays(*shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: Any = np.float32) -> list[Any]:
    """A list of uniform NumPy arrays, one for each shape."""
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def assign_each(the_input: Any, function: Modifier) -> np.ndarray:
    """`function` of each element, in the input's dtype."""
    values = np.array(the_input)
    return values if function is None else np.vectorize(function, otypes=[values.dtype])(values)


def assign_each2(input1: Any, input2: Any, function: Callable[[Any, Any], Any] | None) -> np.ndarray:
    """`function` of each pair of elements, in the first input's dtype."""
    values = np.array(input1)
    return values if function is None else np.vectorize(function, otypes=[values.dtype])(values, input2)


def _stored_places(shape: Shape, density: float, distribution: str | None) -> np.ndarray:
    """Which elements of a CSR matrix are stored. Under "powerlaw", each row has twice as many as the one before."""
    rows, columns = shape
    wanted = round(density * rows * columns)
    if distribution in (None, "uniform"):
        return (np.random.permutation(rows * columns) < wanted).reshape(rows, columns)
    if distribution != "powerlaw":
        raise ValueError(f"the distribution must be 'uniform' or 'powerlaw', not {distribution!r}")
    if wanted < 2 * rows:
        raise ValueError(f"a power law needs two elements a row, and the density {density} gives fewer")
    extra = np.minimum(2.0 ** np.minimum(np.arange(rows), 62), columns) - 1  # beyond the one that every row has
    lengths = 1 + np.clip(wanted - rows - (np.cumsum(extra) - extra), 0, extra)
    return np.arange(columns) < lengths[:, None]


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
    stored = _stored_places(shape, density, distribution)
    rows, columns = np.nonzero(stored)
    if shuffle_csr_indices:
        columns = columns[np.lexsort((np.random.random(len(rows)), rows))]
    starts = np.concatenate([[0], np.cumsum(stored.sum(axis=1))])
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


def create_vector(size: int, dtype: Any = np.int64) -> Any:
    """0, 1, … as an array."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """A matrix whose elements are their row's index."""
    return create_vector(rows, dtype).reshape(rows, 1).broadcast_to((rows, columns))


def get_identity_mat(size: int) -> Any:
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> Any:
    """Two identity matrices, stacked."""
    return nd.stack(nd.eye(size), nd.eye(size))


def np_reduce(dat: np.ndarray, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """A reduction over several axes, or with None over all, from a function that reduces one."""
    axes = range(dat.ndim) if axis is None else [one % dat.ndim for one in np.atleast_1d(axis)]
    for one in sorted(axes, reverse=True):
        dat = np.expand_dims(numpy_reduce_func(dat, axis=one), one)
    return dat if keepdims else dat.squeeze(tuple(axes))


def collapse_sum_like(a: np.ndarray, shape: Shape) -> np.ndarray:
    """Sum `a` over the axes along which an array of `shape` was broadcast to it."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(axis=tuple(axis for axis, extent in enumerate(padded) if extent == 1)).reshape(shape)


def create_2d_np_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """`create_2d_tensor`, as an `mx.np` array."""
    return create_2d_tensor(rows, columns, dtype).as_np_ndarray()


def shuffle_csr_column_indices(csr: Any) -> None:
    """Put the column indices of each row of a SciPy CSR matrix in a random order. The values stay where they are."""
    for start, stop in itertools.pairwise(csr.indptr):
        np.random.shuffle(csr.indices[start:stop])
