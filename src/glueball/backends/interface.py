"""What the runtime needs from a back end."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from glueball.compiler.plan import Plan
from glueball.core.dtypes import DType
from glueball.core.graph import Graph

# A NumPy array, or its equivalent on another device. That has NumPy's shape, dtype, strides, reshape, indexing,
# assignment, copy and fill, and `np.asarray` brings its values to the host.
Data: TypeAlias = Any


def address_of(data: Data) -> int:
    return data.ctypes.data if hasattr(data, "ctypes") else data.address


class Device(NamedTuple):
    kind: str
    id: int = 0

    def __str__(self) -> str:
        return f"{self.kind}({self.id})"


CPU = Device("cpu")


class _HostStep(threading.local):
    device = CPU  # whose plan is calling a host function on this thread, so that a user's operator can work there


host_step_of = _HostStep()


class Conventions(NamedTuple):
    """How a graph's inputs and outputs lie in memory. By default they are row-major and do not overlap."""

    donated: Mapping[int, int] = {}  # output → the input that it is written over
    stable: Sequence[int] = ()  # inputs that rarely change, so what is computed from them alone is kept
    keeper: Hashable = None  # equal for graphs that are likely to get the same stable inputs; they share what is kept
    strides: Mapping[int, tuple[int, ...]] = {}  # of dense inputs that are not row-major, in elements
    private_from: int | None = None  # outputs from here on only feed another plan, so any dense layout will do


class Executable(Protocol):
    def __call__(
        self,
        inputs: Sequence[Data],
        destinations: Mapping[int, Data] | None = None,
        stamp: Callable[[], Any] | None = None,
    ) -> list[Data]:
        """The outputs: donated inputs, the given `destinations` (which overlap no input), or new arrays.

        `stamp()` gives a value that differs whenever a stable input has changed.
        """


class Backend(Protocol):
    @property
    def memory(self) -> Device:
        """Whose memory holds the arrays. It is `CPU` for all whose data are NumPy arrays."""

    def adopt(self, data: Data) -> Data:
        """`data` if it is in this memory, or else a copy that is."""

    def synchronize(self) -> None:
        """Wait for the work that was started, and raise the first error in it."""

    def interpret(self, graph: Graph, conventions: Conventions) -> Executable:
        """Evaluate a simplified graph primitive by primitive. Starts at once."""

    def compile(self, graph: Graph, conventions: Conventions) -> Executable:
        """Plan a simplified graph as fused kernels and library calls."""

    def plan(self, graph: Graph, conventions: Conventions) -> Plan:
        """What `compile` would run in every call, without generating any code."""

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Data: ...

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Data: ...

    def release_memory(self) -> None:
        """Give pooled memory that no array uses back to the system."""
