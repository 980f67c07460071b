"""Matrices in compressed sparse row form."""

from typing import Any

import numpy as np

from glueball.backends import Device
from glueball.core.dtypes import float32, int64
from glueball.core.errors import InvalidValue
from glueball.formats import params
from glueball.runtime.rows import coalesce
from glueball.runtime.sparse.arrays import CLASSES, CSR, DENSE, Csr, as_stype, assemble, empty_parts
from mxnet._frontend.imperative import apply, is_tracked
from mxnet.context import Context, device_of
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse_base import BaseSparseNDArray, checked, values_of

__all__ = ["CSRNDArray", "csr_matrix"]


class CSRNDArray(BaseSparseNDArray, Csr):
    """A matrix whose row `i` holds `data[indptr[i]:indptr[i + 1]]` in the columns that `indices` gives there."""

    __slots__ = ()

    @classmethod
    def _of(cls, stored: params.Sparse, device: Device) -> "CSRNDArray":
        return assemble(CSR, stored.shape, cls._canonical(stored), device)

    @staticmethod
    def _canonical(stored: params.Sparse) -> tuple[np.ndarray, ...]:
        _, (height, width), values, (starts, columns) = stored
        if height * width >= 1 << 63:
            raise InvalidValue(f"a matrix of shape {stored.shape} has more elements than 64 bits can count")
        keys = np.repeat(np.arange(height) * width, np.diff(starts)) + columns
        if (keys[1:] > keys[:-1]).all() or len(np.unique(keys)) == len(keys):
            return starts, columns, values
        keys, values = coalesce(keys, values)
        return np.searchsorted(keys, np.arange(height + 1) * width), keys % width, values

    @property
    def indptr(self) -> NDArray:
        """A copy of the positions in `data` at which the rows start, and of its length."""
        return self._index_array(0)

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        import scipy.sparse

        starts, columns, values = self._parts()
        return scipy.sparse.csr_matrix((values, columns, starts), self.shape, copy=True)

    def __getitem__(self, key: Any) -> Any:
        """A row number or a slice of rows gives a csr matrix; any other key gives a dense array."""
        if not isinstance(key, (int, np.integer, slice)):
            return self.tostype(DENSE)[key]
        if isinstance(key, slice) and key == slice(None):
            return self
        try:
            rows = np.array(range(self.shape[0])[key], int64, ndmin=1)
        except IndexError:
            raise IndexError(f"there is no row {key} in a matrix of shape {self.shape}") from None
        if not is_tracked(self):  # an operator would be traced for each count of rows
            return self._take_rows(rows)
        return apply("take", NDArray, self, NDArray._wrap(rows, self._spec.device))


CSRNDArray.__module__ = "mxnet.ndarray.sparse"  # where MXNet looks for it when it reads our pickles
CLASSES[CSR] = CSRNDArray


def _from_parts(shape: tuple[int, ...], parts: tuple[np.ndarray, ...], dtype: Any) -> params.Sparse:
    return params.Sparse(CSR, shape, values_of(parts[2], dtype), parts[:2])


def _require_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or min(shape) < 0:
        raise InvalidValue(f"a csr array has two axes, so it cannot have the shape {shape}")


def _from_scipy(matrix: Any, dtype: Any) -> params.Sparse:
    matrix = matrix.tocsr(copy=True)
    checked(params.Sparse(CSR, matrix.shape, matrix.data, (matrix.indptr, matrix.indices)))  # SciPy trusts its users
    matrix.sum_duplicates()
    return _from_parts(matrix.shape, (matrix.indptr, matrix.indices, matrix.data), dtype)


def _from_tuple(items: tuple[Any, ...], shape: Any, dtype: Any) -> params.Sparse:
    if all(isinstance(extent, (int, np.integer)) for extent in items):
        _require_matrix(found := tuple(map(int, items)))
        return _from_parts(found, empty_parts(CSR, found, float32), dtype)
    if len(items) == 2 and isinstance(items[1], tuple) and len(items[1]) == 2:
        import scipy.sparse

        places = tuple(values_of(part, int64) for part in items[1])
        return _from_scipy(scipy.sparse.coo_matrix((values_of(items[0], dtype), places), shape), dtype)
    if len(items) != 3:
        raise ValueError("a csr matrix is made from (data, indices, indptr), (data, (row, col)) or (rows, columns)")
    values, columns, starts = values_of(items[0], dtype), values_of(items[1], int64), values_of(items[2], int64)
    if shape is None and not columns.size:
        raise ValueError("a csr matrix without values needs a shape")
    found = (starts.size - 1, int(columns.max()) + 1) if shape is None else tuple(map(int, shape))
    return checked(params.Sparse(CSR, found, values, (starts, columns)))


def csr_matrix(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> CSRNDArray:
    """A csr matrix from (data, indices, indptr), (data, (row, col)), a shape, or any dense or SciPy matrix.

    Values that share a place are summed.
    """
    if isinstance(arg1, tuple):
        stored = _from_tuple(arg1, shape, dtype)
    elif isinstance(arg1, BaseSparseNDArray):
        _require_matrix(arg1.shape)
        stored = _from_parts(arg1.shape, as_stype(arg1, CSR)._parts(), dtype)
    elif hasattr(arg1, "tocsr"):
        stored = _from_scipy(arg1, dtype)
    else:
        dense = values_of(arg1, dtype)
        _require_matrix(dense.shape)
        stored = _from_parts(dense.shape, Csr._compress(dense), None)
    if shape is not None and tuple(shape) != stored.shape:
        raise ValueError(f"the data has shape {stored.shape}, not the given {tuple(shape)}")
    return CSRNDArray._of(stored, device_of(ctx))
