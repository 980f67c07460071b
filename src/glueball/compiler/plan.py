"""A plan: the steps that compute a graph, and the memory that they use."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from glueball.compiler.loops import Geometry, Kernel, is_guarded
from glueball.compiler.strides import Strides
from glueball.core.dtypes import DType
from glueball.core.tensor import Origin, Tensor

# A call's memory is a table of arrays: these two, then the inputs, then the outputs.
ARENA, CONSTANTS, FIRST_INPUT = 0, 1, 2


@dataclass(eq=False, slots=True)
class Buffer:
    """`size` bytes at byte `start` of the array in `slot`."""

    size: int
    slot: int = ARENA
    start: int = 0


class View(NamedTuple):
    buffer: Buffer | None  # None for an iota
    dtype: DType
    shape: tuple[int, ...]
    strides: Strides
    offset: int = 0
    step: int = 0  # with `bound`, for the loop IR's gather, scatter and fold
    bound: int = 0


@dataclass(eq=False, slots=True)
class Launch:
    """Something that runs: it reads some views and writes others."""

    reads: list[View]
    writes: list[View]
    origin: Origin | None

    @property
    def can_fail(self) -> bool:
        """Whether the data can make it raise an error."""
        return isinstance(self, HostLaunch) or (
            isinstance(self, KernelLaunch) and any(map(is_guarded, self.kernel.ops))
        )


@dataclass(eq=False, slots=True)
class KernelLaunch(Launch):
    kernel: Kernel
    geometry: Geometry
    operands: list[View]
    work: int  # roughly, in instructions; tells whether threads are worth waking. 0 if it must run on one
    in_place: bool  # each element is read before it is written, so a write may replace a read of the same view


@dataclass(eq=False, slots=True)
class LibraryLaunch(Launch):
    """Writes the results that are read, and then its scratch memory. With a residual, the result already holds it."""

    node: Tensor


@dataclass(eq=False, slots=True)
class HostLaunch(Launch):
    node: Tensor
    members: list[Tensor]  # the node, then the selections of a node with several results


@dataclass(eq=False)
class Step:
    """What `glueball.explain` shows: the launches of one cluster of nodes."""

    kind: Literal["fused", "library", "host"]
    nodes: list[Tensor]
    launches: list[Launch]
    origins: list[Origin] = field(default_factory=list)
    refusals: dict["Step", str] = field(default_factory=dict)  # why each step that feeds this one is apart from it


@dataclass
class Plan:
    steps: list[Step]
    outputs: list[View]
    constants: np.ndarray
    arena_size: int

    @property
    def launches(self) -> list[Launch]:
        return [launch for step in self.steps for launch in step.launches]
