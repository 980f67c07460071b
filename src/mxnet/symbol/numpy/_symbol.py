"""The Symbol class with NumPy's operators and methods."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

from glueball.ops.numpy.shapes import DROP, KEEP, REST
from mxnet.numpy._calls import call
from mxnet.numpy._methods import NumpyMethods
from mxnet.symbol.symbol import Symbol


class _Symbol(NumpyMethods, Symbol):  # type: ignore[misc]
    """What an `mx.np` array is in a graph. With several outputs, it behaves as a list of them."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `numpy_scalar * symbol` comes here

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

    def __getitem__(self, key: Any) -> Any:
        """Of several outputs, one or a group. Of one array, what integers, slices, None and ... select."""
        if len(self._heads) != 1 or isinstance(key, str):
            return super().__getitem__(key)
        parts = key if isinstance(key, tuple) else (key,)
        for part in parts:
            if isinstance(part, bool) or not (part is None or part is ... or isinstance(part, (Integral, slice))):
                raise IndexError(
                    f"a symbol is indexed by integers, slices, None and ..., not by {type(part).__name__}; "
                    "use F.np.take or F.npx.gather_nd"
                )
        if parts.count(...) > 1:
            raise IndexError("an index can hold only one ...")
        cut = parts.index(...) if ... in parts else len(parts)
        selected = _index_leading(self, parts[:cut])
        # Without the number of axes, the last ones are reached by making them the first.
        return _index_leading(selected.T, parts[:cut:-1]).T if parts[cut + 1 :] else selected


def _index_leading(symbol: Any, parts: tuple[Any, ...]) -> Any:
    used = [part for part in parts if part is not None]
    if used:
        keys = [part if isinstance(part, slice) else slice(part, part + 1 or None) for part in used]
        begin, end, step = ([getattr(key, bound) for key in keys] for bound in ("start", "stop", "step"))
        symbol = call("_npi_slice", symbol, begin=begin, end=end, step=step)
    if not all(isinstance(part, slice) for part in used):
        codes = [KEEP if isinstance(part, slice) else DROP for part in used]
        symbol = call("_npi_reshape", symbol, newshape=(*codes, REST))
    for axis, part in enumerate(part for part in parts if not isinstance(part, Integral)):
        if part is None:
            symbol = call("_npi_expand_dims", symbol, axis=axis)
    return symbol
