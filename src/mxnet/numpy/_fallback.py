"""Functions that NumPy computes, on copies of the arrays. They have no gradient, and no place in a graph."""

from collections.abc import Callable
from typing import Any

import numpy as onp

from glueball.core.dtypes import CODE_OF
from glueball.runtime.state import state
from glueball.runtime.tape import live_entry
from mxnet._frontend.symbolic import Heads
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy._calls import as_operand

_NAMES = """
allclose apply_along_axis apply_over_axes argpartition argwhere array_equal array_equiv choose compress corrcoef
correlate count_nonzero cov digitize divmod extract float_power frexp heaviside histogram2d
histogram_bin_edges histogramdd i0 interp intersect1d isclose isin ix_ lexsort min_scalar_type modf nanargmax nanargmin
nancumprod nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile packbits partition piecewise poly polyadd
polydiv polyfit polyint polymul polysub positive promote_types ptp real result_type rollaxis roots searchsorted select
setdiff1d setxor1d signbit spacing take_along_axis tril_indices_from trim_zeros triu_indices_from union1d unpackbits
unwrap vander
""".split()  # noqa: SIM905

# These change their first argument. "at" is the method of ufuncs.
_WRITERS = frozenset(("at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"))


def _mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, (list, tuple)):
        return convert(value)
    items = [_mapped(convert, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


class _Exchange:
    """The arrays of one call, on their way to NumPy and back."""

    def __init__(self, name: str, targets: list[Any]) -> None:
        self.name, self.targets = name, targets
        self.sources: list[NDArray] = []
        self.written: list[tuple[Any, onp.ndarray]] = []  # each target, and what NumPy writes to in its place

    def lowered(self, value: Any) -> Any:
        if isinstance(value, Heads):
            raise TypeError(f"{self.name} is computed by NumPy, so it cannot take symbols")
        copy = value
        if isinstance(value, NDArray):
            self.sources.append(value)
            copy = next((copy for target, copy in self.written if target is value), None)
            copy = value.asnumpy() if copy is None else copy
        if isinstance(copy, onp.ndarray) and any(value is target for target in self.targets):
            self.written.append((value, copy))
        return copy

    def write_back(self) -> None:
        for target, copy in self.written:
            self._refuse_lost_gradient(copy)
            if target is not copy:
                target[...] = copy

    def raised(self, value: Any) -> Any:
        self._refuse_lost_gradient(value)
        for target, copy in self.written:
            if value is copy:
                return target
        is_held = isinstance(value, onp.ndarray) and value.dtype in CODE_OF  # complex results stay NumPy's
        return as_operand(value, *self.sources) if is_held else value

    def _refuse_lost_gradient(self, value: Any) -> None:
        is_float = isinstance(value, (onp.ndarray, onp.generic)) and value.dtype.kind == "f"
        if is_float and state.recording and any(map(live_entry, self.sources)):
            raise ValueError(f"{self.name} is computed by NumPy and has no gradient; call it on x.detach()")


def through_numpy(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """NumPy's `function`, taking and giving `mx.np` arrays."""
    name = name or function.__name__

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        out = kwargs.get("out")
        exchange = _Exchange(name, [*args[: name in _WRITERS], *(out if isinstance(out, tuple) else [out])])
        options = {key: _mapped(exchange.lowered, value) for key, value in kwargs.items()}
        result = function(*_mapped(exchange.lowered, args), **options)
        exchange.write_back()
        return _mapped(exchange.raised, result)

    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__doc__ = f"NumPy's `{name}`, computed by NumPy. It has no gradient, and a graph cannot hold it."
    return wrapper


globals().update({name: through_numpy(getattr(onp, name), name) for name in _NAMES})

# NumPy 2 renamed or dropped these.
trapz = through_numpy(getattr(onp, "trapezoid", None) or vars(onp)["trapz"], "trapz")
in1d = through_numpy(lambda *args, **kwargs: onp.isin(*args, **kwargs).ravel(), "in1d")
msort = through_numpy(lambda a: onp.sort(a, 0), "msort")

__all__ = ["in1d", "msort", "trapz"]
__all__ += _NAMES
