"""Watching every graph that runs, for the profiler and the search for NaN.

Dispatch never asks whether someone watches. Instead, each cached executable is swapped for its `Job` when the first
watcher comes, and back when the last one leaves.
"""

import functools
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Protocol

from glueball.backends import Device, Executable
from glueball.backends.interface import Conventions, Data
from glueball.core.forking import lasting_lock
from glueball.core.graph import Graph
from glueball.runtime.cache import Cache
from glueball.runtime.route import executable_for


class Job:
    """An executable with what it computes. Calling the job runs it under the watchers.

    Outputs from `conventions.private_from` on are only saved for backward.
    """

    def __init__(self, program: Any, graph: Graph, conventions: Conventions, is_backward: bool = False) -> None:
        self.graph, self.conventions, self.is_backward = graph, conventions, is_backward
        self.device: Device = program.device
        self.threshold: int = program.threshold
        self.label = program.label
        self.notes: dict[Hashable, Any] = {}  # what watchers have worked out about it
        start = time.perf_counter_ns()
        self.bare = executable_for(graph, conventions, self.device, self.threshold)
        for watcher in watchers.present:
            watcher.compiled(self, start, time.perf_counter_ns())

    @functools.cached_property
    def title(self) -> str:
        """The operator, the update or the function that was called."""
        return getattr(self.label, "__name__", None) or str(self.label)

    @functools.cached_property
    def is_graph(self) -> bool:
        """Whether it is a hybridized block's or an executor's, whose nodes alone have names."""
        return any(node.origin is not None and node.origin.name for node in self.graph.nodes)

    def __call__(
        self, inputs: Sequence[Data], destinations: Mapping[int, Data] | None = None, stamp: Any = None
    ) -> list[Data]:
        run: Callable[[], list[Data]] = functools.partial(self.bare, inputs, destinations, stamp)
        for watcher in watchers.present:
            run = functools.partial(watcher.run, self, inputs, destinations or {}, run)
        return run()


class Watcher:
    """What a watcher may be told. Any thread may call these."""

    def run(
        self, job: Job, inputs: Sequence[Data], destinations: Mapping[int, Data], proceed: Callable[[], list[Data]]
    ) -> list[Data]:
        return proceed()

    def compiled(self, job: Job, start: int, end: int) -> None:
        """The job's executable was made between these times of `perf_counter_ns`."""

    def adopted(self, data: Data, device: Device) -> None:
        """An array was made by something other than a job."""

    def user_code(self, name: str) -> AbstractContextManager[None]:
        """Surrounds a call of an operator that a user wrote in Python."""
        return nullcontext()


class Executables(Cache[Executable]):
    """Holds bare executables, or their jobs while someone watches."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self._jobs: dict[Hashable, Job] = {}

    def fill_with(self, key: Hashable, make_job: Callable[[], Job]) -> Executable:
        def build() -> Executable:
            job = make_job()
            self._jobs = {each: self._jobs[each] for each in self} | {key: job}
            return job if watchers.present else job.bare

        return self.fill(key, build)

    def rewatch(self) -> None:
        for key, job in self._jobs.items():
            if key in self:
                self[key] = job if watchers.present else job.bare


class _Owner(Protocol):
    def rewatch(self) -> None:
        """Bring its `Executables` up to date, and forget any executable that it took from them."""


class _Watchers:
    def __init__(self) -> None:
        self.present: tuple[Watcher, ...] = ()
        self._owners: weakref.WeakSet[_Owner] = weakref.WeakSet()
        self._lock = lasting_lock()

    def enrol(self, owner: _Owner) -> None:
        with self._lock:
            self._owners.add(owner)

    def add(self, watcher: Watcher) -> None:
        with self._lock:
            self._become((*self.present, watcher))

    def remove(self, watcher: Watcher) -> None:
        with self._lock:
            self._become(tuple(each for each in self.present if each is not watcher))

    def _become(self, present: tuple[Watcher, ...]) -> None:
        earlier, self.present = self.present, present
        if bool(earlier) != bool(present):
            for owner in list(self._owners):
                owner.rewatch()

    @contextmanager
    def user_code(self, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            for watcher in self.present:
                stack.enter_context(watcher.user_code(name))
            yield


watchers = _Watchers()
