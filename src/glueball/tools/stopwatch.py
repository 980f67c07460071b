"""The profiler's watcher: it turns the jobs that run into records."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import perf_counter_ns
from typing import Any

from glueball.backends import Device, backend_for
from glueball.backends.interface import Data
from glueball.compiler.plan import Step
from glueball.core.tensor import Origin
from glueball.runtime.watching import Job, Watcher
from glueball.tools.timeline import MEMORY, Record

_MOST_NAMED = 8  # operators in a row's name; the trace's details have them all


class _Whereabouts(threading.local):
    scope = ""  # of `mx.profiler.scope`
    custom = ""  # the `CustomOp` whose Python is running
    steps: list[tuple[Step, int, int]] | None = None  # of the graph that is running


whereabouts = _Whereabouts()


class Stopwatch(Watcher):
    """Appends to `records`. That needs no lock, which a finalizer could not take."""

    def __init__(self) -> None:
        self.records: deque[Record] = deque()
        self.is_on = False
        self.symbolic = self.imperative = self.memory = self.api = True
        self._held: dict[int, weakref.ref[Any]] = {}

    def note(self, kind: Any, category: str, name: str, time: int, value: float, **details: Any) -> None:
        if self.is_on:
            if whereabouts.scope:
                details["scope"] = whereabouts.scope
            self.records.append(Record(kind, category, name, time, value, threading.get_native_id(), details))

    def run(
        self, job: Job, inputs: Sequence[Data], destinations: Mapping[int, Data], proceed: Callable[[], list[Data]]
    ) -> list[Data]:
        is_timed = self.symbolic if job.is_graph else self.imperative
        results = self._timed(job, proceed) if is_timed else proceed()
        for index, data in enumerate(results):
            if index not in destinations and index not in job.conventions.donated:
                self.adopted(data, job.device)
        return results

    def _timed(self, job: Job, proceed: Callable[[], list[Data]]) -> list[Data]:
        backend, outer = backend_for(job.device), whereabouts.steps
        steps: list[tuple[Step, int, int]] = []
        backend.synchronize()
        whereabouts.steps, start = steps, perf_counter_ns()
        try:
            results = proceed()
            backend.synchronize()
        finally:
            end, whereabouts.steps = perf_counter_ns(), outer
        if not job.is_graph:
            self._note_operators(job, [job.title], start, end, shapes=[x.shape for x in job.graph.inputs])
            return results
        self.note("span", "graph", "backward" if job.is_backward else "forward", start, end - start)
        for step, began, ended in outermost(steps):
            self._note_fused(job, step.origins, began, ended, step.kind)
        if not steps:  # it was interpreted, or its back end does not tell of steps
            self._note_fused(job, (node.origin for node in job.graph.nodes), start, end, "whole graph")
        return results

    def stepped(self, step: Step, start: int, end: int, *_: Any) -> None:
        if whereabouts.steps is not None:
            whereabouts.steps.append((step, start, end))

    def _note_fused(self, job: Job, origins: Iterable[Origin | None], start: int, end: int, kind: str) -> None:
        nodes = {origin.name: origin.operator for origin in origins if origin is not None}
        self._note_operators(
            job, list(dict.fromkeys(nodes.values())) or ["(a copy)"], start, end, nodes=nodes, step=kind
        )

    def _note_operators(self, job: Job, operators: list[str], start: int, end: int, **details: Any) -> None:
        name = (
            "_backward_" * job.is_backward + "+".join(operators[:_MOST_NAMED]) + "+…" * (len(operators) > _MOST_NAMED)
        )
        category, prefix = ("Custom Operator", f"{whereabouts.custom}::") if whereabouts.custom else ("operator", "")
        self.note("span", category, prefix + name, start, end - start, device=str(job.device), **details)

    def compiled(self, job: Job, start: int, end: int) -> None:
        if self.api:
            self.note("span", "compile", "_backward_" * job.is_backward + job.title, start, end - start)

    @contextmanager
    def user_code(self, name: str) -> Iterator[None]:
        outer, whereabouts.custom, start = whereabouts.custom, name, perf_counter_ns()
        try:
            yield
        finally:
            whereabouts.custom = outer
            if self.symbolic or self.imperative:
                self.note("span", "Custom Operator", f"{name}::pure_python", start, perf_counter_ns() - start)

    def adopted(self, data: Data, device: Device) -> None:
        """A record of memory holds the change in bytes, until whoever reads the records in order sums them."""
        key = id(data)
        if not self.memory or key in self._held:
            return
        name, size = f"Memory: {device.kind}/{device.id}", data.itemsize * data.size

        def change(amount: int) -> None:
            self.records.append(Record("counter", MEMORY, name, perf_counter_ns(), amount, 0, {"shown": self.is_on}))

        def freed(_: Any) -> None:
            del self._held[key]
            change(-size)

        self._held[key] = weakref.ref(data, freed)
        change(size)


def outermost(steps: Sequence[tuple[Step, int, int]]) -> list[tuple[Step, int, int]]:
    """A loop's step ends after the steps of its body, whose time it includes."""
    kept: list[tuple[Step, int, int]] = []
    for entry in steps:
        while kept and kept[-1][1] >= entry[1]:
            kept.pop()
        kept.append(entry)
    return kept
