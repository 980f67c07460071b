"""Back ends run primitive graphs on a kind of device. Nothing outside this package asks which kind."""

import os
import threading
from typing import TYPE_CHECKING

from glueball.backends.cuda.installation import survey
from glueball.backends.interface import CPU, Backend, Device, Executable
from glueball.core.errors import MXNetError
from glueball.core.forking import in_forked_child, lasting_lock

if TYPE_CHECKING:
    from glueball.backends.cuda.backend import CudaBackend

_gpus: dict[Device, "CudaBackend"] = {}
_starting = lasting_lock()


def backend_for(device: Device) -> Backend:
    if device.kind == "gpu":
        return gpu_backend(device)
    from glueball.backends.cpu import BACKEND, PINNED

    return PINNED if device.kind == "cpu_pinned" else BACKEND


def gpu_backend(device: Device) -> "CudaBackend":
    if device not in _gpus:
        count, reason = survey()
        if device.kind != "gpu" or not 0 <= device.id < count:
            raise MXNetError(f"{device} is not available: {reason if device.kind == 'gpu' else 'a GPU is needed'}")
        from glueball.backends.cuda.backend import CudaBackend

        with _starting:
            _gpus[device] = _gpus.get(device) or CudaBackend(device)
    return _gpus[device]


def device_count(kind: str) -> int:
    return survey()[0] if kind == "gpu" else 1


def synchronize() -> None:
    """Wait for every device that has been used."""
    for backend in list(_gpus.values()):
        backend.synchronize()


in_forked_child(_gpus.clear)  # CUDA does not survive a fork, so a worker has nothing to wait for
