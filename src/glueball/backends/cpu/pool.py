"""Memory for arrays. Large blocks are reused, because fresh ones cost a page fault for every 4 KB."""

import functools
import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.backends.cpu import headroom
from glueball.backends.cpu.allowance import pool_limit
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.core.dtypes import DType, uint8
from glueball.core.errors import OutOfMemory
from glueball.core.interrupts import undisturbed

SMALLEST_POOLED = 1 << 15
UNCOUNTABLE = sys.maxsize // 2  # bytes; near what NumPy cannot even describe
IDLE_LIMIT = pool_limit()

# Only single appends and pops touch these, so threads and finalizers need no lock.
_idle: defaultdict[int, deque[tuple[np.ndarray, int]]] = defaultdict(deque)
_idle_arenas: deque[np.ndarray] = deque()
_idle_bytes = 0


class _Lease:
    """The base of a pooled array. The block goes back when the array and all its views are gone."""

    __slots__ = ("__array_interface__", "block")
    __array_interface__: dict[str, Any]
    block: tuple[np.ndarray, int]

    @undisturbed  # Python would drop a Ctrl-C that struck here
    def __del__(self) -> None:
        global _idle_bytes
        if _idle is None:  # the interpreter is shutting down
            return
        size = self.block[0].size - CACHE_LINE
        if _idle_bytes + size > IDLE_LIMIT:
            release()
        if size <= IDLE_LIMIT:
            _idle_bytes += size
            _idle[size] += [self.block]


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


def zeros(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """Not from the pool: fresh pages cost nothing until they are written."""
    return _checked(lambda: np.zeros(shape, dtype), shape, dtype)


def copy_of(data: Any) -> np.ndarray:
    """A row-major copy that owns its memory, of an array on any device."""
    if type(data) is np.ndarray and data.nbytes >= headroom.STEP:
        return _checked(data.copy, data.shape, data.dtype)
    return np.array(data, order="C")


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
    except IndexError:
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
    raw = _checked(lambda: np.empty(size + CACHE_LINE, np.uint8), shape, dtype)
    return raw, -(-raw.ctypes.data // CACHE_LINE) * CACHE_LINE


def _checked(make: Callable[[], np.ndarray], shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    require_room(shape, dtype)
    try:
        return headroom.note(make())
    except (MemoryError, ValueError):
        release()
        raise _too_large(shape, dtype, "the system refused them") from None


def require_room(shape: tuple[int, ...], dtype: DType) -> None:
    """Raise unless there is memory for a new array. Idle blocks make way for it."""
    size = math.prod(shape) * dtype.itemsize
    if size >= UNCOUNTABLE:
        raise _too_large(shape, dtype, "no machine has that many")
    if headroom.lacks(size):
        release()
        if lack := headroom.lacks(size):
            raise _too_large(shape, dtype, lack)


def _too_large(shape: tuple[int, ...], dtype: DType, reason: str) -> OutOfMemory:
    size = math.prod(shape) * dtype.itemsize
    return OutOfMemory(f"out of memory: an array of shape {shape} and dtype {dtype} needs {size:,} bytes, but {reason}")
