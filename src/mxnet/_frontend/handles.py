"""Handles of the arrays that monitors and operator hooks are shown.

MXNet gave these callbacks a C pointer, so programs open with `NDArray(ctypes.cast(array, NDArrayHandle))`.
Here a handle is only a number to find the array by, and lasts as long as the callback.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from glueball.runtime.array import Array


class _Lent(threading.local):
    array: Array | None = None


_lent = _Lent()


@contextmanager
def lending(array: Array) -> Iterator[None]:
    outer, _lent.array = _lent.array, array
    try:
        yield
    finally:
        _lent.array = outer


def handle_of(array: Array) -> ctypes.c_void_p | None:
    return ctypes.c_void_p(id(array)) if array is _lent.array else None


def array_behind(handle: object) -> Array | None:
    return _lent.array if isinstance(handle, ctypes.c_void_p) and handle.value == id(_lent.array) else None
