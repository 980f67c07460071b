"""Contexts: where an array lives."""

import re
import threading
from typing import Any, ClassVar

from glueball.backends import Device, backend_for, device_count, gpu_backend
from glueball.core.interrupts import undisturbed

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus"]


class _WithDefault(type):
    @property
    def default_ctx(cls) -> "Context":
        return _defaults.value

    @default_ctx.setter
    def default_ctx(cls, context: "Context") -> None:
        _defaults.value = context


class Context(metaclass=_WithDefault):
    """A device, such as `cpu(0)`. In a `with` statement it becomes this thread's default."""

    devtype2str: ClassVar[dict[int, str]] = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar[dict[str, int]] = {text: number for number, text in devtype2str.items()}
    _default_ctx: ClassVar["_Defaults"]

    def __init__(self, device_type: "str | Context", device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise ValueError(f"the device type must be one of {', '.join(self.devstr2type)}, not {device_type!r}")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = device_id

    @property
    def device_type(self) -> str:
        """ "cpu", "gpu", "cpu_pinned" or "cpu_shared"."""
        return self.devtype2str[self.device_typeid]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and device_of(self) == device_of(other)

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> "Context":
        _defaults.stack = (*_defaults.stack, self)
        return self

    @undisturbed
    def __exit__(self, *_: object) -> None:
        _defaults.stack = _defaults.stack[:-1]

    def empty_cache(self) -> None:
        """Give the idle memory of this device's pool back to the system."""
        backend_for(device_of(self)).release_memory()


class _Defaults(threading.local):
    stack: tuple[Context, ...] = (Context("cpu"),)

    @property
    def value(self) -> Context:
        return self.stack[-1]

    @value.setter
    def value(self, context: Context) -> None:
        self.stack = (*self.stack[:-1], context)


_defaults = Context._default_ctx = _Defaults()  # programs assign to `Context._default_ctx.value`


def cpu(device_id: int = 0) -> Context:
    """The CPU. All ids share its cores and memory."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """The CPU, under the name of MXNet's page-locked memory. Its arrays mix with those of `cpu`."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """An NVIDIA GPU. Whether it exists is checked when an array is put there."""
    return Context("gpu", device_id)


def current_context() -> Context:
    """This thread's default context: `cpu(0)`, or that of the innermost `with` statement."""
    return _defaults.value


def num_gpus() -> int:
    """The number of GPUs that can be used; 0 without a driver or CuPy."""
    return device_count("gpu")


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a GPU."""
    return gpu_backend(Device("gpu", device_id)).memory_info()


def device_of(ctx: Any) -> Device:
    """The engine's name for a context, for its text, or (given None or "") for the current context."""
    ctx = ctx or current_context()
    if isinstance(ctx, Context):
        return Device(ctx.device_type, ctx.device_id)
    if isinstance(ctx, str) and (found := re.fullmatch(r"(\w+)\((\d+)\)", ctx)):
        return device_of(Context(found[1], int(found[2])))
    raise TypeError(f"expected a context such as mx.cpu(), not {ctx!r}")
