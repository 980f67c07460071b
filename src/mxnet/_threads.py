"""The threads that load data ahead. Unlike futures, their results survive Ctrl-C and a fork."""

import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from glueball.core.interrupts import interrupts_held


class Errand:
    """A call for another thread. It is dropped if nobody holds it any more when its turn comes."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._pid = call, os.getpid()
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._unfinished = threading.Lock()  # Ctrl-C can leave the lock of an `Event` or a `Future` held
        self._unfinished.acquire()

    def _run(self) -> None:
        try:
            self._outcome = self._call(), None
        except BaseException as error:
            self._outcome = None, error
        self._unfinished.release()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it has finished in that time. A forked child lacks the thread, and makes the call itself."""
        if self._outcome is None and self._pid != os.getpid():
            self._run()
        if self._outcome is None and self._unfinished.acquire(timeout=-1 if timeout is None else timeout):
            self._unfinished.release()
        return self._outcome is not None

    def result(self) -> Any:
        self.wait()
        assert self._outcome is not None
        value, error = self._outcome
        if error is not None:
            raise error
        return value


def _run_if_wanted(reference: "weakref.ref[Errand]") -> None:
    if (errand := reference()) is not None:
        errand._run()


class Threads:
    """Up to `count` threads, in each process that uses them."""

    def __init__(self, count: int, name: str) -> None:
        self.count, self._name = count, name
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def start(self, call: Callable[[], Any]) -> Errand:
        errand = Errand(call)
        with interrupts_held():
            if os.getpid() not in self._pools:
                self._pools[os.getpid()] = ThreadPoolExecutor(self.count, self._name)
            self._pools[os.getpid()].submit(_run_if_wanted, weakref.ref(errand))
        return errand

    def close(self) -> None:
        """Let the threads end once they have done what is still wanted."""
        if (pool := self._pools.pop(os.getpid(), None)) is not None:
            pool.shutdown(wait=False)
