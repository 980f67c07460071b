"""Blocks that run their children in a row, or side by side."""

import warnings
from collections.abc import Iterator
from typing import Any

from mxnet import ndarray
from mxnet.gluon._shared import is_numpy
from mxnet.gluon.block import Block, HybridBlock

__all__ = ["Concatenate", "HybridConcatenate", "HybridSequential", "Sequential"]


class _Container(Block):
    """A list of children."""

    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._child_blocks)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._child_blocks.values()))

    def __getitem__(self, key: int | slice) -> Any:
        """A child; or for a slice, a container that shares those children."""
        chosen = list(self._child_blocks.values())[key]
        if not isinstance(chosen, list):
            return chosen
        part = self._empty_like()
        part.add(*chosen)
        return part

    def _empty_like(self) -> "_Container":
        return type(self)(prefix=self._prefix)

    def _chain(self, x: Any, extra: tuple[Any, ...]) -> Any:
        """Only the first child gets the extra arguments. Each later one gets the result before it, whole."""
        for child in self._child_blocks.values():
            x, extra = child(x, *extra), ()
        return x


class Sequential(_Container):
    """Runs its children one after another, as plain Python."""

    def forward(self, x: Any, *args: Any) -> Any:
        return self._chain(x, args)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize each child by itself."""
        if (
            active
            and self._child_blocks
            and all(isinstance(child, HybridBlock) for child in self._child_blocks.values())
        ):
            warnings.warn(
                f"every child of the Sequential {self.prefix!r} is a HybridBlock; as a HybridSequential they would be "
                "compiled together, and run faster",
                stacklevel=2,
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Container, HybridBlock):
    """Runs its children one after another. Hybridized, they become one graph."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return self._chain(x, args)


def _joined(F: Any, results: list[Any], axis: int) -> Any:
    return F.np.concatenate(results, axis=axis) if is_numpy(results[0]) else F.concat(*results, dim=axis)


class Concatenate(Sequential):
    """Gives its input to every child, and joins their results along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty_like(self) -> "Concatenate":
        return type(self)(axis=self.axis, prefix=self._prefix)

    def forward(self, x: Any, *args: Any) -> Any:
        return _joined(ndarray, [child(x, *args) for child in self._child_blocks.values()], self.axis)


class HybridConcatenate(HybridSequential):
    """`Concatenate` that can be hybridized."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty_like(self) -> "HybridConcatenate":
        return type(self)(axis=self.axis, prefix=self._prefix)

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return _joined(F, [child(x, *args) for child in self._child_blocks.values()], self.axis)
