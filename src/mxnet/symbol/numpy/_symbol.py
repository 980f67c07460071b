"""The Symbol class with NumPy's operators and methods."""

from collections.abc import Iterator
from typing import Any, Self

from mxnet.numpy._methods import NumpyMethods
from mxnet.symbol.symbol import Symbol


class _Symbol(NumpyMethods, Symbol):  # type: ignore[misc]
    """What an `mx.np` array is in a graph. With several outputs, it behaves as a list of them."""

    __slots__ = ()

    @property
    def num_outputs(self) -> int:
        return len(self._heads)

    def as_nd_ndarray(self) -> Symbol:
        """The same outputs as an `mx.sym` symbol."""
        return Symbol(self._heads)

    def as_np_ndarray(self) -> Self:
        return self

    def _require_list(self) -> None:
        if len(self._heads) == 1:
            raise TypeError(f"{self!r} stands for one array, whose length is not known while a graph is composed")

    def __len__(self) -> int:
        self._require_list()
        return super().__len__()

    def __iter__(self) -> Iterator[Self]:
        self._require_list()
        return super().__iter__()
