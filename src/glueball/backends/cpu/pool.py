"""Memory for arrays. Large blocks are reused, because fresh ones cost a page fault for every 4 KB."""

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.backends.cpu.allowance import pool_limit
from glueball.core.dtypes import DType, uint8
from glueball.core.errors import MXNetError

SMALLEST_POOLED = 1 << 15
ALIGNMENT = 64
IDLE_LIMIT = pool_limit()

# Only single appends and pops touch these, so threads and finalizers need no lock.
_idle: dict[int, deque[tuple[np.ndarray, int]]] = {}
_idle_arenas: deque[np.ndarray] = deque()
_idle_bytes = 0


class _Lease:
    """The base of a pooled array. The block goes back when the array and all its views are gone."""

    __slots__ = ("__array_interface__", "block")
    __array_interface__: dict[str, Any]
    block: tuple[np.ndarray, int]

    def __del__(self) -> None:
        global _idle_bytes
        if _idle is None:  # the interpreter is shutting down
            return
        size = self.block[0].size - ALIGNMENT
        if _idle_bytes + size > IDLE_LIMIT:
            release()
        if size <= IDLE_LIMIT:
            _idle_bytes += size
            _idle.setdefault(size, deque()).append(self.block)


def release() -> None:
    """Give every idle block back to the system."""
    global _idle_bytes
    _idle.clear()
    _idle_arenas.clear()
    _idle_bytes = 0


def _size_class(size: int) -> int:
    """`size` rounded up by at most an eighth, so that similar shapes share blocks."""
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step


def empty(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    return np.empty(shape, dtype) if size < SMALLEST_POOLED else _leased(_size_class(size), shape, dtype.str)


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], np.ndarray]:
    """`empty`, for a shape that is asked for again and again."""
    size = math.prod(shape) * dtype.itemsize
    if size < SMALLEST_POOLED:
        return functools.partial(np.empty, shape, dtype)
    return functools.partial(_leased, _size_class(size), shape, dtype.str)


def _leased(size: int, shape: tuple[int, ...], typestr: str) -> np.ndarray:
    global _idle_bytes
    try:
        block = _idle[size].pop()
        _idle_bytes -= size
    except (KeyError, IndexError):
        block = _allocate(size, shape, np.dtype(typestr))
    lease = _Lease()
    lease.block = block
    lease.__array_interface__ = {"shape": shape, "typestr": typestr, "data": (block[1], False), "version": 3}
    return np.asarray(lease)


def take_arena(size: int) -> np.ndarray:
    """At least `size` bytes, for the length of one call. Plans take turns with one block, which stays in the cache."""
    global _idle_bytes
    try:
        arena = _idle_arenas.pop()
        _idle_bytes -= arena.size
        if arena.size >= size:
            return arena
        del arena
    except IndexError:
        pass
    size = _size_class(max(size, SMALLEST_POOLED))
    raw, address = _allocate(size, (size,), uint8)
    return raw[address - raw.ctypes.data :]


def give_back_arena(arena: np.ndarray) -> None:
    """Nothing may refer to its memory any more."""
    global _idle_bytes
    if arena.size <= IDLE_LIMIT:
        if _idle_bytes + arena.size > IDLE_LIMIT:
            release()
        _idle_bytes += arena.size
        _idle_arenas.append(arena)


def _allocate(size: int, shape: tuple[int, ...], dtype: DType) -> tuple[np.ndarray, int]:
    try:
        raw = np.empty(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        release()
        raise MXNetError(f"out of memory: an array of shape {shape} and dtype {dtype} needs {size:,} bytes") from None
    return raw, -(-raw.ctypes.data // ALIGNMENT) * ALIGNMENT
