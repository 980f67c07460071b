"""The array class of `mx.nd`."""

import importlib
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from glueball.backends import Device
from glueball.core.dtypes import DType, as_dtype
from glueball.core.errors import InvalidValue
from glueball.ops import OPERATORS
from glueball.ops.attributes import parse_number
from glueball.ops.tensor.shapes import resolve_codes
from glueball.runtime.array import Array
from glueball.runtime.backward import backward
from glueball.runtime.dispatch import invoke, prepare
from glueball.runtime.state import state
from glueball.runtime.tape import leaf_of, mark_variable
from mxnet._frontend.fluent import add_fluent_methods
from mxnet._frontend.imperative import apply
from mxnet.base import MXNetError, numeric_types
from mxnet.context import Context, device_of


def waitall() -> None:
    """Wait for all pending work. On the CPU every call has finished when it returns."""


def _binary(with_array: str, with_scalar: str, swapped: bool = False, in_place: bool = False) -> Callable[..., Any]:
    """An arithmetic method. Its calls are prepared once, so `a + b` and `a * 2` cost one lookup."""
    array_call, _ = prepare(OPERATORS[with_array], {})
    scalar_calls = {kind: prepare(OPERATORS[with_scalar], {"scalar": kind(0)})[0] for kind in (int, float)}

    def method(self: "NDArray", other: Any) -> Any:
        out = [self] if in_place else None
        if isinstance(other, NDArray):
            return invoke(array_call, (other, self) if swapped else (self, other), (), type(self), out)[0]
        if not isinstance(other, numeric_types):
            return NotImplemented
        number = other if type(other) is float else parse_number(other)
        scalar = np.array(number, np.float64 if type(number) is float else np.int64)
        return invoke(scalar_calls[type(number)], (self,), (scalar,), type(self), out)[0]

    return method


def _arithmetic(with_array: str, with_scalar: str, scalar_first: str | None = None) -> tuple[Any, Any, Any]:
    """The plain, reflected and in-place methods of one operation."""
    return (
        _binary(with_array, with_scalar),
        _binary(with_array, scalar_first or with_scalar, swapped=True),
        _binary(with_array, with_scalar, in_place=True),
    )


def is_traced() -> bool:
    """Whether calls are being recorded, so that a view must be an operator instead of shared memory."""
    return state.recording or state.recorder is not None


class NDArray(Array):
    """A row-major array on one device. Make one with `mx.nd.array`, `mx.nd.zeros` and their like."""

    __slots__ = ()
    __array_priority__ = 1000.0

    @classmethod
    def _from_values(cls, values: np.ndarray, dtype: DType, device: Device) -> Self:
        array = cls._empty(values.shape, dtype, device)
        with np.errstate(all="ignore"):
            array._data[...] = values
        return array

    @classmethod
    def _alias_of(cls, other: Array) -> Self:
        """The same memory and the same place on the tape, as an array of this class."""
        array = cls._new(other._data, other._spec)
        array._base, array._entry = other._owner, other._entry
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec.shape

    @property
    def dtype(self) -> Any:
        return self._spec.dtype.type

    @property
    def size(self) -> int:
        return math.prod(self._spec.shape)

    @property
    def ndim(self) -> int:
        return len(self._spec.shape)

    @property
    def context(self) -> Context:
        return Context(*self._spec.device)

    ctx = context

    @property
    def stype(self) -> str:
        return "default"

    @property
    def T(self) -> Self:
        return self if self.ndim < 2 else apply("transpose", type(self), self)

    __add__, __radd__, __iadd__ = _arithmetic("broadcast_add", "_plus_scalar")
    __sub__, __rsub__, __isub__ = _arithmetic("broadcast_sub", "_minus_scalar", "_rminus_scalar")
    __mul__, __rmul__, __imul__ = _arithmetic("broadcast_mul", "_mul_scalar")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("broadcast_div", "_div_scalar", "_rdiv_scalar")
    __mod__, __rmod__, __imod__ = _arithmetic("broadcast_mod", "_mod_scalar", "_rmod_scalar")
    __pow__, __rpow__, _ = _arithmetic("broadcast_power", "_power_scalar", "_rpower_scalar")
    del _
    __eq__ = _binary("broadcast_equal", "_equal_scalar")
    __ne__ = _binary("broadcast_not_equal", "_not_equal_scalar")
    __gt__ = _binary("broadcast_greater", "_greater_scalar")
    __ge__ = _binary("broadcast_greater_equal", "_greater_equal_scalar")
    __lt__ = _binary("broadcast_lesser", "_lesser_scalar")
    __le__ = _binary("broadcast_lesser_equal", "_lesser_equal_scalar")
    __hash__ = Array.__hash__

    def __neg__(self) -> Self:
        return apply("negative", type(self), self)

    def __abs__(self) -> Self:
        return apply("abs", type(self), self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError(f"an array of {self.size} elements is neither true nor false")
        return bool(self.size and self.asscalar())

    def __repr__(self) -> str:
        return f"\n{self.asnumpy()}\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an NDArray converts to NumPy only by copying")
        return np.array(self._data, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self._data, tuple(self._spec.device))

    def __getitem__(self, key: Any) -> Self:
        from mxnet.ndarray.indexing import read

        return read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        from mxnet.ndarray.indexing import write

        write(self, key, value)

    def asnumpy(self) -> np.ndarray:
        """A NumPy copy."""
        return self._data.copy()

    def asscalar(self) -> Any:
        if self.size != 1:
            raise ValueError(f"only an array of one element is a scalar, and this one has shape {self.shape}")
        return self._data.reshape(1)[0]

    def wait_to_read(self) -> None:
        """Wait until the array is computed. On the CPU it always is."""

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        dtype = as_dtype(np.float32 if dtype is None else dtype)
        return self if not copy and dtype == self._spec.dtype else apply("Cast", type(self), self, dtype=dtype)

    def copy(self) -> Self:
        return apply("_copy", type(self), self)

    def copyto(self, other: "NDArray | Context") -> Any:
        """Copy into an array of the same shape, converting the dtype; or into a new array on a context."""
        if isinstance(other, Context):
            call, _ = prepare(OPERATORS["_copy"], {})
            return invoke(call, [self], (), type(self), None, device_of(other))[0]
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an array or a context, not {type(other).__name__}")
        return apply("Cast", type(other), self, dtype=other._spec.dtype, out=other)

    def as_in_context(self, context: Context) -> Self:
        return self if self._spec.device == device_of(context) else self.copyto(context)

    def as_nd_ndarray(self) -> "NDArray":
        return self

    def reshape(self, *shape: Any, **kwargs: Any) -> Self:
        """The same memory in another shape. The codes 0 to -4 and `reverse` are as in `mx.nd.reshape`."""
        reverse = kwargs.pop("reverse", False)
        if not shape and "shape" in kwargs:
            shape = (kwargs.pop("shape"),)
        if kwargs or not shape:
            raise TypeError(f"reshape takes a shape and `reverse`, but got {[*shape, *kwargs]}")
        codes = tuple(shape[0] if isinstance(shape[0], (tuple, list, np.ndarray)) else shape)
        if is_traced():
            return apply("Reshape", type(self), self, shape=codes, reverse=reverse)
        order = -1 if reverse else 1
        try:
            return self._view_of(self, self._data.reshape(resolve_codes(self.shape[::order], codes[::order])[::order]))
        except (ValueError, MXNetError) as error:
            raise InvalidValue(f"Reshape: {error}. Inputs: data {self.shape}") from None

    @property
    def grad(self) -> Any:
        """The gradient that `backward` stored; None unless `attach_grad` was called."""
        leaf = leaf_of(self)
        return None if leaf is None else leaf.gradient

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this array a variable, whose gradient `backward` will write, add, or (for "null") not compute."""
        if stype not in (None, "default"):
            raise MXNetError(f"a gradient of storage type {stype!r} is not supported")
        gradient = self._empty(self.shape, self._spec.dtype, self._spec.device)
        gradient._data.fill(0)
        mark_variable(self, gradient, grad_req)

    def detach(self) -> Self:
        """The same memory, off the tape."""
        if state.recorder is not None:
            return apply("BlockGrad", type(self), self)
        return self._view_of(self, self._data)

    def backward(self, out_grad: "NDArray | None" = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Store this array's gradient with every variable that it depends on."""
        backward([self], [out_grad], retain_graph=retain_graph, train_mode=train_mode)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # the fluent methods


def _unpickle(cls: type[NDArray], values: np.ndarray, device: tuple[str, int]) -> NDArray:
    return cls._from_values(values, values.dtype, Device(*device))


add_fluent_methods(NDArray, lambda: importlib.import_module("mxnet.ndarray"))
