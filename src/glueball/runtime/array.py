"""The runtime's array: a row-major buffer, its version, and its place on the tape."""

import itertools
import weakref
from collections.abc import Hashable, Iterable
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

from glueball.backends import Backend, Device, backend_for
from glueball.backends.interface import Data, address_of
from glueball.core.dtypes import DType
from glueball.core.interrupts import undisturbed
from glueball.runtime.watching import watchers

_stamps = itertools.count(1)
UNSTAMPED, SHARED = 0, -1


class Spec:
    """A shape, dtype, device and storage type. Equal specs are one object, so dispatch hashes them by identity."""

    __slots__ = ("__weakref__", "backend", "device", "dtype", "shape", "stype")
    shape: tuple[int, ...]
    dtype: DType
    device: Device
    stype: str
    backend: Backend

    _interned: "weakref.WeakValueDictionary[Hashable, Spec]" = weakref.WeakValueDictionary()

    @staticmethod
    def of(shape: tuple[int, ...], dtype: DType, device: Device, stype: str = "default") -> "Spec":
        spec = Spec._interned.get((shape, dtype, device, stype))
        if spec is None:
            spec = Spec()
            spec.backend = backend_for(device)  # refuses a device that is not there
            spec.shape, spec.dtype, spec.device, spec.stype = shape, dtype, device, stype
            Spec._interned[shape, dtype, device, stype] = spec
        return spec


class Array:
    """The base of `mx.nd.NDArray`. Whoever writes to `_data` calls `_store` or `_touch`, or packed weights go stale.

    Its members start with an underscore because users see them on their arrays.
    """

    __slots__ = ("__weakref__", "_base", "_data", "_entry", "_spec", "_version")
    _data: Data
    _spec: Spec
    _base: "Array | None"  # the array that owns the memory of a view
    _version: int
    _entry: Any  # (tape node, output index), or None
    _stype: ClassVar[str] = "default"

    @classmethod
    def _new(cls, data: Data, spec: Spec) -> Self:
        array = object.__new__(cls)
        array._data = data
        array._spec = spec
        array._base = array._entry = None
        array._version = UNSTAMPED
        return array

    @classmethod
    def _wrap(cls, data: Data, device: Device, shared: bool = False) -> Self:
        """Adopt C-contiguous `data`, or copy it from another memory. It is `shared` if others can still write to it."""
        spec = Spec.of(data.shape, data.dtype, device)
        array = cls._new(spec.backend.adopt(data), spec)
        if shared:
            array._share()
        for watcher in watchers.present:
            watcher.adopted(array._data, device)
        return array

    @classmethod
    def _empty(cls, shape: tuple[int, ...], dtype: DType, device: Device) -> Self:
        return cls._wrap(backend_for(device).empty(shape, dtype), device)

    @classmethod
    def _zeros(cls, shape: tuple[int, ...], dtype: DType, device: Device) -> Self:
        return cls._wrap(backend_for(device).zeros(shape, dtype), device)

    @classmethod
    def _view_of(cls, owner: "Array", data: Data) -> Self:
        """An array over `data`, a C-contiguous part of the owner's memory. It is not on the tape."""
        array = cls._new(data, Spec.of(data.shape, data.dtype, owner._spec.device))
        array._base = owner._owner
        return array

    @property
    def _owner(self) -> "Array":
        return self if self._base is None else self._base

    def _detached(self) -> "Array":
        """The same memory, off the tape."""
        return Array._view_of(self, self._data)

    def _overwrite(self, data: Data) -> None:
        """Take the elements of a dense buffer of this shape."""
        if data is not self._data:
            self._store(..., data)

    def _store(self, key: Any, values: Any) -> None:
        """Ctrl-C strikes just after a long copy, so the version changes before it; and after, for other threads."""
        self._touch()
        self._data[key] = values
        self._touch()

    def _assign(self, source: "Array") -> None:
        """Take the elements of an array of this shape and any storage type."""
        self._overwrite(source._data)

    @undisturbed
    def _touch(self) -> None:
        owner = self if self._base is None else self._base
        if owner._version != SHARED:
            owner._version = UNSTAMPED

    def _share(self) -> None:
        """From now on the memory may change behind our back, so nothing derived from it is kept."""
        self._owner._version = SHARED

    def _stamp(self) -> Hashable:
        """A value that is equal to an earlier one only if the contents are."""
        if self._base is not None:
            return self._base._stamp(), address_of(self._data)
        if self._version == UNSTAMPED:
            self._version = next(_stamps)
        return object() if self._version == SHARED else self._version


spec_of, data_of = attrgetter("_spec"), attrgetter("_data")  # mapping these is quicker than a comprehension


def filled(spec: Spec, value: int) -> Array:
    array = Array._new(spec.backend.empty(spec.shape, spec.dtype), spec)
    array._data.fill(value)
    return array


def owners_of(arrays: Iterable[Array]) -> list[int]:
    """For each array, a number that those share whose memory may overlap."""
    return [id(array) if array._base is None else id(array._base) for array in arrays]


def touch_all(arrays: Iterable[Array]) -> None:
    """`_touch`, without a call for each of a network's parameters."""
    for array in arrays:
        if array._base is not None:
            array._touch()
        elif array._version != SHARED:
            array._version = UNSTAMPED


def stamps_of(arrays: Iterable[Array]) -> list[Hashable]:
    """Likewise for `_stamp`."""
    return [x._version if x._base is None and x._version > UNSTAMPED else x._stamp() for x in arrays]


class SparseRows(NamedTuple):
    """A gradient that is zero outside some rows. Rows may repeat; their values then add up."""

    rows: Array  # int64, (count,)
    values: Array  # (count, *shape[1:])
    shape: tuple[int, ...]
