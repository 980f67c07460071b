"""Locks that `fork` waits for. A child has only the thread that forked, so it must inherit nobody's half-done work."""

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


def _is_importing() -> bool:
    modules = [module for name, module in sys.modules.copy().items() if name.partition(".")[0] in _LOADED_LAZILY]
    return any(getattr(getattr(module, "__spec__", None), "_initializing", False) for module in modules)


def _take_all() -> None:
    """Imports are waited for too: a module's own lock would stay held in the child."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while threading.active_count() > 1 and _is_importing() and time.monotonic() < deadline:
        time.sleep(0.01)
    for lock in sorted(_ranks, key=_ranks.__getitem__):
        if lock.acquire(timeout=_PATIENCE_SECONDS):
            _forking.taken.append(lock)


def _release_all() -> None:
    while _forking.taken:
        _forking.taken.pop().release()


def _free_all() -> None:
    for lock in _ranks.keys() - _forking.taken:
        lock._at_fork_reinit()
    _release_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_free_all)
