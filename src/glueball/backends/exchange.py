"""Telling where another library's array lies, to take it over without a copy."""

import ctypes
from typing import Any

from glueball.backends import gpu_backend
from glueball.backends.interface import Data, Device

_DLPACK_GPUS = (2, 13)  # CUDA's own memory, and its managed memory
# Where the device's type and number lie behind a capsule's pointer, for each name that an unused capsule can have.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _gpu_holding(source: Any) -> int | None:
    if hasattr(source, "__dlpack_device__"):
        kind, index = source.__dlpack_device__()
    elif type(source).__name__ == "PyCapsule" and (name := _name_of(source)) in _DEVICE_OFFSETS:
        kind, index = (ctypes.c_int32 * 2).from_address(_pointer_of(source, name) + _DEVICE_OFFSETS[name])
    elif hasattr(source, "__cuda_array_interface__"):
        return gpu_backend(Device("gpu")).holder_of(source.__cuda_array_interface__["data"][0])
    else:
        return None
    return int(index) if kind in _DLPACK_GPUS else None


def borrow_from_gpu(source: Any) -> tuple[Data, Device] | None:
    """The memory of a DLPack capsule or exporter, or behind a CUDA array interface. None unless a GPU holds it."""
    if (index := _gpu_holding(source)) is None:
        return None
    device = Device("gpu", index)
    return gpu_backend(device).borrow(source), device
