"""One GPU, through CuPy's bindings of the CUDA runtime. All work goes to the device's default stream, in order."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from cupy.cuda import driver, runtime

from glueball.backends.cuda.status import Status
from glueball.core.errors import MXNetError
from glueball.core.interrupts import undisturbed

DEFAULT_STREAM = 0
COMPUTE_CAPABILITY = (75, 76)  # the attributes for its two digits, which CuPy does not name
OUT_OF_MEMORY = 2  # CUDA's error number
# CUDA takes its own copy of so few bytes at once, and so the host need not wait for the stream.
LARGEST_QUEUED_UPLOAD = 1 << 16

CUDA_ERRORS = (runtime.CUDARuntimeError, driver.CUDADriverError)


class Gpu:
    """`with gpu:` makes it the thread's current device, keeps other threads out, and turns CUDA's errors into ours."""

    def __init__(self, index: int) -> None:
        self.index = index
        self._lock, self._outer = threading.RLock(), list[int]()
        self.frees = 0  # a graph is good only until the next: its nodes may name an allocation, not just an address
        with self:
            major, minor = (runtime.deviceGetAttribute(part, index) for part in COMPUTE_CAPABILITY)
            self.architecture: int = 10 * major + minor
            self.bus_id: str = runtime.deviceGetPCIBusId(index)
            self.status = Status(runtime.hostAlloc(8, runtime.hostAllocPortable))
            self._capturing = runtime.streamCreateWithFlags(runtime.streamNonBlocking)

    def __enter__(self) -> None:
        try:
            # A new thread has no context, which a launch needs. Ours becomes its device, and gpu(0) stays untouched.
            if not driver.ctxGetCurrent():
                runtime.setDevice(self.index)
            current = runtime.getDevice()
            if current != self.index:
                runtime.setDevice(self.index)
        except CUDA_ERRORS as error:
            raise MXNetError(f"gpu({self.index}) cannot be used (a forked process never can): {error}") from None
        [_] = map(self._lock.acquire, [True])  # Ctrl-C could strike as a plain call returns, and leave the lock held
        self._outer += [current]

    @undisturbed
    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        outer = self._outer[-1]
        del self._outer[-1]
        self._lock.release()
        if outer != self.index:
            runtime.setDevice(outer)
        if isinstance(error, CUDA_ERRORS):
            cause = "is out of memory" if error.status == OUT_OF_MEMORY else "failed"
            raise MXNetError(f"gpu({self.index}) {cause}: {error}") from None

    def synchronize(self) -> None:
        with self:
            runtime.streamSynchronize(DEFAULT_STREAM)
            self.status.check()

    def memory_info(self) -> tuple[int, int]:
        with self:
            return runtime.memGetInfo()

    def free(self, address: int) -> None:
        with self:
            self.frees += 1
            runtime.free(address)

    def upload(self, address: int, values: np.ndarray) -> None:
        """`values` is C-contiguous, and may be changed as soon as this returns."""
        with self:
            if values.nbytes > LARGEST_QUEUED_UPLOAD:
                runtime.memcpy(address, values.ctypes.data, values.nbytes, runtime.memcpyHostToDevice)
            else:
                self.upload_bytes(address, values.tobytes())

    def upload_bytes(self, address: int, content: bytes) -> None:
        source = ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value
        runtime.memcpyAsync(address, source, len(content), runtime.memcpyHostToDevice, DEFAULT_STREAM)

    def download(self, values: np.ndarray, address: int) -> None:
        with self:
            runtime.memcpy(values.ctypes.data, address, values.nbytes, runtime.memcpyDeviceToHost)
            self.status.check()

    def copy(self, destination: int, source: int, size: int, owner: "Gpu") -> None:
        """From the memory of `owner`. Between two GPUs, the copy is in order with the work of both."""
        with self:
            if owner is self:
                runtime.memcpyAsync(destination, source, size, runtime.memcpyDeviceToDevice, DEFAULT_STREAM)
            else:
                runtime.memcpyPeer(destination, self.index, source, owner.index, size)

    def clear(self, address: int, size: int) -> None:
        with self:
            runtime.memsetAsync(address, 0, size, DEFAULT_STREAM)

    def captured(self, enqueue: Callable[[int], None]) -> "CudaGraph":
        """What `enqueue(stream)` would start, as a graph. The default stream itself cannot be captured."""
        try:  # from here, since Ctrl-C strikes as a call returns, and an open capture would spoil all later ones
            runtime.streamBeginCapture(self._capturing, runtime.streamCaptureModeRelaxed)
            enqueue(self._capturing)
        finally:
            graph = runtime.streamEndCapture(self._capturing)
        try:
            return CudaGraph(runtime.graphInstantiate(graph))
        finally:
            runtime.graphDestroy(graph)

    def milliseconds(self, enqueue: Callable[[], None]) -> float:
        """How long the GPU takes over what `enqueue` starts."""
        start, end = runtime.eventCreate(), runtime.eventCreate()
        try:
            runtime.eventRecord(start, DEFAULT_STREAM)
            enqueue()
            runtime.eventRecord(end, DEFAULT_STREAM)
            runtime.eventSynchronize(end)
            return runtime.eventElapsedTime(start, end)
        finally:
            runtime.eventDestroy(start)
            runtime.eventDestroy(end)


class CudaGraph:
    def __init__(self, handle: int) -> None:
        self._handle, self._process = handle, os.getpid()

    def launch(self) -> None:
        runtime.graphLaunch(self._handle, DEFAULT_STREAM)

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting() and os.getpid() == self._process:  # at exit, CUDA or this module may be gone already
            with contextlib.suppress(*CUDA_ERRORS):
                runtime.graphExecDestroy(self._handle)
