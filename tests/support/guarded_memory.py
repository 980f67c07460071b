"""Memory for plans in which a stray access shows: NaN where nothing was written, and no access just past the end."""

import ctypes
import math
import mmap
import os

import numpy as np

from glueball.backends.cpu import pool


def guarded(shape, dtype):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    end = size + -size % mmap.PAGESIZE
    raw = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    raw[:] = 0xFF
    if os.name == "posix":
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + end), ctypes.c_size_t(mmap.PAGESIZE), 0)
    return raw[end - size : end].view(dtype).reshape(shape)


def guard_plans(monkeypatch):
    """For the arenas and the results of the plans that are made from now on."""
    monkeypatch.setattr(pool, "take_arena", lambda size: guarded((size,), np.uint8))
    monkeypatch.setattr(pool, "give_back_arena", lambda arena: None)
    monkeypatch.setattr(pool, "allocator", lambda shape, dtype: lambda: guarded(shape, dtype))
