"""Whether this machine can use a GPU, and if not, what is missing."""

import ctypes
import functools
import sys

INSTALL = "install glueball[cuda12] or glueball[cuda13], whichever nvidia-smi names as the driver's CUDA version"


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def survey() -> tuple[int, str]:
    """The number of GPUs, and why there are no more."""
    if not _has_driver():  # spares a machine without one the import of CuPy
        return 0, f"this machine has no NVIDIA driver. On one that has, {INSTALL}"
    try:
        from cupy.cuda import runtime
    except ImportError as error:
        return 0, f"CuPy did not load ({error}); {INSTALL}"
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        return 0, f"CUDA did not start ({error}); check CUDA_VISIBLE_DEVICES, and {INSTALL}"
    return count, f"CUDA sees {count} GPU{'s' * (count != 1)}, numbered from 0"
