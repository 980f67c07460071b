"""The threads or processes that load batches for a DataLoader.

Both pools have the `apply_async` and `terminate` of `multiprocessing.Pool`, which libraries that extend the loader
rely on. That class itself would not do: when a worker dies it starts another, and the lost task is awaited for ever.
"""

import collections
import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np

from glueball.core.forking import in_forked_child
from glueball.core.interrupts import interrupts_held
from glueball.runtime import keys
from mxnet import util
from mxnet._threads import Errand, Threads
from mxnet.context import cpu, device_of
from mxnet.gluon.data._channel import Parcel, receive
from mxnet.gluon.data._luggage import Luggage

# A dead worker's socket stays open if it had children of its own, so its process is also checked this often.
_CHECK_EVERY_SECONDS = 0.5


class _Task(NamedTuple):
    """A call, with the submitting thread's NumPy switches."""

    function: Callable[..., Any]
    args: Sequence[Any]
    np_shape: bool
    np_array: bool
    np_default_dtype: bool

    @classmethod
    def of(cls, function: Callable[..., Any], args: Sequence[Any]) -> "_Task":
        return cls(function, args, util.is_np_shape(), util.is_np_array(), util.is_np_default_dtype())

    def run(self) -> Any:
        with util.np_shape(self.np_shape), util.np_array(self.np_array), util.np_default_dtype(self.np_default_dtype):
            return self.function(*self.args)


def _too_slow(timeout: float | None) -> Exception:
    return multiprocessing.TimeoutError(
        f"a DataLoader worker gave no batch for {timeout} seconds; if loading is that slow, raise `timeout`"
    )


class _ThreadResult:
    def __init__(self, errand: Errand) -> None:
        self._errand = errand

    def get(self, timeout: float | None = None) -> Any:
        if not self._errand.wait(timeout):
            raise _too_slow(timeout)
        return self._errand.result()


class ThreadPool:
    """Worker threads. They share the program's random streams, in whatever order they happen to run."""

    is_usable = True

    def __init__(self, count: int) -> None:
        self._threads = Threads(count, "DataLoader")

    def apply_async(self, function: Callable[..., Any], args: Sequence[Any]) -> _ThreadResult:
        return _ThreadResult(self._threads.start(_Task.of(function, args).run))

    def terminate(self) -> None:
        self.is_usable = False
        self._threads.close()


class _Seeds(NamedTuple):
    """One task's seeds. Each comes from the same library's stream in the parent, so seeding that repeats them."""

    python: int
    numpy: list[int]
    mxnet: int

    @classmethod
    def draw(cls) -> "_Seeds":
        words = np.random.randint(1 << 32, size=2, dtype=np.uint32).tolist()
        return cls(random.getrandbits(64), words, int(keys.next_key(device_of(cpu()))))

    def plant(self) -> None:
        random.seed(self.python)
        np.random.seed(self.numpy)
        keys.seed(self.mxnet)


class _Resident(NamedTuple):
    """Stands for an argument that the workers were given when they started."""

    position: int


def _failure(error: Exception) -> Parcel:
    where = f"It was raised in a DataLoader worker:\n{''.join(traceback.format_exception(error))}"
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(where)
    return Parcel((None, error))


def _take_tasks(connection: Any, tasks: queue.SimpleQueue) -> None:
    """Keeps the socket drained, so that sending a task never blocks the parent; ends the worker with its parent."""
    parent: Any = multiprocessing.parent_process()
    with contextlib.suppress(EOFError, OSError):
        while parent.sentinel not in wait([connection, parent.sentinel]):
            tasks.put(connection.recv_bytes())
    os._exit(0)


def _serve(connection: Any, luggage: Luggage) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.environ["OMP_NUM_THREADS"] = "1"  # the workers are the parallelism; a forked one is single-threaded anyway
    luggage.receive(connection)
    tasks: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=_take_tasks, args=(connection, tasks), daemon=True).start()
    while True:
        try:
            seeds, task = pickle.loads(tasks.get())
            residents = luggage.open()
            seeds.plant()
            args = [residents[arg.position] if isinstance(arg, _Resident) else arg for arg in task.args]
            reply = Parcel((task._replace(args=args).run(), None))
        except Exception as error:
            reply = _failure(error)
        try:
            reply.send(connection)
        except ConnectionError:
            return


class _ProcessResult:
    def __init__(self, pool: "ProcessPool", worker: "_Worker") -> None:
        self._pool, self._worker = pool, worker
        self.reply: tuple[bytes, list[memoryview]] | None = None

    def get(self, timeout: float | None = None) -> Any:
        with self._worker.reading:
            while self.reply is None:
                self._pool.read_reply(self._worker, timeout)
        value, error = pickle.loads(self.reply[0], buffers=self.reply[1])
        if error is not None:
            raise error
        return value


_started: "weakref.WeakSet[multiprocessing.Process]" = weakref.WeakSet()


def _disown_workers() -> None:
    """`multiprocessing` would end the parent's workers when a child of `os.fork` exits."""
    getattr(multiprocessing.process, "_children", set()).difference_update(_started)


in_forked_child(_disown_workers)


class _Worker:
    """The parent's side of one process, which answers its tasks in order."""

    def __init__(self, residents: Sequence[Any]) -> None:
        self.connection, far_end = multiprocessing.Pipe()
        luggage = Luggage(residents)
        with far_end:
            self.process = multiprocessing.Process(target=_serve, args=(far_end, luggage), daemon=True)
            self.process.start()
        _started.add(self.process)
        with contextlib.suppress(OSError):  # a death is reported with the first batch
            luggage.send(self.connection)
        self.awaited: collections.deque[weakref.ref[_ProcessResult]] = collections.deque()
        self.reading = threading.Lock()

    def death(self) -> RuntimeError:
        self.process.join(_CHECK_EVERY_SECONDS)
        code = self.process.exitcode
        cause = (
            f"was ended by signal {-code} ({signal.strsignal(-code)})" if code and code < 0 else f"exited with {code}"
        )
        hint = ", as happens when memory runs out" if code == -9 else ""
        if code == 1 and multiprocessing.get_start_method() != "fork":
            hint = '. A worker imports the program, whose own work must be under `if __name__ == "__main__":`'
        return RuntimeError(f"the DataLoader worker with process id {self.process.pid} {cause}{hint}")


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked copy of the pool does not own the processes
        return
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.join()
        worker.connection.close()


class ProcessPool:
    """Worker processes, started by `multiprocessing`'s current method.

    `residents` reach each worker once, and are never pickled under fork. Every task has seeds of its own, so its
    result depends neither on the worker that runs it nor on that worker's earlier tasks.
    """

    def __init__(self, count: int, residents: Sequence[Any]) -> None:
        self._residents = residents
        self._owner = os.getpid()
        self._workers: list[_Worker] = []
        self._sending = threading.Lock()
        self._sent = 0
        self.terminate = weakref.finalize(self, _stop, self._workers, self._owner)
        with interrupts_held():  # also in a worker that has yet to ignore them
            self._workers.extend(_Worker(residents) for _ in range(count))

    @property
    def is_usable(self) -> bool:
        return self.terminate.alive and os.getpid() == self._owner

    def apply_async(self, function: Callable[..., Any], args: Sequence[Any]) -> _ProcessResult:
        markers = {id(resident): _Resident(position) for position, resident in enumerate(self._residents)}
        message = pickle.dumps((_Seeds.draw(), _Task.of(function, [markers.get(id(arg), arg) for arg in args])))
        with interrupts_held(), self._sending:  # a reply that is awaited must have been asked for
            worker = self._workers[self._sent % len(self._workers)]
            self._sent += 1
            result = _ProcessResult(self, worker)
            worker.awaited.append(weakref.ref(result))
            with contextlib.suppress(OSError):  # a death is reported in its turn, after the batches before it
                worker.connection.send_bytes(message)
        return result

    def read_reply(self, worker: _Worker, timeout: float | None) -> None:
        """Give a worker's next reply to the result that awaits it. Any failure ends the pool."""
        if not self.is_usable:
            raise RuntimeError("the DataLoader's workers have stopped; iterate over the loader again to start new ones")
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            while not worker.connection.poll(max(0, min(_CHECK_EVERY_SECONDS, deadline - time.monotonic()))):
                if not worker.process.is_alive():
                    raise EOFError
                if time.monotonic() >= deadline:
                    raise _too_slow(timeout)
            reply = receive(worker.connection)
            if (result := worker.awaited.popleft()()) is not None:
                result.reply = reply
        except BaseException as error:  # also Ctrl-C, which may leave half a message unread
            failure = worker.death() if isinstance(error, (EOFError, ConnectionError)) else error
            self.terminate()
            raise failure from None
