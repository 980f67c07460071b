"""Matrices in compressed sparse row form."""

import io
from collections.abc import Hashable
from typing import Any

import numpy as np

from glueball.backends import CPU, Device
from glueball.core.dtypes import as_dtype, float32, int64
from glueball.formats import params
from glueball.runtime.array import UNSTAMPED, Spec
from glueball.runtime.state import state
from mxnet.base import MXNetError
from mxnet.context import Context, device_of
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse import BaseSparseNDArray, _values_of, cast_storage

__all__ = ["CSRNDArray", "csr_matrix"]


def _compressed(dense: np.ndarray) -> params.Sparse:
    if dense.ndim != 2:
        raise MXNetError(f"a csr array has two axes, so it cannot have the shape {dense.shape}")
    rows, columns = np.nonzero(dense)
    starts = np.searchsorted(rows, np.arange(len(dense) + 1))
    return params.Sparse("csr", dense.shape, dense[rows, columns], (starts, columns))


class CSRNDArray(BaseSparseNDArray):
    """A matrix whose row `i` holds `data[indptr[i]:indptr[i + 1]]` in the columns that `indices` gives there.

    Operators work on a dense copy, made when one first asks. If that is written to, it is compressed again.
    """

    __slots__ = ("_columns", "_dense", "_in_step", "_starts", "_values")
    _columns: np.ndarray
    _dense: np.ndarray | None
    _in_step: tuple[Hashable, Hashable]  # the stamps of the dense copy and of the values, when they last agreed
    _starts: np.ndarray
    _values: NDArray

    @classmethod
    def _of(cls, parts: params.Sparse, device: Device) -> "CSRNDArray":
        array = object.__new__(cls)
        array._become(parts, device)
        return array

    def _become(self, parts: params.Sparse, device: Device) -> None:
        self._spec = Spec.of(parts.shape, parts.values.dtype, device)
        self._base, self._entry, self._version, self._dense = None, None, UNSTAMPED, None
        self._keep(parts)

    def _keep(self, parts: params.Sparse) -> None:
        self._starts, self._columns = (part.astype(int64, copy=False) for part in parts.indices)
        self._values = NDArray._wrap(np.ascontiguousarray(parts.values), self._spec.device)

    def _adopt(self, data: np.ndarray, device: Device) -> None:
        self._become(_compressed(data if data.size or data.ndim == 2 else data.reshape(0, 0)), device)

    def _stored(self) -> params.Sparse:
        if self._dense is not None and self._stamp() != self._in_step[0]:
            self._keep(_compressed(self._dense))
            self._in_step = self._stamp(), self._values._stamp()
        return params.Sparse("csr", self.shape, self._values._data, (self._starts, self._columns))

    @property
    def _data(self) -> np.ndarray:
        if self._dense is None or self._values._stamp() != self._in_step[1]:
            dense = np.zeros(self.shape, self._spec.dtype)
            dense[np.repeat(np.arange(len(dense)), np.diff(self._starts)), self._columns] = self._values._data
            self._touch()
            self._dense, self._in_step = dense, (self._stamp(), self._values._stamp())
        return self._dense

    @property
    def stype(self) -> str:
        return "csr"

    @property
    def data(self) -> NDArray:
        """The stored values, row after row. Writing to them changes this matrix."""
        self._stored()
        return self._values

    @property
    def indices(self) -> NDArray:
        """A copy of the stored values' columns."""
        return NDArray._wrap(self._stored().indices[1].copy(), self._spec.device)

    @property
    def indptr(self) -> NDArray:
        """A copy of the positions in `data` at which the rows start, and of its length."""
        return NDArray._wrap(self._stored().indices[0].copy(), self._spec.device)

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        import scipy.sparse

        _, shape, values, (starts, columns) = self._stored()
        return scipy.sparse.csr_matrix((values, columns, starts), shape, copy=True)

    def _is_recorded(self) -> bool:
        return state.recorder is not None or (state.recording and self._entry is not None)

    def _take_rows(self, rows: np.ndarray) -> "CSRNDArray":
        _, shape, values, (starts, columns) = self._stored()
        counts = starts[rows + 1] - starts[rows]
        new_starts = np.concatenate([[0], np.cumsum(counts)])
        kept = np.repeat(starts[rows] - new_starts[:-1], counts) + np.arange(new_starts[-1])
        parts = params.Sparse("csr", (len(rows), shape[1]), values[kept], (new_starts, columns[kept]))
        return self._of(parts, self._spec.device)

    def __getitem__(self, key: Any) -> Any:
        """A row number or a slice of rows gives a csr matrix; any other key gives a dense array."""
        if self._is_recorded() or not isinstance(key, (int, np.integer, slice)):
            return NDArray.copy(self)[key]
        if isinstance(key, slice) and key == slice(None):
            return self
        try:
            return self._take_rows(np.array(range(self.shape[0])[key], int64, ndmin=1))
        except IndexError:
            raise IndexError(f"there is no row {key} in a matrix of shape {self.shape}") from None

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if self._is_recorded() or (not copy and as_dtype(dtype) == self._spec.dtype):
            return super().astype(dtype, copy)
        return csr_matrix(self, ctx=self.context, dtype=dtype)

    def copy(self) -> Any:
        return self.copyto(self.context)

    def copyto(self, other: NDArray | Context) -> Any:
        """Copy into an array of the same shape, sparse or dense; or into a new csr matrix on a context."""
        if isinstance(other, Context) and not self._is_recorded():
            return csr_matrix(self, ctx=other)
        return super().copyto(other)

    def tostype(self, stype: str) -> Any:
        """A copy of that storage type."""
        return cast_storage(self, stype)

    def check_format(self, full_check: bool = True) -> None:
        """Raise `MXNetError` if the parts do not make a matrix of this shape."""
        _checked(self._stored())

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {self.shape[0]}x{self.shape[1]} @{self.context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        pickled = io.BytesIO()
        params.write_one(pickled, self._stored(), np_shape=False)
        return type(self), (None,), {"handle": bytearray(pickled.getvalue()), "device": tuple(self._spec.device)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        parts = params.read_one(pickled["handle"], "the pickle")
        if not (isinstance(parts, params.Sparse) and parts.stype == "csr"):
            raise MXNetError("the pickle holds another kind of array in place of a csr matrix")
        self._become(parts, Device(*pickled.get("device", CPU)))


CSRNDArray.__module__ = "mxnet.ndarray.sparse"  # where MXNet looks for it when it reads our pickles


def _checked(parts: params.Sparse) -> params.Sparse:
    if fault := params.sparse_fault(parts):
        raise MXNetError(fault)
    return parts


def _from_scipy(matrix: Any, dtype: Any) -> params.Sparse:
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    return params.Sparse("csr", matrix.shape, _values_of(matrix.data, dtype), (matrix.indptr, matrix.indices))


def _from_tuple(items: tuple[Any, ...], shape: Any, dtype: Any) -> params.Sparse:
    import scipy.sparse

    if len(items) == 2 and all(isinstance(extent, (int, np.integer)) for extent in items):
        return _from_scipy(scipy.sparse.csr_matrix(items, dtype=float32), dtype)
    if len(items) == 2 and isinstance(items[1], tuple) and len(items[1]) == 2:
        places = tuple(_values_of(part, int64) for part in items[1])
        return _from_scipy(scipy.sparse.coo_matrix((_values_of(items[0], dtype), places), shape), dtype)
    if len(items) != 3:
        raise ValueError("a csr matrix is made from (data, indices, indptr), (data, (row, col)) or (rows, columns)")
    values, columns, starts = _values_of(items[0], dtype), _values_of(items[1], int64), _values_of(items[2], int64)
    if shape is None and not columns.size:
        raise ValueError("a csr matrix without values needs a shape")
    found = (starts.size - 1, int(columns.max()) + 1) if shape is None else tuple(map(int, shape))
    return _checked(params.Sparse("csr", found, values, (starts, columns)))


def csr_matrix(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> CSRNDArray:
    """A csr matrix from (data, indices, indptr), (data, (row, col)), a shape, or any dense or SciPy matrix."""
    if isinstance(arg1, tuple):
        parts = _from_tuple(arg1, shape, dtype)
    elif isinstance(arg1, CSRNDArray):
        parts = arg1._stored()._replace(values=_values_of(arg1.data, dtype))
    elif hasattr(arg1, "tocsr"):
        parts = _from_scipy(arg1, dtype)
    else:
        parts = _compressed(_values_of(arg1, dtype))
    if shape is not None and tuple(shape) != parts.shape:
        raise ValueError(f"the data has shape {parts.shape}, not the given {tuple(shape)}")
    return CSRNDArray._of(parts, device_of(ctx))
