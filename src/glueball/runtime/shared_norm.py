"""`SyncBatchNorm` over several devices. Only the channels' statistics travel; the batches stay where they are."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from glueball.backends import Device
from glueball.core.errors import MXNetError
from glueball.ops import Attributes
from glueball.ops.nn import shared_statistics as bodies
from glueball.runtime import postponed
from glueball.runtime.array import Array
from glueball.runtime.dispatch import run_function
from glueball.runtime.program import Program
from glueball.runtime.state import recording, state
from glueball.runtime.transfer import is_reachable, transfer

A = TypeVar("A", bound=Array)


class _Member(NamedTuple):
    inputs: Sequence[Array]
    results: Sequence[Array]
    promises: Sequence[Any]


def _on(array: Array, device: Device) -> Array:
    return array if is_reachable(array, device) else transfer(array, device, Array)


def _move_towards(moving: Sequence[Array], statistics: Array, momentum: float) -> None:
    with recording(False):
        for row, array in enumerate(moving):
            run_function(bodies.moved, [array, statistics], row, momentum, out=array)


class Meeting(postponed.Task):
    """One call of a layer on each of its devices."""

    def __init__(self, at: Attributes) -> None:
        super().__init__(self._normalize, at.ndev, f"the SyncBatchNorm {at.key!r}")
        self.at = at
        self.members: dict[Device, _Member] = {}
        self.recorded = 0  # how many members are on the tape
        self.early_heads: dict[int, Any] = {}  # of `backward` calls that reached only some of those

    def _normalize(self) -> None:
        at, members, self.members = self.at, self.members, {}
        batches = [member.inputs[0] for member in members.values()]
        shapes = [batch._spec.shape for batch in batches]
        if len({shape[1] for shape in shapes}) > 1:
            raise MXNetError(f"{self.label} was given different numbers of channels: {shapes}")
        own = [_on(run_function(bodies.statistics_of, [batch]), batches[0]._spec.device) for batch in batches]
        pooled = run_function(bodies.pooled, own, *shapes)
        for device, (inputs, results, promises) in members.items():
            data, gamma, beta, *moving = inputs
            statistics = _on(pooled, device)
            values = [run_function(bodies.normalized, [data, gamma, beta, statistics], at.eps, at.fix_gamma)]
            values += [run_function(bodies.reported, [gamma, statistics], row) for row in range(len(results) - 1)]
            postponed.fulfil(results, promises, values)
            if promises[0] is not None:  # as with BatchNorm, it is backward that moves the statistics
                promises[0].on_backward = functools.partial(_move_towards, moving, statistics, at.momentum)
                promises[0].meeting = self
                self.recorded += 1


class SharedNorm:
    """Takes the place of the operator's program. `alone` is that for one device, which has checked the inputs."""

    plain = None

    def __init__(self, at: Attributes, alone: Program) -> None:
        self.at, self.specs, self.device = at, alone.specs, alone.device

    def __call__(self, inputs: Sequence[Array], scalars: Any, cls: type[A], out: Sequence[A] | None = None) -> list[A]:
        if out is not None:
            raise MXNetError("SyncBatchNorm takes no out= when it spans several devices")
        with postponed.lock:
            meeting = self._next_meeting()
            results = postponed.promised(self.specs, cls, inputs)
            meeting.members[self.device] = _Member(inputs, results, postponed.promises_of(results))
            meeting.recording |= state.recording
            meeting.missing -= 1
            meeting.depend(inputs, results)
            postponed.run_ready()
        return results

    def _next_meeting(self) -> Meeting:
        """A layer that is called twice in a pass has two, and each device comes to them in order."""
        for task in postponed.tasks:
            if not (isinstance(task, Meeting) and task.missing and self.device not in task.members):
                continue
            if (task.at.key, task.at.ndev) == (self.at.key, self.at.ndev):
                return task
        return Meeting(self.at)
