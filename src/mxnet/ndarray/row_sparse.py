"""Row-sparse arrays: tables of which only some rows are stored, such as the gradient of an embedding."""

from typing import Any

import numpy as np

from glueball.core.dtypes import float32, int64
from glueball.formats import params
from glueball.runtime.rows import coalesce
from glueball.runtime.sparse.arrays import CLASSES, ROWS, RowSparse, as_stype, assemble
from mxnet._frontend.imperative import apply
from mxnet.base import MXNetError
from mxnet.context import Context, device_of
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse_base import BaseSparseNDArray, checked, values_of


class RowSparseNDArray(BaseSparseNDArray, RowSparse):
    """An array that is zero outside the rows `indices`, where it holds `data`."""

    __slots__ = ()

    @staticmethod
    def _canonical(stored: params.Sparse) -> tuple[np.ndarray, ...]:
        return coalesce(stored.indices[0].astype(int64), stored.values)

    def retain(self, indices: NDArray, out: NDArray | None = None, name: str | None = None) -> Any:
        """A copy with only those of the rows `indices` that are stored."""
        return retain(self, indices, out, name)


RowSparseNDArray.__module__ = "mxnet.ndarray.sparse"  # where pickles look for it
CLASSES[ROWS] = RowSparseNDArray


def as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(int(extent) for extent in np.atleast_1d(shape))


def row_sparse_array(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> RowSparseNDArray:
    """A row-sparse array from a pair (data, indices), from a shape, or from any array. Repeated rows are summed."""
    if isinstance(arg1, tuple) and all(isinstance(extent, (int, np.integer)) for extent in arg1):
        found = as_shape(arg1)
        rows, values = np.empty(0, int64), values_of(np.empty((0, *found[1:]), float32), dtype)
    elif isinstance(arg1, tuple):
        if len(arg1) != 2:
            raise ValueError(f"a row-sparse array is made from (data, indices), not from {len(arg1)} items")
        values, rows = values_of(arg1[0], dtype), values_of(arg1[1], int64)
        if shape is None and not rows.size:
            raise ValueError("a row-sparse array without rows needs a shape")
        found = (int(rows.max()) + 1, *values.shape[1:]) if shape is None else as_shape(shape)
        values = values if values.size or rows.size else values.reshape(0, *found[1:])
    elif isinstance(arg1, BaseSparseNDArray):
        found, (rows, values) = arg1.shape, as_stype(arg1, ROWS)._parts()
        values = values_of(values, dtype)
    else:
        dense = np.atleast_1d(values_of(arg1, dtype))
        found, (rows, values) = dense.shape, RowSparse._compress(dense)
    if shape is not None and as_shape(shape) != found:
        raise ValueError(f"the data has shape {found}, not the given {as_shape(shape)}")
    stored = checked(params.Sparse(ROWS, found, values, (rows,)))
    return assemble(ROWS, found, RowSparseNDArray._canonical(stored), device_of(ctx))


def retain(data: Any = None, indices: Any = None, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
    """A copy of the row-sparse `data` that stores just the rows `indices`, or none if `data` stores none."""
    if not isinstance(data, RowSparseNDArray):
        raise MXNetError(f"retain takes a row-sparse array, not a {type(data).__name__}")
    if not isinstance(indices, NDArray):
        indices = NDArray._wrap(values_of(indices, int64), data._spec.device)
    return apply("_sparse_retain", NDArray, data, indices.as_in_context(data.context), out=out, name=name, **kwargs)
