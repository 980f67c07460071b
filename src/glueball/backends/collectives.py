"""Sums that go straight from device to device. Where there is no such way, the caller goes through the host."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from glueball.backends import gpu_backend
from glueball.backends.interface import Data, Device
from glueball.core.dtypes import DType


class DeviceRing(Protocol):
    """Several devices of this process."""

    def accepts(self, dtype: DType) -> bool: ...

    def sum_into(self, parts: Sequence[Data], total: Data) -> None:
        """`parts` has one array on each device, and `total` lies on the first."""


class ProcessRing(Protocol):
    """One device in each process of a job."""

    def accepts(self, dtype: DType) -> bool: ...

    def sum_in_place(self, data: Data) -> None:
        """Every process calls this, with an array of the same size and dtype."""


@functools.cache
def among_devices(devices: tuple[Device, ...]) -> DeviceRing | None:
    if any(device.kind != "gpu" for device in devices):
        return None
    from glueball.backends.cuda import collectives

    return collectives.among_devices([gpu_backend(device).gpu for device in devices])


def among_processes(devices: Sequence[Device], rank: int, gather: Callable[[Any], list[Any]]) -> ProcessRing | None:
    """`devices` has each rank's. All ranks call this, and get a ring or none does; `gather` lists their arguments."""
    if any(device.kind != "gpu" for device in devices):
        return None
    from glueball.backends.cuda import collectives

    return collectives.among_processes(gpu_backend(devices[rank]).gpu, rank, gather)
