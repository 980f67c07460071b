"""What blocks and parameters both need: one lock for first calls, and word of changes to compiled graphs."""

import weakref
from collections.abc import Iterable
from typing import Any

from glueball.core.forking import Rank, lasting_lock
from mxnet._api import API_2
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import is_np_array

# Held while a block is traced or a deferred parameter is made, so that threads do either once.
first_call = lasting_lock(Rank.FIRST_CALL)


class Dependents:
    """The trace caches that a block or parameter went into. It tells them of changes, so calls need check nothing."""

    __slots__ = ("_caches",)

    def __init__(self) -> None:
        self._caches: weakref.WeakSet[Any] | None = None

    def add(self, cache: Any) -> None:
        if self._caches is None:
            self._caches = weakref.WeakSet()
        self._caches.add(cache)

    def invalidate(self, replaced: NDArray | None = None) -> None:
        """Drop their graphs: all of them, or those that hold the array `replaced`."""
        if self._caches:
            with first_call:
                for cache in list(self._caches):
                    if replaced is None or cache.holds(replaced):
                        cache.clear()


def is_numpy(value: Any) -> bool:
    """Whether an array or symbol is of the `mx.np` kind."""
    if type(value) in (NDArray, Symbol):
        return False
    from mxnet.numpy import ndarray
    from mxnet.symbol.numpy import _Symbol

    return isinstance(value, (ndarray, _Symbol))


def makes_numpy() -> bool:
    """Whether new parameters and states are `mx.np` arrays. Gluon 2 has no others."""
    return API_2 or is_np_array()


def array_class(numpy: bool) -> type[NDArray]:
    if not numpy:
        return NDArray
    from mxnet.numpy import ndarray

    return ndarray


def some_of(names: Iterable[Any], limit: int = 6) -> str:
    """Names for a message, with the middle of a long list left out."""
    quoted = [repr(name) for name in names]
    if len(quoted) > limit + 1:
        quoted[limit // 2 : -limit // 2] = [f"… ({len(quoted) - limit} more)"]
    return ", ".join(quoted) or "none"


def publish(module: str, *classes: type) -> None:
    """Give classes the module that users import them from, so that pickles do not name a file that may move."""
    for cls in classes:
        cls.__module__ = module
