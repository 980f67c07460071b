"""Back ends run primitive graphs on a kind of device. Nothing outside this package asks which kind."""

from glueball.backends.interface import CPU, Backend, Device, Executable
from glueball.core.errors import MXNetError


def backend_for(device: Device) -> Backend:
    if not device.kind.startswith("cpu"):
        raise MXNetError(f"{device} is not available: this release of Glueball runs on the CPU only")
    from glueball.backends.cpu import BACKEND

    return BACKEND


def device_count(kind: str) -> int:
    return int(kind.startswith("cpu"))


def synchronize() -> None:
    """Wait for every device that has been used."""
