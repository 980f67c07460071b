"""Settings that a `with` statement makes current for one thread, such as the name manager."""

import threading
from collections.abc import Callable
from typing import Any, Self

from glueball.core.interrupts import undisturbed


class ScopeStack(threading.local):
    """A thread's open scopes, on top of one that `default` makes."""

    def __init__(self, default: Callable[[], Any]) -> None:
        self.items = [default()]


class _WithCurrent(type):
    _open: ScopeStack

    @property
    def current(cls) -> Any:
        return cls._open.items[-1]

    @current.setter
    def current(cls, scope: Any) -> None:
        cls._open.items[-1] = scope


class Scope(metaclass=_WithCurrent):
    """Each kind of scope sets `_open` on its class. The class's `current` is then the innermost one."""

    _open: ScopeStack

    def __enter__(self) -> Self:
        self._open.items += [self]
        return self

    @undisturbed
    def __exit__(self, *_: Any) -> None:
        del self._open.items[-1]
