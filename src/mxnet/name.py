"""Automatic names for symbols and blocks."""

import threading
from typing import Any, Self

from glueball.core.interrupts import undisturbed


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.stack: list[NameManager] = [NameManager()]


class _WithCurrent(type):
    @property
    def current(cls) -> "NameManager":
        return _scopes.stack[-1]

    @current.setter
    def current(cls, manager: "NameManager") -> None:
        _scopes.stack[-1] = manager


class NameManager(metaclass=_WithCurrent):
    """Numbers unnamed things by their kind: `dense0`, `dense1`. A `with` statement makes it this thread's manager."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        if name:
            return name
        self._counter[hint] = self._counter.get(hint, 0) + 1
        return f"{hint}{self._counter[hint] - 1}"

    def __enter__(self) -> Self:
        _scopes.stack += [self]
        return self

    @undisturbed
    def __exit__(self, *_: Any) -> None:
        del _scopes.stack[-1]


class Prefix(NameManager):
    """Puts `prefix` before every name, chosen or automatic."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


_scopes = _Scopes()
