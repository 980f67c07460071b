"""Sharing memory with other libraries."""

from typing import Any

import numpy as np

from glueball.backends import CPU
from glueball.backends.exchange import borrow_from_gpu
from glueball.core.dtypes import as_dtype
from mxnet.ndarray.ndarray import NDArray

__all__ = ["from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write"]

_DLPACK_CPU = (1, 0)
_READS_VERSIONED = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


class _Exporter:
    """A bare capsule, dressed as the object that NumPy imports from."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class _Writable:
    """Keeps an imported array alive, and offers its memory for writing."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.__array_interface__ = values.__array_interface__ | {"data": (values.ctypes.data, False)}


def _check_layout(values: np.ndarray) -> None:
    as_dtype(values.dtype)
    if not (values.flags.c_contiguous and values.flags.aligned):
        raise ValueError("only C-contiguous, aligned memory can be shared; make a contiguous copy first")


def _capsule_of(source: Any) -> Any:
    if _READS_VERSIONED:
        try:
            return source.__dlpack__(max_version=(1, 0))
        except TypeError:  # the exporter is older than DLPack 1.0
            pass
    return source.__dlpack__()


def import_dlpack(source: Any, cls: type[NDArray]) -> Any:
    """`from_dlpack`, giving an array of class `cls`."""
    if isinstance(source, NDArray):
        return cls._view_of(source, source._data)
    if (borrowed := borrow_from_gpu(source)) is not None:
        return cls._wrap(*borrowed, shared=True)
    capsule = _capsule_of(source) if hasattr(source, "__dlpack__") else source
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"from_dlpack takes a DLPack capsule or an object with __dlpack__, not {type(source).__name__}")
    knows_read_only = "dltensor_versioned" in repr(capsule)
    try:
        values = np.from_dlpack(_Exporter(capsule))
    except (ValueError, RuntimeError, BufferError) as error:
        raise ValueError(f"the capsule was already used, or holds no CPU array of a supported dtype: {error}") from None
    _check_layout(values)
    if not values.flags.writeable:  # NumPy also marks whatever comes from an older capsule so
        values = values.copy() if knows_read_only else np.asarray(_Writable(values))
    return cls._wrap(values, CPU, shared=True)


def from_dlpack(dlpack: Any) -> NDArray:
    """An array over the memory of a DLPack capsule, or of an object with `__dlpack__` or `__cuda_array_interface__`.

    Read-only memory is copied.
    """
    return import_dlpack(dlpack, NDArray)


def from_numpy(ndarray: np.ndarray, zero_copy: bool = True, array_cls: type[NDArray] = NDArray) -> Any:
    """An array of the same dtype. With `zero_copy` it takes over the memory, and `ndarray` becomes read-only."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}")
    if not zero_copy:
        return array_cls._from_values(ndarray, as_dtype(ndarray.dtype), CPU)
    _check_layout(ndarray)
    try:
        ndarray.flags.writeable = True  # an earlier call may have turned it off
    except ValueError:
        raise ValueError("the array's memory is read-only, so it cannot be shared; pass zero_copy=False") from None
    values = ndarray.view(np.ndarray)
    ndarray.flags.writeable = False
    return array_cls._wrap(values, CPU, shared=True)


def to_dlpack_for_read(data: NDArray) -> Any:
    """A DLPack capsule over the array's memory."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """A DLPack capsule over the array's memory, to which its consumer may write."""
    return data.to_dlpack_for_write()
