"""The array class of `mx.np`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as onp

from glueball.core.dtypes import as_dtype, boolean, float32
from mxnet._api import API_2
from mxnet.context import Context, current_context, device_of
from mxnet.ndarray.ndarray import NDArray, is_traced
from mxnet.numpy import _ufuncs
from mxnet.numpy._calls import as_operand, call, is_number, or_default, with_numpy_shapes
from mxnet.numpy._methods import NumpyMethods
from mxnet.util import is_np_default_dtype

__all__ = ["array", "asarray", "ndarray"]


def _in_place(function: Callable[..., Any]) -> Callable[["ndarray", Any], "ndarray"]:
    def method(self: "ndarray", other: Any) -> "ndarray":
        if not is_number(other):
            other = as_operand(other, self, dtype=self.dtype if isinstance(other, (list, tuple)) else None)
            if other.dtype != self.dtype and onp.can_cast(other.dtype, self.dtype, "same_kind"):
                other = other.astype(self.dtype)
        return function(self, other, out=self)

    return method


class ndarray(NumpyMethods, NDArray):  # type: ignore[misc]
    """An array with NumPy's rules. Make one with `mx.np.array`, `mx.np.zeros` and their like."""

    __slots__ = ()
    __module__ = "mxnet.numpy"
    _numpy_semantics = True  # for indexing

    __iadd__, __isub__ = _in_place(_ufuncs.add), _in_place(_ufuncs.subtract)
    __imul__, __itruediv__ = _in_place(_ufuncs.multiply), _in_place(_ufuncs.true_divide)
    __imod__ = _in_place(_ufuncs.mod)
    __iand__, __ior__ = _in_place(_ufuncs.bitwise_and), _in_place(_ufuncs.bitwise_or)
    __ixor__ = _in_place(_ufuncs.bitwise_xor)

    def __array_function__(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from mxnet.numpy_dispatch_protocol import dispatch

        if not all(issubclass(kind, (ndarray, onp.ndarray)) for kind in types):
            return NotImplemented
        return dispatch(func, args, kwargs)

    def __array_ufunc__(self, ufunc: onp.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        from mxnet.numpy_dispatch_protocol import dispatch_ufunc

        return dispatch_ufunc(ufunc, method, inputs, kwargs)

    @property
    def grad(self) -> Any:
        """The gradient that `backward` stored; None unless `attach_grad` was called."""
        gradient = super().grad
        return ndarray._alias_of(gradient) if type(gradient) is NDArray else gradient

    def reshape_view(self, *shape: Any) -> Self:
        """`reshape`, but sharing the memory unless the call is being recorded."""
        if is_traced():
            return self.reshape(*shape)
        return self._view_of(self, self._data.reshape(*shape))

    def slice_assign(self, rhs: Any, begin: Any, end: Any, step: Any) -> Self:
        """Write an array to `self[begin[0]:end[0]:step[0], …]`."""
        return call("_npi_slice_assign", self, rhs, begin=begin, end=end, step=step, out=self)

    def slice_assign_scalar(self, value: float, begin: Any, end: Any, step: Any) -> Self:
        """Write a number to `self[begin[0]:end[0]:step[0], …]`."""
        return call("_npi_slice_assign_scalar", self, scalar=value, begin=begin, end=end, step=step, out=self)

    @property
    def dtype(self) -> Any:
        return self._spec.dtype

    def as_nd_ndarray(self) -> NDArray:
        """The same memory as an `mx.nd` array."""
        return NDArray._alias_of(self)

    def as_np_ndarray(self) -> Self:
        return self

    def as_in_ctx(self, ctx: Context) -> Self:
        """The array itself if it is on `ctx`, or else a copy there."""
        return self.as_in_context(ctx)

    def copyto(self, other: Any) -> Any:
        """Copy into an array of the same shape, converting the dtype; or into a new array on a context."""
        return with_numpy_shapes(super().copyto, other)

    def item(self, *args: Any) -> Any:
        """One element as a Python number."""
        return self.asnumpy().item(*args)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.asnumpy().tolist()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"only a 0-d integer array is an index, not one of shape {self.shape} and {self.dtype}")
        return self.item()

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __round__(self, ndigits: int = 0) -> Self:
        return _ufuncs.around(self, ndigits)

    def __ceil__(self) -> Self:
        return call("_npi_ceil", self)

    def __floor__(self) -> Self:
        return call("_npi_floor", self)

    def __trunc__(self) -> Self:
        return call("_npi_trunc", self)

    def __repr__(self) -> str:
        """As NumPy's, but it is float32 that goes without saying."""
        values = self.asnumpy()
        notes = [onp.array2string(values, separator=", ", prefix="array(")]
        notes += [f"shape={self.shape}"] * (not self.size and self.ndim > 1)
        notes += [f"dtype={self.dtype}"] * (self.dtype not in (float32, boolean))
        notes += [f"ctx={self.ctx}"] * (self.ctx.device_type == "gpu")
        return f"array({', '.join(notes)})"

    def __str__(self) -> str:
        return str(self.asnumpy()) + f" @{self.ctx}" * (self.ctx.device_type == "gpu")

    def __format__(self, spec: str) -> str:
        return format(self.asnumpy(), spec) if spec else str(self)


def array(object: Any, dtype: Any = None, ctx: Context | None = None) -> ndarray:
    """A copy of an array or of nested lists. What has no dtype of its own becomes float32 by default."""
    if isinstance(object, NDArray):
        source = ndarray._alias_of(object) if not isinstance(object, ndarray) else object
        return source.astype(source.dtype if dtype is None else dtype).as_in_ctx(ctx or current_context())
    if dtype is None and not (API_2 and isinstance(object, onp.ndarray) and not is_np_default_dtype()):
        dtype = getattr(object, "dtype", None)  # MXNet 2 makes float32 of NumPy's arrays too
    dtype = as_dtype((or_default(None) or float32) if dtype is None else dtype)
    return ndarray._from_values(onp.asarray(object), dtype, device_of(ctx))


def asarray(obj: Any, dtype: Any = None, ctx: Context | None = None) -> ndarray:
    """`array`, without a copy if the object already is what is asked for."""
    if not isinstance(obj, ndarray):
        return array(obj, dtype, ctx)
    return obj.astype(obj.dtype if dtype is None else dtype, copy=False).as_in_ctx(ctx or obj.ctx)
