"""The bounded cache behind dispatch and compiled graphs."""

import gc
from collections.abc import Callable, Hashable
from typing import TypeVar

from glueball.core.forking import Rank, lasting_lock

Value = TypeVar("Value")

# One lock for all tracing and compiling, so that threads making the same first call build it once.
_building = lasting_lock(Rank.BUILDING)


def _without_collection(build: Callable[[], Value]) -> Value:
    """Compiling makes millions of objects and no garbage cycles to speak of; scanning them would double its time."""
    if not gc.isenabled():
        return build()
    try:
        gc.disable()
        return build()
    finally:
        gc.enable()


class Cache(dict[Hashable, Value]):
    """A hit is a plain `get`. The oldest entry makes room for a new one."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def fill(self, key: Hashable, build: Callable[[], Value]) -> Value:
        with _building:
            if key not in self:
                value = _without_collection(build)
                if len(self) >= self.capacity:
                    del self[next(iter(self))]
                self[key] = value
            return self[key]
