"""Calls that wait for other devices.

A program runs its network on one device after another, but `SyncBatchNorm` needs all their batches at once. So on the
earlier devices its results, and all that is computed from them, are allocated now and filled when the last device has
come. Nothing here runs unless such an operator is waiting.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from glueball.core.errors import MXNetError
from glueball.core.forking import Rank, lasting_lock
from glueball.runtime.array import Array, Spec
from glueball.runtime.state import state
from glueball.runtime.tape import Step, live_entry

A = TypeVar("A", bound=Array)

_PATIENCE = 300  # seconds for which a thread waits for those that run the other devices


class Promise(Step):
    """Stands on the tape for a result that is computed later, and then passes its gradient on."""

    __slots__ = ("meeting", "on_backward")

    def __init__(self, spec: Spec) -> None:
        super().__init__([None], [spec], ())
        self.meeting: Any = None
        self.on_backward: Callable[[], None] | None = None

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        if self.on_backward:
            self.on_backward()
        return cotangents

    def release(self) -> None:
        super().release()
        self.meeting = self.on_backward = None


class Task:
    """`run` is called once nothing is `missing` and the tasks in `after` have run, in the mode of its making."""

    def __init__(self, run: Callable[[], Any], missing: int = 0, label: str = "") -> None:
        self.run, self.missing, self.label = run, missing, label
        self.recording, self.mode = state.recording, state.mode
        self.after: set[Task] = set()
        self.reads: list[Array] = []
        self.writes: list[Array] = []

    def depend(self, reads: Iterable[Array], writes: Iterable[Array]) -> None:
        reads, writes = [array._owner for array in reads], [array._owner for array in writes]
        self.after |= _writers_of((*reads, *writes)) - {self}
        overwritten = set(map(id, writes))
        if overwritten & _read:
            self.after |= {task for task in tasks if task is not self and overwritten & set(map(id, task.reads))}
        self.reads += reads
        self.writes += writes
        _read.update(map(id, reads))
        _writer.update(dict.fromkeys(overwritten, self))
        tasks[self] = None


tasks: dict[Task, None] = {}  # in the order of their calls; callers look here first, which is quick
has_promised = False  # until then, the tape needs no special care
lock = lasting_lock(Rank.FIRST_CALL)
_progress = threading.Condition(lock)  # never in a `with` statement: Ctrl-C could strike its `__exit__`
_writer: dict[int, Task] = {}  # by the id of an array's owner, which the task keeps alive
_read: set[int] = set()
_running: list[Task] = []


def _writers_of(arrays: Iterable[Array]) -> set[Task]:
    return {_writer[id(array._owner)] for array in arrays if id(array._owner) in _writer}


def is_waiting(array: Array) -> bool:
    return id(array._owner) in _writer


def promised(specs: Sequence[Spec], cls: type[A], inputs: Sequence[Array]) -> list[A]:
    """The results of a call that is yet to run."""
    global has_promised
    has_promised = True
    results = [cls._empty(spec.shape, spec.dtype, spec.device) for spec in specs]
    for result in results:
        result._data.fill(float("nan") if result._spec.dtype.kind == "f" else 0)
        if state.recording and any(map(live_entry, inputs)):
            result._entry = (Promise(result._spec), 0)
    return results


def promises_of(results: Sequence[Array]) -> list[Any]:
    """Taken at once, because the user may give the arrays other places on the tape."""
    return [result._entry and result._entry[0] for result in results]


def fulfil(results: Sequence[Array], promises: Sequence[Promise | None], values: Sequence[Array]) -> None:
    for result, promise, value in zip(results, promises, values):
        result._store(..., value._data)
        if promise is not None:
            promise.sources = [live_entry(value)]


def later(run: Callable[[], Any], reads: Sequence[Array], writes: Sequence[Array] = ()) -> bool:
    """Keep `run` for later if one of these arrays waits. False if the caller is to go on now."""
    with lock:
        if _running or not _writers_of((*reads, *writes)):
            return False
        Task(run).depend(reads, writes)
        return True


def later_call(
    call: Callable[[], Sequence[Array]],
    inputs: Sequence[Array],
    specs: Sequence[Spec],
    cls: type[A],
    out: Sequence[A] | None = None,
    updated: Sequence[Array] = (),
) -> list[A] | None:
    """`later` for a call that has results."""
    with lock:
        if _running or not _writers_of((*inputs, *(out or ()))):
            return None
        if out is not None and state.recording and any(map(live_entry, inputs)):
            raise MXNetError("out= cannot be recorded for an array that waits for SyncBatchNorm's other devices")
        if out is not None:
            later(call, inputs, [*out, *updated])
            return list(out)
        results = promised(specs, cls, inputs)
        promises = promises_of(results)
        later(lambda: fulfil(results, promises, call()), inputs, [*results, *updated])
        return results


def run_ready() -> None:
    """Run all that no longer waits. The caller holds the lock."""
    outer = state.recording, state.mode
    try:
        while ready := [task for task in tasks if not task.missing and tasks.keys().isdisjoint(task.after)]:
            for task in ready:
                _running.append(task)
                state.recording, state.mode = task.recording, task.mode
                task.run()
                del tasks[_running.pop()]
                for owner in task.writes:
                    if _writer.get(id(owner)) is task:
                        del _writer[id(owner)]
                task.after, task.reads, task.writes = set(), [], []  # the tape may keep it, but not the activations
        if not tasks:
            _read.clear()
    except BaseException:
        _abandon()
        raise
    finally:
        state.recording, state.mode = outer
        _progress.notify_all()


def _abandon() -> None:
    """Forget the waiting calls, so that the next pass starts afresh."""
    for collection in (tasks, _writer, _read, _running):
        collection.clear()


def require_ready(*arrays: Array) -> None:
    """Raise if these arrays wait for devices that no other thread runs; without arrays, if any call does."""

    def is_ready() -> bool:
        return bool(_running) or not (_writers_of(arrays) if arrays else tasks)

    with lock:
        if _progress.wait_for(is_ready, 0 if threading.current_thread() is threading.main_thread() else _PATIENCE):
            return
        first = next(task for task in tasks if task.missing)
        _abandon()
        raise MXNetError(
            f"{first.label} still waits for {first.missing} of its devices, so what follows it has no value yet. "
            "Run the network on all devices before reading a result, and give num_devices as their number"
        )
