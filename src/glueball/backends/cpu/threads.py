"""How many threads kernels use, and the helpers among them: native threads that never take the GIL."""

import ctypes
import sys
import threading
from typing import Any

from glueball.backends.cpu.allowance import thread_count
from glueball.backends.cpu.llvm.team import LINE, Seat, Team
from glueball.core.forking import in_forked_child
from glueball.core.interrupts import interrupts_held


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    """CPython's threads and locks serve on every platform, and need no GIL."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


class Helpers:
    """The table of `Team` for `count` threads. It is never freed, since helpers read it until the process ends."""

    def __init__(self, count: int) -> None:
        size = Team.SEATS + count * LINE
        block = _python_api("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(size + LINE, 8)
        self.address: int = block + -block % (8 * LINE)
        self._starting = threading.Lock()
        self._words = words = (ctypes.c_uint64 * size).from_address(self.address)
        if sys.platform == "win32":
            offer_core = ctypes.windll.kernel32.SwitchToThread
        else:
            offer_core = ctypes.CDLL(None).sched_yield
        words[Team.THREADS], words[Team.YIELD] = count, _address(offer_core)
        words[Team.SLEEP] = _address(ctypes.pythonapi.PyThread_acquire_lock)
        words[Team.WAKE] = _address(ctypes.pythonapi.PyThread_release_lock)

    def start(self, serve: int) -> None:
        """Start the helpers at the native function `serve`, unless they run. Too few only cost time."""
        if self._words[Team.HELPERS] < self._words[Team.THREADS] - 1:
            with interrupts_held(), self._starting:  # or a second caller would put another helper on the same seat
                self._fill_seats(serve)

    def _fill_seats(self, serve: int) -> None:
        words, pointer = self._words, ctypes.c_void_p
        while (index := words[Team.HELPERS]) < words[Team.THREADS] - 1:
            seat, lock = Team.SEATS + index * LINE, _python_api("PyThread_allocate_lock", pointer)()
            _python_api("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
            words[seat + Seat.TEAM], words[seat + Seat.NUMBER], words[seat + Seat.LOCK] = self.address, index + 1, lock
            begin = _python_api("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
            if begin(serve, self.address + 8 * seat) == -1:
                return
            words[Team.HELPERS] = index + 1


class _Threads:
    def __init__(self) -> None:
        self.count = thread_count()
        self._helpers: dict[int, Helpers] = {}

    def helpers(self, count: int) -> Helpers:
        return self._helpers.get(count) or self._helpers.setdefault(count, Helpers(count))

    def after_fork(self) -> None:
        """A child is one worker among others, and the helpers do not exist in it. Plans notice, and are redone."""
        self.count, self._helpers = 1, {}


threads = _Threads()
in_forked_child(threads.after_fork)
