"""The bounded cache behind dispatch and compiled graphs."""

import gc
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Value = TypeVar("Value")

# One lock for all tracing and compiling, so that threads making the same first call build it once.
_building = threading.RLock()
_has_stopped_collection = False


def _after_fork() -> None:
    """A thread that was building does not exist in the child, and cannot put things back."""
    global _building
    _building = threading.RLock()
    if _has_stopped_collection:
        _resume_collection()


def _resume_collection() -> None:
    global _has_stopped_collection
    gc.enable()
    _has_stopped_collection = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes millions of objects and no garbage cycles to speak of; scanning them would double its time."""
    global _has_stopped_collection
    if not gc.isenabled():
        yield
        return
    try:
        _has_stopped_collection = True
        gc.disable()
        yield
    finally:
        _resume_collection()


class Cache(dict[Hashable, Value]):
    """A hit is a plain `get`. The oldest entry makes room for a new one."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def fill(self, key: Hashable, build: Callable[[], Value]) -> Value:
        with _building:
            if key not in self:
                with _without_collection():
                    value = build()
                if len(self) >= self.capacity:
                    del self[next(iter(self))]
                self[key] = value
            return self[key]
