"""Sums over GPUs with NCCL. They run on each device's default stream, so in order with all other work."""

import socket
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from glueball.backends.cuda.installation import INSTALL
from glueball.backends.interface import Data
from glueball.core.dtypes import DType

_TYPES = {
    np.dtype(name): f"NCCL_{name.upper()}"
    for name in ("int8", "uint8", "int32", "int64", "float16", "float32", "float64")
}


def _library() -> Any:
    """CuPy's binding, or None without NCCL itself, which is a package of its own."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ours says what follows from it
        try:
            from cupy.cuda import nccl
        except ImportError:
            return None
    return nccl if nccl.available else None


def _go_through_host(cause: str) -> None:
    warnings.warn(f"sums over GPUs go without NCCL, which is slower: {cause}", stacklevel=2)


class _Ring:
    def __init__(self, nccl: Any) -> None:
        self._nccl = nccl

    def accepts(self, dtype: DType) -> bool:
        return dtype in _TYPES

    def _summing(self, data: Data) -> tuple[int, int, int]:
        """The count, type and operation of a call."""
        return data.nbytes // data.dtype.itemsize, getattr(self._nccl, _TYPES[data.dtype]), self._nccl.NCCL_SUM


class DeviceRing(_Ring):
    def __init__(self, nccl: Any, gpus: Sequence[Gpu]) -> None:
        super().__init__(nccl)
        self._members = list(zip(gpus, nccl.NcclCommunicator.initAll([gpu.index for gpu in gpus])))

    def sum_into(self, parts: Sequence[Data], total: Data) -> None:
        self._nccl.groupStart()  # one thread drives all devices, so no call may wait for the next
        try:
            for at, ((gpu, communicator), part) in enumerate(zip(self._members, parts, strict=True)):
                target = part if at else total  # only the root's is written
                with gpu:
                    communicator.reduce(part.address, target.address, *self._summing(part), 0, DEFAULT_STREAM)
        finally:
            self._nccl.groupEnd()


class ProcessRing(_Ring):
    def __init__(self, nccl: Any, gpu: Gpu, identity: bytes, rank: int, size: int) -> None:
        super().__init__(nccl)
        self._gpu = gpu
        with gpu:
            self._communicator = nccl.NcclCommunicator(size, identity, rank)

    def sum_in_place(self, data: Data) -> None:
        with self._gpu:
            self._communicator.allReduce(data.address, data.address, *self._summing(data), DEFAULT_STREAM)


def among_devices(gpus: Sequence[Gpu]) -> DeviceRing | None:
    if len(set(gpus)) < len(gpus):  # NCCL takes each GPU once
        return None
    if (nccl := _library()) is None:
        _go_through_host(f"it did not load; {INSTALL}")
        return None
    return DeviceRing(nccl, gpus)


def among_processes(gpu: Gpu, rank: int, gather: Callable[[Any], list[Any]]) -> ProcessRing | None:
    nccl = _library()
    places = gather(nccl and (socket.gethostname(), gpu.bus_id))
    if None in places:
        _go_through_host(f"rank {places.index(None)} lacks it; {INSTALL}")
        return None
    if len(set(places)) < len(places):
        _go_through_host("some ranks share a GPU")
        return None
    identity = gather(nccl.get_unique_id() if rank == 0 else None)[0]
    return ProcessRing(nccl, gpu, identity, rank, len(places))
