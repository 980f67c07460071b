"""Locks that `fork` waits for. A child has only the thread that forked, so it must inherit nobody's half-done work."""

import concurrent.futures.thread  # noqa: F401  (so that fork takes its lock, and that of `logging`, after ours)
import enum
import os
import sys
import threading
import time
from typing import Any

_PATIENCE_SECONDS = 60  # the holder may be running a user's code that waits for the thread that forks
_LOADED_LAZILY = ("mxnet", "glueball", "numpy", "scipy", "llvmlite", "cv2", "onnx")


class Rank(enum.IntEnum):
    """A thread that holds a lock goes on to take only those of later ranks."""

    FIRST_CALL = enum.auto()
    BUILDING = enum.auto()
    INNERMOST = enum.auto()


class _Forking(threading.local):
    def __init__(self) -> None:
        self.taken: list[Any] = []


_ranks: dict[Any, Rank] = {}
_forking = _Forking()


def lasting_lock(rank: Rank = Rank.INNERMOST) -> threading.RLock:
    """A re-entrant lock for the life of the process, and of its children."""
    lock = threading.RLock()
    _ranks[lock] = rank
    return lock


def in_forked_child(function: Any) -> None:
    """Have `function()` called in each child, on the platforms that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def _is_importing_elsewhere() -> bool:
    """A module's own lock would stay held in the child. Python has no public way to ask."""
    references = getattr(sys.modules["importlib._bootstrap"], "_module_locks", {}).copy()
    locks = [reference() for name, reference in references.items() if name.partition(".")[0] in _LOADED_LAZILY]
    return any(getattr(lock, "owner", None) not in (None, threading.get_ident()) for lock in locks)


def _take_all() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        for lock in sorted(_ranks, key=_ranks.__getitem__):
            if lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                _forking.taken.append(lock)
        if time.monotonic() > deadline or not _is_importing_elsewhere():
            return
        _release_all()  # the import may need them
        time.sleep(0.01)


def _release_all() -> None:
    while _forking.taken:
        _forking.taken.pop().release()


def _free_all() -> None:
    for lock in _ranks.keys() - _forking.taken:
        lock._at_fork_reinit()
    _release_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_free_all)
