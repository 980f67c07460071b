"""The array class of `mx.np`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as onp

from glueball.core.dtypes import as_dtype, float32
from mxnet.context import Context, current_context, device_of
from mxnet.ndarray.ndarray import NDArray, is_traced
from mxnet.numpy import _ufuncs
from mxnet.numpy._calls import with_numpy_shapes
from mxnet.numpy._methods import NumpyMethods

__all__ = ["array", "asarray", "ndarray"]


def _in_place(function: Callable[..., Any]) -> Callable[["ndarray", Any], "ndarray"]:
    return lambda self, other: function(self, other, out=self)


class ndarray(NumpyMethods, NDArray):  # type: ignore[misc]
    """An array with NumPy's rules. Make one with `mx.np.array`, `mx.np.zeros` and their like."""

    __slots__ = ()
    __module__ = "mxnet.numpy"

    __iadd__, __isub__ = _in_place(_ufuncs.add), _in_place(_ufuncs.subtract)
    __imul__, __itruediv__ = _in_place(_ufuncs.multiply), _in_place(_ufuncs.true_divide)
    __imod__ = _in_place(_ufuncs.mod)
    __iand__, __ior__ = _in_place(_ufuncs.bitwise_and), _in_place(_ufuncs.bitwise_or)
    __ixor__ = _in_place(_ufuncs.bitwise_xor)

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

    def __repr__(self) -> str:
        return repr(self.asnumpy()).replace(", dtype=float32", "")

    def __str__(self) -> str:
        return str(self.asnumpy())


def array(object: Any, dtype: Any = None, ctx: Context | None = None) -> ndarray:
    """A copy of an array or of nested lists. What has no dtype of its own becomes float32 by default."""
    if isinstance(object, NDArray):
        source = ndarray._alias_of(object) if not isinstance(object, ndarray) else object
        return source.astype(source.dtype if dtype is None else dtype).as_in_ctx(ctx or current_context())
    dtype = as_dtype(getattr(object, "dtype", float32) if dtype is None else dtype)
    return ndarray._from_values(onp.asarray(object), dtype, device_of(ctx))


def asarray(obj: Any, dtype: Any = None, ctx: Context | None = None) -> ndarray:
    """`array`, without a copy if the object already is what is asked for."""
    if not isinstance(obj, ndarray):
        return array(obj, dtype, ctx)
    return obj.astype(obj.dtype if dtype is None else dtype, copy=False).as_in_ctx(ctx or obj.ctx)
