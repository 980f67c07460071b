"""The array class of `mx.nd`."""

import importlib
import io
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from glueball.backends import CPU, Device, backend_for, synchronize
from glueball.backends.cpu.pool import copy_of
from glueball.core.dtypes import BY_CODE, DType, as_dtype
from glueball.core.errors import InvalidValue
from glueball.formats import params
from glueball.ops import OPERATORS
from glueball.ops.tensor.shapes import resolve_codes
from glueball.runtime import postponed
from glueball.runtime.array import UNSTAMPED, Array, Spec
from glueball.runtime.backward import backward
from glueball.runtime.dispatch import invoke, prepare
from glueball.runtime.state import state
from glueball.runtime.tape import leaf_of, mark_variable
from glueball.runtime.transfer import is_reachable, transfer
from mxnet._frontend import handles
from mxnet._frontend.fluent import add_fluent_methods
from mxnet._frontend.imperative import apply, is_tracked
from mxnet._frontend.imperative import is_traced as is_traced
from mxnet.base import MXNetError
from mxnet.context import Context, device_of
from mxnet.ndarray import indexing
from mxnet.ndarray._arithmetic import arithmetic_methods, binary_method

# Names that programs import from this module of MXNet's.
py_slice = slice
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1, **params.STORAGE_CODES}
_DTYPE_MX_TO_NP = {-1: None, **{code: dtype.type for code, dtype in enumerate(BY_CODE)}}
_DTYPE_NP_TO_MX = {kind: code for code, kind in _DTYPE_MX_TO_NP.items()}


def waitall() -> None:
    """Wait for all pending work, and raise the first error in it. On the CPU there is never any."""
    synchronize()


class NDArray(Array):
    """A row-major array on one device. Make one with `mx.nd.array`, `mx.nd.zeros` and their like."""

    __slots__ = ()
    __array_priority__ = 1000.0
    writable: ClassVar[bool] = True  # there are no read-only arrays
    _numpy_semantics: ClassVar[bool] = False  # indexing gives 0-d arrays, and reads True and False as masks

    def __init__(self, handle: Any, writable: bool = True) -> None:
        """The array behind a monitor's handle, copied unless `writable`. Pickles pass None, and then fill the array."""
        if handle is None:
            self._adopt(np.empty(0, np.float32), CPU)
        elif (source := handles.array_behind(handle)) is None:
            raise TypeError(f"{type(self).__name__} is not called directly; make an array with array() or zeros()")
        else:
            self._adopt(source._data if writable else source._data.copy(), source._spec.device)
            self._base = source._owner if writable else None

    @property
    def _as_parameter_(self) -> Any:
        """What `ctypes` takes in place of the array."""
        if (handle := handles.handle_of(self)) is None:
            raise AttributeError("an array has a handle only while a monitor or an operator hook is shown it")
        return handle

    def _adopt(self, data: np.ndarray, device: Device) -> None:
        self._spec = Spec.of(data.shape, data.dtype, device)
        self._data = self._spec.backend.adopt(data)
        self._base, self._entry, self._version = None, None, UNSTAMPED

    def _become_view(self, source: Array, data: np.ndarray) -> None:
        """Swap a recorded operator's result for the equal part of its input, and stay on the tape."""
        if self is not source:
            self._data, self._base = data, source._owner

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
        """The extent of each axis."""
        return self._spec.shape

    @property
    def dtype(self) -> Any:
        """The type of the elements, such as `numpy.float32`."""
        return self._spec.dtype.type

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._spec.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._spec.shape)

    @property
    def context(self) -> Context:
        """Where the array lives. `ctx` and `device` are the same."""
        return Context(*self._spec.device)

    ctx = device = context

    @property
    def stype(self) -> str:
        """The storage type: "default", "row_sparse" or "csr"."""
        return "default"

    @property
    def T(self) -> Self:
        """A copy with the axes reversed; a vector itself."""
        return self if self.ndim < 2 else apply("transpose", type(self), self)

    __add__, __radd__, __iadd__ = arithmetic_methods("broadcast_add", "_plus_scalar")
    __sub__, __rsub__, __isub__ = arithmetic_methods("broadcast_sub", "_minus_scalar", "_rminus_scalar")
    __mul__, __rmul__, __imul__ = arithmetic_methods("broadcast_mul", "_mul_scalar")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic_methods("broadcast_div", "_div_scalar", "_rdiv_scalar")
    __mod__, __rmod__, __imod__ = arithmetic_methods("broadcast_mod", "_mod_scalar", "_rmod_scalar")
    __pow__, __rpow__, _ = arithmetic_methods("broadcast_power", "_power_scalar", "_rpower_scalar")
    del _
    __eq__ = binary_method("broadcast_equal", "_equal_scalar")
    __ne__ = binary_method("broadcast_not_equal", "_not_equal_scalar")
    __gt__ = binary_method("broadcast_greater", "_greater_scalar")
    __ge__ = binary_method("broadcast_greater_equal", "_greater_equal_scalar")
    __lt__ = binary_method("broadcast_lesser", "_lesser_scalar")
    __le__ = binary_method("broadcast_lesser_equal", "_lesser_equal_scalar")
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
        return np.array(self._computed(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        self._share()
        return self._data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._data.__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface = self._data.__cuda_array_interface__  # only an array on a GPU has one
        self._share()
        return interface

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule over the array's memory."""
        return self.__dlpack__()

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule over the array's memory, to which its consumer may write."""
        return self.__dlpack__()

    def __reduce__(self) -> tuple[Any, ...]:
        """MXNet's own form, so that each reads the other's pickles."""
        file = io.BytesIO()
        params.write_one(file, np.asarray(self._data), self._numpy_semantics or state.mode.np_shape)
        return type(self), (None,), {"handle": bytearray(file.getbuffer()), "device": tuple(self._spec.device)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        if pickled["handle"] is not None:
            values = params.read_one(pickled["handle"], "the pickle")
            if isinstance(values, params.Sparse):
                raise MXNetError(f"the pickle holds a {values.stype} array in place of a dense one")
            self._adopt(values, Device(*pickled.get("device", CPU)))

    def __copy__(self) -> Self:
        """New memory, off the tape."""
        return self.detach().copy() if self.stype == "default" else self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __getitem__(self, key: Any) -> Self:
        return indexing.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.write(self, key, value)

    def _computed(self) -> Any:
        """`_data`, for reading: after a SyncBatchNorm it may wait for other devices."""
        if postponed.tasks:
            postponed.require_ready(self)
        return self._data

    def asnumpy(self) -> np.ndarray:
        """A NumPy copy."""
        return copy_of(self._computed())

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"only an array of one element is a scalar, and this one has shape {self.shape}")
        return np.asarray(self._computed()).reshape(1)[0]

    def wait_to_read(self) -> None:
        """Wait until the array is computed. On the CPU it always is."""
        self._spec.backend.synchronize()

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        """The elements in another dtype. Without `copy`, an array that has it already is returned itself."""
        dtype = as_dtype(np.float32 if dtype is None else dtype)
        return self if not copy and dtype == self._spec.dtype else apply("Cast", type(self), self, dtype=dtype)

    def copy(self) -> Self:
        """The same values in new memory."""
        return apply("_copy", type(self), self)

    def copyto(self, other: "NDArray | Context") -> Any:
        """Copy into an array of the same shape, converting the dtype; or into a new array on a context."""
        if isinstance(other, Context):
            if state.recorder is None and self._spec.backend is not backend_for(device_of(other)):
                return transfer(self, device_of(other), type(self))
            call, _ = prepare(OPERATORS["_copy"], {})
            return invoke(call, [self], (), type(self), None, device_of(other))[0]
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an array or a context, not {type(other).__name__}")
        if state.recorder is None and not is_reachable(self, other._spec.device):
            return transfer(self, other._spec.device, type(self)).copyto(other)
        return apply("Cast", type(other), self, dtype=other._spec.dtype, out=other)

    def as_in_context(self, context: Context) -> Self:
        """The array itself if it is on `context`, or else a copy there."""
        return self if self._spec.device == device_of(context) else self.copyto(context)

    def to_device(self, device: Context) -> Self:
        """MXNet 2's name for `as_in_context`."""
        return self.as_in_context(device)

    def as_nd_ndarray(self) -> "NDArray":
        """The same memory as an `mx.nd` array."""
        return self

    def as_np_ndarray(self) -> Any:
        """The same memory as an `mx.np` array."""
        if self.stype != "default":
            raise TypeError(f"mx.np has no {self.stype} arrays; call tostype('default') first")
        return importlib.import_module("mxnet.numpy").ndarray._alias_of(self)

    def tostype(self, stype: str) -> Any:
        """A copy of that storage type."""
        return apply("cast_storage", type(self), self, stype=stype)

    def reshape(self, *shape: Any, **kwargs: Any) -> Self:
        """The same memory in another shape. The codes 0 to -4 and `reverse` are as in `mx.nd.reshape`."""
        reverse = kwargs.pop("reverse", False)
        if not shape and "shape" in kwargs:
            shape = (kwargs.pop("shape"),)
        is_packed = bool(shape) and isinstance(shape[0], (tuple, list, np.ndarray))
        if kwargs or not shape or (is_packed and len(shape) > 1):
            raise TypeError(f"reshape takes a shape and `reverse`, but got {[*shape, *kwargs]}")
        codes = tuple(shape[0] if is_packed else shape)
        if state.recorder is not None:
            return apply("Reshape", type(self), self, shape=codes, reverse=reverse)
        order = -1 if reverse else 1
        try:
            extents = resolve_codes(self.shape[::order], codes[::order])[::order]
            if min(extents, default=0) < -1:
                raise ValueError(f"the shape {codes} has an unknown code")
            view = self._data.reshape(extents or (() if state.mode.np_shape else (1,)))
        except (ValueError, MXNetError) as error:
            raise InvalidValue(f"Reshape: {error}. Inputs: data {self.shape}") from None
        return self._viewed(view, "Reshape", shape=codes or view.shape, reverse=reverse)

    def _viewed(self, view: np.ndarray, operator: str, **attributes: Any) -> Self:
        """An array over `view`, recorded as the result of `operator` if autograd tracks this one."""
        if not is_tracked(self):
            return self._view_of(self, view)
        result = apply(operator, type(self), self, **attributes)
        result._become_view(self, view)
        return result

    def _reshaped_by(self, operator: str, inplace: bool, extents: Callable[[], Any], **attributes: Any) -> Self:
        """The operator's result; with `inplace`, as a view whose shape `extents()` gives."""
        if not inplace or state.recorder is not None:
            return apply(operator, type(self), self, **attributes)
        try:
            view = self._data.reshape(extents() or (() if state.mode.np_shape else (1,)))
        except (ValueError, IndexError):
            raise InvalidValue(f"{operator}: {attributes} does not fit the shape {self.shape}") from None
        return self._viewed(view, operator, **attributes)

    @property
    def _blank(self) -> np.ndarray:
        """This shape over no memory, for NumPy to check axes against."""
        return np.broadcast_to(False, self._spec.shape)

    def flatten(self, inplace: bool = False) -> Self:
        """A matrix with one row for each index of the first axis. With `inplace` it shares this array's memory."""
        return self._reshaped_by("Flatten", inplace, lambda: (self.shape[0], math.prod(self.shape[1:])))

    def expand_dims(self, axis: int, inplace: bool = False) -> Self:
        """The array with a new axis of extent 1. With `inplace` it shares this array's memory."""
        return self._reshaped_by("expand_dims", inplace, lambda: np.expand_dims(self._blank, axis).shape, axis=axis)

    def squeeze(self, axis: Any = None, inplace: bool = False) -> Self:
        """The array without the given axes of extent 1, or all of them. With `inplace` it shares this one's memory."""
        axes = tuple(axis) if isinstance(axis, list) else axis
        return self._reshaped_by("squeeze", inplace, lambda: self._blank.squeeze(axes).shape, axis=axes)

    def broadcast_to(self, shape: Any) -> Self:
        """The array repeated to fill `shape`, which may have more axes."""
        shape = tuple(shape)
        padded = (1,) * (len(shape) - self.ndim) + self.shape
        if len(padded) != len(shape) or any(own not in (1, due) for own, due in zip(padded, shape)):
            raise InvalidValue(f"broadcast_to: shape {self.shape} does not broadcast to {shape}")
        array = self
        for _ in range(len(shape) - self.ndim):
            array = NDArray.expand_dims(array, 0, inplace=True)
        grown = tuple(axis for axis, extent in enumerate(shape) if padded[axis] != extent)
        return apply("broadcast_axis", type(self), array, axis=grown, size=tuple(shape[axis] for axis in grown))

    def broadcast_like(self, other: "NDArray") -> Self:
        """The array repeated to fill the shape of `other`."""
        if other.ndim != self.ndim:
            return self.broadcast_to(other.shape)
        return apply("broadcast_like", type(self), self, other)

    def diag(self, k: int = 0, **kwargs: Any) -> Self:
        """The diagonal `k` above the main one; or for a vector, the matrix with it on that diagonal."""
        return apply("diag", type(self), self, k=k, **kwargs)

    def slice_assign(self, rhs: "NDArray", begin: Any, end: Any, step: Any) -> Self:
        """Write `rhs` to the region that `slice` would read, and return this array."""
        return apply("_slice_assign", type(self), self, rhs, begin=begin, end=end, step=step, out=self)

    def slice_assign_scalar(self, value: float, begin: Any, end: Any, step: Any) -> Self:
        """Write a number to the region that `slice` would read, and return this array."""
        return apply("_slice_assign_scalar", type(self), self, scalar=value, begin=begin, end=end, step=step, out=self)

    @property
    def _fresh_grad(self) -> bool:
        """Whether `backward` stored a gradient since this was last set to False."""
        leaf = leaf_of(self)
        return leaf is not None and leaf.fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        if leaf := leaf_of(self):
            leaf.fresh = bool(fresh)

    @property
    def grad(self) -> Any:
        """The gradient that `backward` stored; None unless `attach_grad` was called."""
        leaf = leaf_of(self)
        return None if leaf is None else leaf.gradient

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this array a variable, whose gradient `backward` will write, add, or (for "null") not compute."""
        if (stype or self.stype) == "default":
            gradient = self._zeros(self.shape, self._spec.dtype, self._spec.device)
        else:
            sparse = importlib.import_module("mxnet.ndarray.sparse")
            gradient = sparse.zeros(stype or self.stype, self.shape, self.context, self.dtype)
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


add_fluent_methods(NDArray, lambda: importlib.import_module("mxnet.ndarray"))
