"""A block's `_children` as Gluon 2 shows them: weak references, which containers call to get each child."""

import weakref
from collections import OrderedDict
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from typing import Any


class ChildReference(weakref.ref):
    """Called without arguments, it gives the block. In all else it stands for the block, as Gluon 1's code expects."""

    __slots__ = ()

    def __call__(self, *args: Any) -> Any:
        block: Any = super().__call__()
        return block(*args) if args else block

    def __getattr__(self, name: str) -> Any:
        return getattr(self(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self(), name, value)

    def __getitem__(self, key: Any) -> Any:
        return self()[key]

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        return type(self())


def referent(child: Any) -> Any:
    return child() if issubclass(type(child), weakref.ref) else child


class ChildReferences(MutableMapping[str, Any]):
    """A view of the children, which their parent keeps alive."""

    def __init__(self, blocks: MutableMapping[str, Any]) -> None:
        self._blocks = blocks

    def __getitem__(self, name: str) -> ChildReference:
        return ChildReference(self._blocks[name])

    def __setitem__(self, name: str, child: Any) -> None:
        self._blocks[name] = referent(child)

    def __delitem__(self, name: str) -> None:
        del self._blocks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def items(self) -> ItemsView[str, Any]:
        return dict(self).items()  # a dictionary's views can be reversed

    def values(self) -> ValuesView[Any]:
        return dict(self).values()


def _store(block: Any, children: Mapping[str, Any]) -> None:
    vars(block)["_children"] = OrderedDict((name, referent(child)) for name, child in children.items())


as_references = property(lambda block: ChildReferences(block._child_blocks), _store)
