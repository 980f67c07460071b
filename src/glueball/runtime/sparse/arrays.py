"""Sparse arrays: dense values on the array's device, and the indices of their places in host memory.

Indices are never written to, so arrays share them freely.
"""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from glueball.backends import CPU, Device, backend_for
from glueball.backends.interface import Data
from glueball.core.dtypes import convert, int64
from glueball.runtime.array import UNSTAMPED, Array, SparseRows, Spec
from glueball.runtime.rows import coalesce, find, host, nonzero_rows, take_rows

DENSE, ROWS, CSR = "default", "row_sparse", "csr"

Shape = tuple[int, ...]
Parts = tuple[np.ndarray, ...]  # the indices, then the values


class SparseArray(Array):
    """What both formats share.

    Code that knows nothing of them reads `_data`, a dense mirror made on demand. If that is written to, the parts
    are found again in it. An alias keeps all this in its `_base`, so the two never drift apart.
    """

    __slots__ = ("_agreed", "_indices", "_mirror", "_values")
    _agreed: tuple[Hashable, Hashable]  # the stamps of the mirror and of the values, when they last agreed
    _indices: Parts
    _mirror: Data | None
    _values: Array

    @staticmethod
    def _compress(dense: np.ndarray) -> Parts:
        raise NotImplementedError

    def _keys(self) -> np.ndarray:
        """One number for each stored unit (a row, or an element), which is its place in `_as_units`."""
        raise NotImplementedError

    def _as_units(self, dense: np.ndarray) -> np.ndarray:
        """A view of a dense array of this shape, with the units along the first axis."""
        raise NotImplementedError

    def _indices_for(self, keys: np.ndarray) -> Parts:
        """The inverse of `_keys`, for ascending ones."""
        raise NotImplementedError

    @property
    def _is_full(self) -> bool:
        """Whether the values are the dense array itself."""
        return False

    def _become(self, shape: Shape, parts: Parts, device: Device) -> None:
        self._spec = Spec.of(shape, parts[-1].dtype, device, self._stype)
        self._base, self._entry, self._version = None, None, UNSTAMPED
        self._hold_parts(*parts)

    def _hold_parts(self, *parts: np.ndarray) -> None:
        """Adopt new parts. The old ones are left as they are, for the tape may hold them."""
        owner: Any = self._owner
        values, dtype = parts[-1], self._spec.dtype
        values = values if values.dtype == dtype else convert(values, dtype)
        owner._indices = tuple(np.ascontiguousarray(part, int64) for part in parts[:-1])
        owner._values = Array._wrap(np.ascontiguousarray(values), self._spec.device)
        owner._mirror = None
        owner._touch()

    def _settled(self) -> Any:
        """The array that holds the parts, which are up to date."""
        owner: Any = self._owner
        if (mirror := owner._mirror) is not None and owner._stamp() != owner._agreed[0]:
            owner._hold_parts(*owner._compress(np.asarray(mirror)))
            if owner._is_full:
                owner._values._data = mirror
            else:
                owner._remember(mirror)
        return owner

    def _remember(self, mirror: Data) -> None:
        self._mirror, self._agreed = mirror, (self._stamp(), self._values._stamp())

    @property
    def _data(self) -> Data:
        owner: Any = self._owner
        if owner._is_full:
            return owner._values._data
        if owner._mirror is None or owner._values._stamp() != owner._agreed[1]:
            owner._mirror = None
            owner._touch()
            owner._remember(Array._wrap(owner._expanded(), self._spec.device)._data)
        return owner._mirror

    def _parts(self) -> Parts:
        """In host memory, and not to be written to."""
        owner = self._settled()
        return (*owner._indices, host(owner._values))

    def _expanded(self) -> np.ndarray:
        """The dense value, in new host memory."""
        dense = backend_for(CPU).zeros(self._spec.shape, self._spec.dtype)
        self._as_units(dense)[self._keys()] = self._parts()[-1]
        return dense

    def _with_values(self, values: np.ndarray, device: Device | None = None) -> Any:
        """An array that has `values` in the same places."""
        return assemble(self._stype, self._spec.shape, (*self._settled()._indices, values), device or self._spec.device)

    def _snapshot(self) -> Any:
        """An array over the present parts, which a later assignment to this one does not reach."""
        owner, twin = self._settled(), object.__new__(type(self))
        twin._spec, twin._base, twin._entry, twin._version = self._spec, None, None, UNSTAMPED
        twin._indices, twin._values, twin._mirror = owner._indices, owner._values, None
        return twin

    def _detached(self) -> Any:
        alias = object.__new__(type(self))
        alias._spec, alias._base, alias._entry, alias._version = self._spec, self._owner, None, UNSTAMPED
        return alias

    def _overwrite(self, data: Data) -> None:
        self._hold_parts(*self._compress(np.asarray(data)))

    def _assign(self, source: Array) -> None:
        if isinstance(source, SparseArray):
            *indices, values = as_stype(source, self._stype)._parts()
            self._hold_parts(*indices, values.copy())
        else:
            self._overwrite(source._data)

    def _clear(self) -> None:
        self._hold_parts(*empty_parts(self._stype, self._spec.shape, self._spec.dtype))

    def _accept_rows(self, gradient: SparseRows | Array | None, add: bool) -> None:
        """Become `gradient`, or add it. None stands for zeros."""
        if isinstance(gradient, SparseRows):
            parts = coalesce(host(gradient.rows), host(gradient.values))
            gradient = assemble(ROWS, gradient.shape, parts, self._spec.device)
            if self._stype == ROWS and not add:
                return self._hold_parts(*parts)
        if gradient is None:
            return None if add else self._clear()
        if not add:
            return self._assign(gradient)
        terms = self, as_stype(gradient, self._stype)
        keys = np.concatenate([term._keys() for term in terms])
        keys, values = coalesce(keys, np.concatenate([term._parts()[-1] for term in terms]))
        return self._hold_parts(*self._indices_for(keys), values)


class RowSparse(SparseArray):
    """The parts are (rows, values). The rows ascend and are distinct."""

    __slots__ = ()
    _stype: ClassVar[str] = ROWS
    _compress = staticmethod(nonzero_rows)

    @staticmethod
    def _of(rows: np.ndarray, values: np.ndarray, height: int, device: Device) -> Any:
        return assemble(ROWS, (height, *values.shape[1:]), (rows, values), device)

    def _keys(self) -> np.ndarray:
        return self._settled()._indices[0]

    def _as_units(self, dense: np.ndarray) -> np.ndarray:
        return dense

    def _indices_for(self, keys: np.ndarray) -> Parts:
        return (keys,)

    @property
    def _is_full(self) -> bool:
        owner: Any = self._owner
        return len(owner._indices[0]) == self._spec.shape[0]

    def _as_rows(self) -> SparseRows:
        owner = self._settled()
        return SparseRows(Array._wrap(owner._indices[0], self._spec.device), owner._values, self._spec.shape)

    def _as_table(self) -> Array:
        if not self._settled()._is_full:
            self._hold_parts(np.arange(self._spec.shape[0]), self._expanded())
        return Array._view_of(self, self._data)

    def _rows_at(self, rows: np.ndarray) -> np.ndarray:
        owner = self._settled()
        if owner._is_full:
            return take_rows(owner._values, rows)
        places, is_stored = find(owner._indices[0], rows)
        if is_stored.all():
            return take_rows(owner._values, places)
        found = backend_for(CPU).zeros((len(rows), *self._spec.shape[1:]), self._spec.dtype)
        found[is_stored] = take_rows(owner._values, places[is_stored])
        return found


class Csr(SparseArray):
    """The parts are (starts, columns, values). A row's columns are distinct, in any order."""

    __slots__ = ()
    _stype: ClassVar[str] = CSR

    @staticmethod
    def _compress(dense: np.ndarray) -> Parts:
        rows, columns = np.divmod(np.flatnonzero(dense != 0), max(dense.shape[1], 1))
        return np.searchsorted(rows, np.arange(len(dense) + 1)), columns, dense[rows, columns]

    def _row_of_each(self) -> np.ndarray:
        starts = self._settled()._indices[0]
        return np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    def _keys(self) -> np.ndarray:
        return self._row_of_each() * self._spec.shape[1] + self._settled()._indices[1]

    def _as_units(self, dense: np.ndarray) -> np.ndarray:
        return dense.reshape(-1)

    def _indices_for(self, keys: np.ndarray) -> Parts:
        rows, columns = np.divmod(keys, max(self._spec.shape[1], 1))
        return np.searchsorted(rows, np.arange(self._spec.shape[0] + 1)), columns

    def _take_rows(self, rows: np.ndarray) -> Any:
        """The matrix of those rows, which may repeat."""
        starts, columns, values = self._parts()
        counts = starts[rows + 1] - starts[rows]
        new_starts = np.concatenate([[0], np.cumsum(counts)])
        kept = np.repeat(starts[rows] - new_starts[:-1], counts) + np.arange(new_starts[-1])
        shape = len(rows), self._spec.shape[1]
        return assemble(CSR, shape, (new_starts, columns[kept], values[kept]), self._spec.device)


# The front end puts its own subclasses here, so that results come out as the classes that users know.
CLASSES: dict[str, type[SparseArray]] = {ROWS: RowSparse, CSR: Csr}


def assemble(stype: str, shape: Shape, parts: Parts, device: Device) -> Any:
    """A sparse array that adopts `parts`, which the caller has checked."""
    array = object.__new__(CLASSES[stype])
    array._become(shape, parts, device)
    return array


def empty_parts(stype: str, shape: Shape, dtype: np.dtype) -> Parts:
    if stype == ROWS:
        return np.empty(0, int64), np.empty((0, *shape[1:]), dtype)
    return backend_for(CPU).zeros((shape[0] + 1,), int64), np.empty(0, int64), np.empty(0, dtype)


def possible_stype(stype: str, shape: Shape) -> str:
    """Storage types are inferred without shapes, but only a matrix can be csr."""
    return DENSE if stype == CSR and len(shape) != 2 else stype


def as_stype(array: Array, stype: str) -> Any:
    """The array itself if it has that storage type, and otherwise a copy that has, off the tape."""
    if array._stype == stype:
        return array
    shape, device = array._spec.shape, array._spec.device
    if not isinstance(array, SparseArray):
        return assemble(stype, shape, CLASSES[stype]._compress(host(array)), device)
    if stype == DENSE:
        return Array._wrap(array._expanded(), device)
    # Between the two formats, only the rows that hold something are ever dense.
    if isinstance(array, Csr):
        rows = np.flatnonzero(np.diff(array._parts()[0]))
        return assemble(ROWS, shape, (rows, array._take_rows(rows)._expanded()), device)
    rows, values = array._parts()
    starts, columns, values = Csr._compress(values)
    return assemble(CSR, shape, (starts[np.searchsorted(rows, np.arange(shape[0] + 1))], columns, values), device)
