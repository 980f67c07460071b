"""An array in a GPU's memory, with the part of NumPy's interface that the runtime relies on.

CuPy's own array would compile a kernel of its own for each copy and fill, and refuses values from the host.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from numpy.lib.stride_tricks import as_strided

from glueball.backends.cuda.gpu import DEFAULT_STREAM, LARGEST_QUEUED_UPLOAD, Gpu
from glueball.backends.cuda.kernels.launch import ALIGNMENT, Command, Placement, kernel_commands
from glueball.backends.cuda.kernels.tiling import GRID_TILING
from glueball.backends.cuda.memory import pool_of
from glueball.compiler.kernels import copy_launch
from glueball.compiler.plan import Buffer, View
from glueball.compiler.strides import dense_strides, normalized, order_of
from glueball.core.dtypes import DType, convert

SMALLEST_TABLE = 1 << 20  # bytes; a smaller one comes to the host whole as fast as some of its rows do
DLPACK_CUDA = 2
LEGACY_STREAM = 1  # the number by which the exchange protocols name the default stream

Shape = tuple[int, ...]


class DeviceArray:
    """`owner` keeps the memory alive. Strides count bytes; a row-major array is made without them."""

    __slots__ = ("__weakref__", "_strides", "address", "dtype", "gpu", "owner", "shape")

    def __init__(
        self, gpu: Gpu, owner: Any, address: int, shape: Shape, dtype: DType, strides: Shape | None = None
    ) -> None:
        self.gpu, self.owner, self.address = gpu, owner, address
        self.shape, self.dtype, self._strides = shape, dtype, strides

    @staticmethod
    def empty(gpu: Gpu, shape: Shape, dtype: DType) -> "DeviceArray":
        block = pool_of(gpu).take(math.prod(shape) * dtype.itemsize)
        return DeviceArray(gpu, block, block.address, shape, dtype)

    @staticmethod
    def copy_of(gpu: Gpu, values: Any) -> "DeviceArray":
        """A row-major copy of an array of the host or of any GPU."""
        copy = DeviceArray.empty(gpu, values.shape, values.dtype)
        if not copy.size:
            return copy
        if isinstance(values, DeviceArray):
            values = values.dense()
            gpu.copy(copy.address, values.address, copy.nbytes, values.gpu)
        else:
            gpu.upload(copy.address, np.ascontiguousarray(values))
        return copy

    @staticmethod
    def over(gpu: Gpu, values: Any) -> "DeviceArray":
        """The memory of a CuPy array."""
        strides = None if values.flags.c_contiguous else values.strides
        return DeviceArray(gpu, values, values.data.ptr, values.shape, values.dtype, strides)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        return self._strides or tuple(self.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))

    @property
    def flags(self) -> Any:
        return SimpleNamespace(c_contiguous=self._is_dense())

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype.name}{list(self.shape)} on gpu({self.gpu.index})>"

    def _outline(self) -> np.ndarray:
        """These extents and strides over memory that must never be read, so that NumPy works out views."""
        return as_strided(np.empty(1, self.dtype), self.shape, self.strides, writeable=False)

    def _is_dense(self) -> bool:
        return self._strides is None or self._outline().flags.c_contiguous

    def dense(self) -> "DeviceArray":
        return self if self._is_dense() else self.copy()

    def reshape(self, *shape: Any) -> "DeviceArray":
        dense = self.dense()
        extents = np.broadcast_to(False, self.size).reshape(*shape).shape
        return DeviceArray(self.gpu, dense.owner, dense.address, extents, self.dtype)

    def __getitem__(self, key: Any) -> Any:
        """A view; or for index arrays, a NumPy array. Except for a table's rows, those go through the host."""
        if self._picks_rows(key):
            with in_cupy(self.gpu):
                return self.as_cupy()[cupy.asarray(key)].get()
        if (basic := _as_basic(key)) is None:
            return np.asarray(self)[key]
        whole = self._outline()
        part = whole[basic]
        address = self.address + (part.ctypes.data - whole.ctypes.data if part.size else 0)
        strides = None if part.flags.c_contiguous else part.strides
        return DeviceArray(self.gpu, self.owner, address, part.shape, self.dtype, strides)

    def __setitem__(self, key: Any, values: Any) -> None:
        if key is Ellipsis:
            self._assign(values)
        elif _as_basic(key) is not None:
            self[key]._assign(values)
        elif self._picks_rows(key):  # which are distinct, or else any one of the values stays
            with in_cupy(self.gpu):
                self.as_cupy()[cupy.asarray(key)] = cupy.asarray(np.asarray(values))
        else:
            changed = np.array(self)
            changed[key] = np.asarray(values)
            self._assign(changed)

    def _picks_rows(self, key: Any) -> bool:
        is_list = isinstance(key, np.ndarray) and key.ndim == 1 and key.dtype.kind == "i" and key.size > 0
        return is_list and self.nbytes >= SMALLEST_TABLE and 0 <= key.min() <= key.max() < len(self)

    def fill(self, value: Any) -> None:
        self._assign(value)

    def copy(self) -> "DeviceArray":
        copy = DeviceArray.empty(self.gpu, self.shape, self.dtype)
        copy._assign(self)
        return copy

    def _assign(self, values: Any) -> None:
        if not isinstance(values, DeviceArray):
            values = np.asarray(values)
        surplus = max(values.ndim - self.ndim, 0)  # as in NumPy, leading extents of 1 do not count
        if surplus and set(values.shape[:surplus]) == {1}:
            values = values.reshape(values.shape[surplus:])
        if values.shape != self.shape:
            np.broadcast_to(np.broadcast_to(False, values.shape), self.shape)  # raises NumPy's error
        if not self.size:
            return
        if isinstance(values, DeviceArray):
            self._assign_from_device(values)
        else:
            self._assign_from_host(values if values.dtype == self.dtype else convert(values, self.dtype))

    def _assign_from_host(self, values: np.ndarray) -> None:
        if not self._is_dense():
            self._assign_from_device(DeviceArray.copy_of(self.gpu, values))
        elif values.size == 1 and not any(values.tobytes()):
            self.gpu.clear(self.address, self.nbytes)
        elif values.size == self.size or self.nbytes <= LARGEST_QUEUED_UPLOAD:
            self.gpu.upload(self.address, np.ascontiguousarray(np.broadcast_to(values, self.shape)))
        else:
            self._assign_from_device(DeviceArray.copy_of(self.gpu, values))

    def _assign_from_device(self, values: "DeviceArray") -> None:
        if values.gpu is self.gpu and self.overlaps(values):
            values = values.copy()
        if (values.size, values.dtype) == (self.size, self.dtype) and values._is_dense() and self._is_dense():
            self.gpu.copy(self.address, values.address, self.nbytes, values.gpu)
            return
        if values.gpu is not self.gpu:
            values = DeviceArray.copy_of(self.gpu, values)
        addresses = [values.address, self.address]
        misaligned = frozenset(slot for slot, address in enumerate(addresses) if address % ALIGNMENT)
        commands = _copying(self.gpu, values._as_view(), self._as_view(), misaligned)
        with self.gpu:
            for command in commands:
                command(addresses, DEFAULT_STREAM)

    def _as_view(self) -> View:
        strides = normalized(self.shape, [stride // self.itemsize for stride in self.strides])
        return View(None, self.dtype, self.shape, strides)

    def _span(self) -> tuple[int, int]:
        if self._strides is None:
            return self.address, self.address + self.nbytes
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self._strides)]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return self.address + low, self.address + high + self.itemsize

    def overlaps(self, other: "DeviceArray") -> bool:
        (low, high), (other_low, other_high) = self._span(), other._span()
        return low < other_high and other_low < high

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a GPU's array reaches NumPy only by copying")
        values = np.empty(self.shape, self.dtype)
        if self.size:
            dense = self.dense()
            self.gpu.download(values, dense.address)
        return values if dtype is None else values.astype(dtype, copy=False)

    def item(self) -> Any:
        return np.asarray(self).item()

    def as_cupy(self) -> Any:
        """The same memory. Work on it belongs inside `in_cupy`."""
        if not self.size:
            return cupy.empty(self.shape, self.dtype)
        low, high = self._span()
        memory = cupy.cuda.UnownedMemory(low, high - low, self, self.gpu.index)
        return cupy.ndarray(self.shape, self.dtype, cupy.cuda.MemoryPointer(memory, self.address - low), self._strides)

    def __dlpack__(self, **options: Any) -> Any:
        with in_cupy(self.gpu):  # CuPy makes the consumer's stream wait for ours
            return self.as_cupy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.gpu.index

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": self._strides}
        return layout | {"data": (self.address if self.size else 0, False), "stream": LEGACY_STREAM, "version": 3}


def byte_strides(view: View) -> Shape | None:
    """As `DeviceArray` takes them."""
    is_row_major = view.strides == dense_strides(view.shape)
    return None if is_row_major else tuple(stride * view.dtype.itemsize for stride in view.strides)


@contextlib.contextmanager
def in_cupy(gpu: Gpu) -> Iterator[None]:
    """CuPy works on this GPU and in our stream, whichever ones the program has chosen for its own use of CuPy."""
    with gpu, cupy.cuda.Stream.null:
        yield


def _as_basic(key: Any) -> tuple[Any, ...] | None:
    """The key, ending in an ellipsis so that one element comes as a view too. None if it holds an array."""
    items = key if isinstance(key, tuple) else (key,)
    if not all(item is None or item is Ellipsis or isinstance(item, (int, np.integer, slice)) for item in items):
        return None
    return items if Ellipsis in items else (*items, ...)


@functools.lru_cache(1024)
def _copying(gpu: Gpu, source: View, destination: View, misaligned: frozenset[int]) -> list[Command]:
    source, destination = source._replace(buffer=Buffer(0, 0)), destination._replace(buffer=Buffer(0, 1))
    launch = copy_launch(source, destination, order_of(destination.strides), GRID_TILING, None)
    return kernel_commands([[launch]], Placement(gpu, misaligned))[0]
