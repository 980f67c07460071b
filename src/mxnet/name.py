"""Automatic names for symbols and blocks."""

from mxnet._frontend.scopes import Scope, ScopeStack


class NameManager(Scope):
    """Numbers unnamed things by their kind: `dense0`, `dense1`. A `with` statement makes it this thread's manager."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name` if one is given, and otherwise `hint` with the next number."""
        if name:
            return name
        self._counter[hint] = self._counter.get(hint, 0) + 1
        return f"{hint}{self._counter[hint] - 1}"


class Prefix(NameManager):
    """Puts `prefix` before every name, chosen or automatic."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


NameManager._open = ScopeStack(NameManager)
