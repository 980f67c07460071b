"""The operators and methods that `ndarray` and `_Symbol` share."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as onp

from glueball.core.dtypes import as_dtype
from mxnet._frontend.fluent import FLUENT_OPERATORS
from mxnet.numpy import _products, _rearranging, _reductions, _searching, _shapes, _statistics, _ufuncs
from mxnet.numpy._calls import Operand, call, is_number, is_operand, require_default


def _combines(other: Any) -> bool:
    return is_operand(other) or is_number(other) or isinstance(other, (onp.ndarray, list, tuple))


def _binary(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: function(self, other) if _combines(other) else NotImplemented


def _both_ways(function: Callable[..., Any]) -> tuple[Any, Any]:
    return _binary(function), _binary(lambda self, other: function(other, self))


class NumpyMethods:
    """Each method is the `mx.np` function of its name."""

    __slots__ = ()

    __add__, __radd__ = _both_ways(_ufuncs.add)
    __sub__, __rsub__ = _both_ways(_ufuncs.subtract)
    __mul__, __rmul__ = _both_ways(_ufuncs.multiply)
    __truediv__, __rtruediv__ = _both_ways(_ufuncs.true_divide)
    __mod__, __rmod__ = _both_ways(_ufuncs.mod)
    __pow__, __rpow__ = _both_ways(_ufuncs.power)
    __matmul__, __rmatmul__ = _both_ways(_products.matmul)
    __and__, __rand__ = _both_ways(_ufuncs.bitwise_and)
    __or__, __ror__ = _both_ways(_ufuncs.bitwise_or)
    __xor__, __rxor__ = _both_ways(_ufuncs.bitwise_xor)
    __eq__, __ne__ = _binary(_ufuncs.equal), _binary(_ufuncs.not_equal)
    __gt__, __ge__ = _binary(_ufuncs.greater), _binary(_ufuncs.greater_equal)
    __lt__, __le__ = _binary(_ufuncs.less), _binary(_ufuncs.less_equal)
    __hash__ = object.__hash__

    def __neg__(self) -> Operand:
        return call("_npi_negative", self)

    def __pos__(self) -> Operand:
        return call("_np_copy", self)

    def __abs__(self) -> Operand:
        return call("_npi_absolute", self)

    def __invert__(self) -> Operand:
        return call("_npi_bitwise_not", self)

    @property
    def T(self) -> Operand:
        """A copy with the axes reversed."""
        return _shapes.transpose(self)

    def astype(
        self, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Operand:
        """The elements in another dtype. Floats are truncated, and integers wrap."""
        require_default("astype", order=(order, "K", "C", "A"), casting=(casting, "unsafe"), subok=(subok, True))
        dtype = as_dtype(onp.float32 if dtype is None else dtype)
        return self if not copy and getattr(self, "dtype", "") == dtype else call("_npi_cast", self, dtype=dtype)

    def copy(self, order: str = "C") -> Operand:
        """The same values in new memory."""
        require_default("copy", order=(order, "C", "K", "A"))
        return call("_np_copy", self)

    def reshape(self, *shape: Any, order: str = "C") -> Operand:
        """The same elements in another shape, given as a tuple or extent by extent. One extent may be -1."""
        if not shape:
            raise TypeError("reshape needs the new shape")
        return _shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Operand:
        """The axes in the order given as a tuple or one by one; reversed if there are none."""
        return _shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Operand:
        """A copy of the elements as a vector."""
        return _shapes.ravel(self, order)

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Operand:
        """The sum along `axis`, or of all elements."""
        return _reductions.sum(self, axis, dtype, keepdims, out=out)

    def max(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Operand:
        """The largest element along `axis`, or of all."""
        return _reductions.max(self, axis, keepdims, out)

    def min(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Operand:
        """The smallest element along `axis`, or of all."""
        return _reductions.min(self, axis, keepdims, out)

    def all(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Operand:
        """Whether every element differs from 0."""
        return _reductions.all(self, axis, keepdims, out)

    def any(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Operand:
        """Whether some element differs from 0."""
        return _reductions.any(self, axis, keepdims, out)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Operand:
        """Each element limited to [min, max]."""
        return _ufuncs.clip(self, min, max, out)

    prod, mean, std, var = _reductions.prod, _reductions.mean, _reductions.std, _reductions.var
    argmax, argmin = _reductions.argmax, _reductions.argmin
    broadcast_to, ravel, repeat = _shapes.broadcast_to, _shapes.ravel, _shapes.repeat
    squeeze, swapaxes = _shapes.squeeze, _shapes.swapaxes
    argsort, nonzero, sort, take = _searching.argsort, _searching.nonzero, _searching.sort, _searching.take
    cumprod, cumsum = _statistics.cumprod, _statistics.cumsum
    diagonal, trace = _rearranging.diagonal, _rearranging.trace
    dot, round = _products.dot, _ufuncs.around


def _withdrawn(name: str) -> property:
    def refuse(self: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} has no method {name!r}; use a function of mx.np or mx.npx")

    return property(refuse)


# The inherited methods that NumPy lacks would quietly answer with `mx.nd` arrays and rules.
for _name in FLUENT_OPERATORS:
    if not hasattr(NumpyMethods, _name):
        setattr(NumpyMethods, _name, _withdrawn(_name))
