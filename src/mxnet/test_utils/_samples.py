"""Random shapes and arrays, drawn from NumPy's global generator, and NumPy references for common operations."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd

__all__ = [
    *("rand_coord_2d", "rand_shape_2d", "rand_shape_3d", "rand_shape_nd", "random_sample"),
    *("random_arrays", "random_uniform_arrays"),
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
