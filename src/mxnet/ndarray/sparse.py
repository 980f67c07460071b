"""Row-sparse arrays: tables of which only some rows are stored, such as the gradient of an embedding."""

import importlib
import io
from collections.abc import Hashable
from typing import Any

import numpy as np

from glueball.backends import CPU, Device
from glueball.core.dtypes import as_dtype, float32, int64
from glueball.formats import params
from glueball.runtime.array import UNSTAMPED, Array, SparseRows, Spec
from glueball.runtime.rows import coalesce, nonzero_rows
from glueball.runtime.state import state
from mxnet.base import MXNetError, numeric_types
from mxnet.context import Context, device_of
from mxnet.ndarray.ndarray import NDArray

__all__ = [
    "BaseSparseNDArray",
    "RowSparseNDArray",
    "array",
    "cast_storage",
    "empty",
    "retain",
    "row_sparse_array",
    "zeros",
]


class BaseSparseNDArray(NDArray):
    """The base of sparse arrays. Operators read their dense value, and give dense results."""

    __slots__ = ()

    @classmethod
    def _new(cls, data: Any, spec: Spec) -> Any:
        return NDArray._new(data, spec)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that is zero outside the rows `indices`, where it holds `data`.

    A dense copy is made when an operator first asks for one. If that is written to, the rows are found again in it.
    """

    __slots__ = ("_dense", "_dense_stamp", "_rows", "_values")
    _dense: np.ndarray | None
    _dense_stamp: tuple[Hashable, Hashable]  # of the dense copy and of the values, when they last agreed
    _rows: NDArray
    _values: NDArray

    @classmethod
    def _of(cls, rows: np.ndarray, values: np.ndarray, height: int, device: Device) -> "RowSparseNDArray":
        """Adopt distinct, ascending `rows` and their values."""
        array = object.__new__(cls)
        array._spec = Spec.of((height, *values.shape[1:]), values.dtype, device)
        array._base = array._entry = None
        array._store(rows, values)
        return array

    def _adopt(self, data: np.ndarray, device: Device) -> None:
        self._spec, self._base, self._entry = Spec.of(data.shape, data.dtype, device), None, None
        self._store(*nonzero_rows(data))

    def _store(self, rows: np.ndarray, values: np.ndarray) -> None:
        device = self._spec.device
        self._rows, self._values = NDArray._wrap(rows, device), NDArray._wrap(np.ascontiguousarray(values), device)
        self._dense, self._version = None, UNSTAMPED

    def _as_rows(self) -> SparseRows:
        if self._dense is not None and self._stamp() != self._dense_stamp[0]:
            dense, version = self._dense, self._version
            self._store(*nonzero_rows(dense))
            self._version = version
            self._remember(dense)
        return SparseRows(self._rows, self._values, self.shape)

    def _remember(self, dense: np.ndarray) -> None:
        self._dense, self._dense_stamp = dense, (self._stamp(), self._values._stamp())

    @property
    def _data(self) -> np.ndarray:
        if self._dense is None or self._values._stamp() != self._dense_stamp[1]:
            dense = np.zeros(self.shape, self._spec.dtype)
            dense[self._rows._data] = self._values._data
            self._touch()
            self._remember(dense)
        assert self._dense is not None
        return self._dense

    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        rows, values, _ = self._as_rows()
        return rows._data, values._data

    def _accept_rows(self, gradient: SparseRows | Array | None, add: bool) -> None:
        """Become `gradient`, or add it. None stands for zeros."""
        if isinstance(gradient, RowSparseNDArray):
            gradient = gradient._as_rows()
        pieces = [self._parts()] if add else []
        if isinstance(gradient, SparseRows):
            pieces.append((gradient.rows._data, gradient.values._data))
        elif gradient is not None:
            pieces.append(nonzero_rows(gradient._data))
        if not pieces:
            pieces.append((np.empty(0, int64), np.empty((0, *self.shape[1:]), self._spec.dtype)))
        rows, values = coalesce(*(pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces))))
        self._store(rows, values.astype(self._spec.dtype, copy=False))

    def _with_values(self, values: Array, device: Device | None = None) -> "RowSparseNDArray":
        return self._of(self._parts()[0].copy(), values._data, self.shape[0], device or self._spec.device)

    @property
    def stype(self) -> str:
        return "row_sparse"

    @property
    def indices(self) -> NDArray:
        """A copy of the stored rows' positions, ascending."""
        self._as_rows()
        return NDArray._wrap(self._rows._data.copy(), self._spec.device)

    @property
    def data(self) -> NDArray:
        """The stored rows. Writing to them changes this array."""
        self._as_rows()
        return self._values

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def _stored(self) -> params.Sparse:
        rows, values = self._parts()
        return params.Sparse(self.stype, self.shape, values, (rows,))

    def __reduce__(self) -> tuple[Any, ...]:
        """MXNet's own form, as for dense arrays."""
        file = io.BytesIO()
        params.write_one(file, self._stored(), np_shape=False)
        return type(self), (None,), {"handle": bytearray(file.getbuffer()), "device": tuple(self._spec.device)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        stored = params.read_one(pickled["handle"], "the pickle")
        if not isinstance(stored, params.Sparse) or stored.stype != self.stype:
            raise MXNetError("the pickle holds another kind of array in place of a row-sparse one")
        self._spec = Spec.of(stored.shape, stored.values.dtype, Device(*pickled.get("device", CPU)))
        self._store(*coalesce(stored.indices[0].astype(int64), stored.values))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, slice) and key == slice(None) and not state.recording:
            if isinstance(value, RowSparseNDArray) and value.shape == self.shape:
                return self._accept_rows(value, add=False)
            if isinstance(value, numeric_types) and value == 0:
                return self._accept_rows(None, add=False)
        return super().__setitem__(key, value)

    def _stays_sparse(self) -> bool:
        """Shortcuts through the stored rows are not recorded, so a tracked array takes the dense operators."""
        return state.recorder is None and not (state.recording and self._entry is not None)

    def _scales_rows(self, factor: Any) -> bool:
        """Whether a product or a quotient with `factor` leaves the missing rows at zero."""
        if isinstance(factor, NDArray) and factor.shape == (1,) and not state.recording:
            factor = factor.asscalar()
        return isinstance(factor, numeric_types) and 0 < abs(float(factor)) < np.inf and self._stays_sparse()

    def __mul__(self, other: Any) -> Any:
        return self._with_values(self.data * other) if self._scales_rows(other) else super().__mul__(other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return self._with_values(self.data / other) if self._scales_rows(other) else super().__truediv__(other)

    def __imul__(self, other: Any) -> Any:
        if not self._scales_rows(other):
            return super().__imul__(other)
        self._store(self._parts()[0], (self.data * other)._data)
        return self

    def __itruediv__(self, other: Any) -> Any:
        if not self._scales_rows(other):
            return super().__itruediv__(other)
        self._store(self._parts()[0], (self.data / other)._data)
        return self

    def _adds_rows(self, other: Any) -> bool:
        alike = isinstance(other, RowSparseNDArray) and other._spec is self._spec
        return alike and self._stays_sparse() and other._stays_sparse()

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other) if self._adds_rows(other) else super().__add__(other)

    def __iadd__(self, other: Any) -> Any:
        if not self._adds_rows(other):
            return super().__iadd__(other)
        self._accept_rows(other, add=True)
        return self

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if not self._stays_sparse() or (not copy and as_dtype(dtype) == self._spec.dtype):
            return super().astype(dtype, copy)
        return self._with_values(self.data.astype(dtype))

    def copy(self) -> Any:
        return self._with_values(self.data.copy()) if self._stays_sparse() else super().copy()

    def copyto(self, other: NDArray | Context) -> Any:
        """Copy into an array of the same shape, sparse or dense; or into a new row-sparse array on a context."""
        if isinstance(other, Context) and self._stays_sparse():
            return self._with_values(self.data.copy(), device_of(other))
        if isinstance(other, RowSparseNDArray) and other.shape == self.shape and self._stays_sparse():
            other._accept_rows(self, add=False)
            return other
        return super().copyto(other)

    def tostype(self, stype: str) -> Any:
        """A copy of that storage type."""
        return cast_storage(self, stype)

    def retain(self, indices: NDArray) -> "RowSparseNDArray":
        """A copy with only those of the rows `indices` that are stored."""
        return retain(self, indices)

    def check_format(self, full_check: bool = True) -> None:
        """Raise `MXNetError` if the parts do not make an array of this shape."""
        if fault := params.sparse_fault(self._stored()):
            raise MXNetError(fault)


def _csr() -> Any:
    """The module of csr matrices, which imports this one."""
    return importlib.import_module("mxnet.ndarray.csr")


def _is_sparse(stype: str) -> bool:
    if stype not in params.STORAGE_CODES:
        raise MXNetError(f"there is no storage type {stype!r}; use 'default', 'row_sparse' or 'csr'")
    return stype != "default"


def _as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(int(extent) for extent in np.atleast_1d(shape))


def _values_of(source: Any, dtype: Any) -> np.ndarray:
    """A NumPy copy. Arrays keep their dtype, and lists become float32."""
    values = source._data if isinstance(source, Array) else source
    return np.array(values, as_dtype(getattr(values, "dtype", float32) if dtype is None else dtype), order="C")


def zeros(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """Zeros of that storage type. A row-sparse array of zeros stores nothing."""
    shape, dtype = _as_shape(shape), float32 if dtype is None else as_dtype(dtype)
    if not _is_sparse(stype):
        return NDArray._wrap(np.zeros(shape, dtype), device_of(ctx))
    if stype == "csr":
        return _csr().csr_matrix(shape, ctx=ctx, dtype=dtype)
    return row_sparse_array((np.empty((0, *shape[1:]), dtype), []), shape, ctx)


def empty(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """The same as `zeros`."""
    return zeros(stype, shape, ctx, dtype)


def row_sparse_array(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> RowSparseNDArray:
    """A row-sparse array from a pair (data, indices), from a shape, or from any array. Repeated rows are summed."""
    if isinstance(arg1, tuple) and all(isinstance(extent, (int, np.integer)) for extent in arg1):
        found = _as_shape(arg1)
        rows, values = np.empty(0, int64), _values_of(np.empty((0, *found[1:]), float32), dtype)
    elif isinstance(arg1, tuple):
        if len(arg1) != 2:
            raise ValueError(f"a row-sparse array is made from (data, indices), not from {len(arg1)} items")
        values, rows = _values_of(arg1[0], dtype), _values_of(arg1[1], int64)
        if shape is None and not rows.size:
            raise ValueError("a row-sparse array without rows needs a shape")
        found = (int(rows.max()) + 1, *values.shape[1:]) if shape is None else _as_shape(shape)
        values = values if values.size or rows.size else values.reshape(0, *found[1:])
    elif isinstance(arg1, RowSparseNDArray):
        found, rows, values = arg1.shape, arg1._parts()[0], _values_of(arg1.data, dtype)
    else:
        dense = np.atleast_1d(_values_of(arg1, dtype))
        found, (rows, values) = dense.shape, nonzero_rows(dense)
    if shape is not None and _as_shape(shape) != found:
        raise ValueError(f"the data has shape {found}, not the given {_as_shape(shape)}")
    if fault := params.sparse_fault(params.Sparse("row_sparse", found, values, (rows,))):
        raise MXNetError(f"{fault}: the data has shape {values.shape}, and the indices {rows.shape}")
    return RowSparseNDArray._of(*coalesce(rows, values), found[0], device_of(ctx))


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of a sparse array, or of a SciPy matrix."""
    if isinstance(source_array, _csr().CSRNDArray) or hasattr(source_array, "tocsr"):
        return _csr().csr_matrix(source_array, ctx=ctx, dtype=dtype)
    if not isinstance(source_array, RowSparseNDArray):
        raise ValueError(f"sparse.array copies a sparse array, not a {type(source_array).__name__}")
    return row_sparse_array(source_array, ctx=ctx, dtype=dtype)


def cast_storage(data: NDArray, stype: str) -> NDArray:
    """A copy of `data` of that storage type. A gradient passes through it."""
    if not _is_sparse(stype):
        return NDArray.copy(data)
    result = (_csr().csr_matrix if stype == "csr" else row_sparse_array)(data, ctx=data.context)
    if state.recording:
        result._entry = NDArray.copy(data)._entry
    return result


def retain(data: RowSparseNDArray, indices: NDArray) -> RowSparseNDArray:
    """A copy of `data` with only those of the rows `indices` that it stores."""
    if not isinstance(data, RowSparseNDArray):
        raise MXNetError(f"retain takes a row-sparse array, not a {type(data).__name__}")
    rows, values = data._parts()
    kept = np.isin(rows, _values_of(indices, int64))
    result = RowSparseNDArray._of(rows[kept], values[kept], data.shape[0], data._spec.device)
    if state.recording and data._entry is not None:
        mask = np.zeros((data.shape[0], *[1] * (data.ndim - 1)), data.dtype)
        mask[_values_of(indices, int64)] = 1
        result._entry = NDArray.__mul__(data, NDArray._wrap(mask, data._spec.device))._entry
    return result


def __getattr__(name: str) -> Any:
    """Csr matrices, and the update operators that treat row-sparse gradients specially. Both import this module."""
    if name in ("CSRNDArray", "csr_matrix"):
        return getattr(_csr(), name)
    from mxnet.ndarray import updates

    if name not in updates.ROW_WISE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return updates.ROW_WISE[name]
