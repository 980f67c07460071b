"""A GPU's memory. Blocks are reused without waiting, since all that touches them runs in one stream."""

import functools
import gc
from collections import defaultdict
from heapq import heappop, heappush

import cupy
import numpy as np
from cupy.cuda import runtime

from glueball.backends.cuda.gpu import OUT_OF_MEMORY, Gpu
from glueball.core.errors import MXNetError

SMALLEST_BLOCK = 512
LARGEST_BLOCK = 1 << 62
RESERVE = 512 << 20  # idle blocks leave this much for what CUDA and its libraries allocate themselves


class Block:
    """Goes back to its pool when the last array over it is gone."""

    __slots__ = ("address", "home")

    def __init__(self, address: int, home: list[int]) -> None:
        self.address, self.home = address, home

    def __del__(self, push=heappush) -> None:  # type: ignore[no-untyped-def]  # globals may be gone at exit
        push(self.home, self.address)


class Pool:
    """Hands out the lowest idle address of a size, so a loop meets the same addresses again and its graphs replay."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        # Only single pushes and pops touch a heap, so threads and finalizers need no lock.
        self._idle: dict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> Block:
        step = 1 << max(size.bit_length() - 4, SMALLEST_BLOCK.bit_length() - 1)  # wastes at most an eighth
        size = max(-(-size // step), 1) * step
        home = self._idle[size]
        try:
            return Block(heappop(home), home)
        except IndexError:
            return Block(self._allocate(size), home)

    def _allocate(self, size: int) -> int:
        if self._gpu.memory_info()[0] < size + RESERVE:
            self.release()
        if (address := self._try_to_allocate(size)) is None:
            gc.collect()
            self.release()
            address = self._try_to_allocate(size)
        if address is None:
            free, total = self._gpu.memory_info()
            raise MXNetError(
                f"out of memory on gpu({self._gpu.index}): {size:,} bytes are needed; {free:,} of {total:,} are free"
            )
        return address

    def _try_to_allocate(self, size: int) -> int | None:
        with self._gpu:
            try:
                return runtime.malloc(min(size, LARGEST_BLOCK))
            except runtime.CUDARuntimeError as error:
                if error.status != OUT_OF_MEMORY:
                    raise
        return None

    def release(self) -> None:
        """Give every idle block back to the driver."""
        with self._gpu:
            for home in list(self._idle.values()):
                while home:
                    self._gpu.free(home.pop())
            cupy.get_default_memory_pool().free_all_blocks()  # what sorting and cuSOLVER left


@functools.cache
def pool_of(gpu: Gpu) -> Pool:
    return Pool(gpu)


def pinned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Host memory that is never paged out, which a GPU reads several times as fast."""
    count = int(np.prod(shape))
    try:
        memory = cupy.cuda.alloc_pinned_memory(max(count * dtype.itemsize, 1))
    except runtime.CUDARuntimeError as error:
        raise MXNetError(f"out of pinned memory for an array of shape {shape}: {error}") from None
    return np.frombuffer(memory, dtype, count).reshape(shape)
