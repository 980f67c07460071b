"""Annotations that every symbol made inside a `with` statement receives."""

from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar, Self

from mxnet._frontend.scopes import Scope, ScopeStack


class AttrScope(Scope):
    """Text annotations such as `ctx_group="left"`. An inner scope adds to the outer one."""

    _subgraph_names: ClassVar[defaultdict[str, int]] = defaultdict(int)

    @staticmethod
    def _unique_subgraph_name(label: str) -> str:
        """A numbered name for a loop's body or a branch, below the scope's `__subgraph_name__` if it has one."""
        if outer := AttrScope.current._attr.get("__subgraph_name__"):
            label = f"{outer}${label}"
        AttrScope._subgraph_names[label] += 1
        return f"{label}{AttrScope._subgraph_names[label] - 1}"

    def __init__(self, **kwargs: str) -> None:
        for name, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"the annotation {name} must be a string, not {value!r}")
        self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """This scope's annotations, overridden by `attr`."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> Self:
        self._attr = AttrScope.current.get(self._attr)
        return super().__enter__()


AttrScope._open = ScopeStack(AttrScope)
