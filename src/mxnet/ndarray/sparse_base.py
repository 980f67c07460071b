"""What row-sparse arrays and csr matrices offer alike."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.backends import CPU, Device
from glueball.core.dtypes import as_dtype, float32
from glueball.formats import params
from glueball.runtime import postponed
from glueball.runtime.array import Array, Spec
from glueball.runtime.sparse.arrays import DENSE, SparseArray, empty_parts
from glueball.runtime.state import state
from glueball.runtime.transfer import is_reachable
from mxnet._frontend.imperative import apply, is_tracked
from mxnet.base import MXNetError, numeric_types
from mxnet.context import Context, device_of
from mxnet.ndarray.ndarray import NDArray


def values_of(source: Any, dtype: Any) -> np.ndarray:
    """A NumPy copy. Arrays keep their dtype, and lists become float32."""
    values = source.asnumpy() if isinstance(source, NDArray) else source
    return np.array(values, as_dtype(getattr(values, "dtype", float32) if dtype is None else dtype), order="C")


def checked(stored: params.Sparse) -> params.Sparse:
    if fault := params.sparse_fault(stored):
        indices = " and ".join(str(part.shape) for part in stored.indices)
        raise MXNetError(f"{fault}: the data has shape {stored.values.shape}, and the indices {indices}")
    return stored


def _arithmetic(name: str, same_shape: str, in_place: bool = False) -> Callable[..., Any]:
    """Arrays of one shape meet in the operator `same_shape`, which is the one that keeps most of them sparse."""

    def method(self: "BaseSparseNDArray", other: Any) -> Any:
        if isinstance(other, NDArray) and name.endswith(("mul__", "div__")):
            other = _as_factor(other)
        if isinstance(other, NDArray) and other.shape == self.shape:
            return apply(same_shape, NDArray, self, other, out=self if in_place else None)
        return getattr(NDArray, name)(self, other)

    method.__name__ = name
    return method


def _as_factor(array: NDArray) -> Any:
    """A number for an array of one, such as the scale of `clip_global_norm`, so that the product stays sparse."""
    is_plain = array.shape == (1,) and array.stype == DENSE and not is_tracked(array)
    return array.asscalar() if is_plain else array


class BaseSparseNDArray(SparseArray, NDArray):
    """The base of sparse arrays. An operator without a sparse form reads their dense value, and warns once."""

    __slots__ = ()

    @classmethod
    def _new(cls, data: Any, spec: Spec) -> Any:
        return NDArray._new(data, spec)

    def _adopt(self, data: np.ndarray, device: Device) -> None:
        self._become((0, 0), empty_parts(self._stype, (0, 0), data.dtype), device)  # a pickle fills it next

    @staticmethod
    def _canonical(stored: params.Sparse) -> tuple[np.ndarray, ...]:
        """The parts of an array that holds no place twice."""
        raise NotImplementedError

    def _stored(self) -> params.Sparse:
        *indices, values = self._parts()
        return params.Sparse(self._stype, self.shape, values, tuple(indices))

    def _index_array(self, position: int) -> NDArray:
        return NDArray._wrap(self._settled()._indices[position].copy(), self._spec.device)

    @property
    def _num_aux(self) -> int:
        return len(self._settled()._indices)

    @property
    def stype(self) -> str:
        return self._stype

    @property
    def data(self) -> NDArray:
        """The stored values. Writing to them changes this array."""
        owner = self._settled()
        return NDArray._view_of(owner if owner._is_full else owner._values, owner._values._data)

    @property
    def indices(self) -> NDArray:
        """A copy of the stored rows' positions; for a csr matrix, of the stored values' columns."""
        return self._index_array(-1)

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """MXNet's own form, as for dense arrays."""
        file = io.BytesIO()
        params.write_one(file, self._stored(), np_shape=False)
        return type(self), (None,), {"handle": bytearray(file.getbuffer()), "device": tuple(self._spec.device)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        stored = params.read_one(pickled["handle"], "the pickle")
        if not isinstance(stored, params.Sparse) or stored.stype != self._stype:
            raise MXNetError(f"the pickle holds another kind of array in place of a {self._stype} one")
        self._become(stored.shape, self._canonical(stored), Device(*pickled.get("device", CPU)))

    def __setitem__(self, key: Any, value: Any) -> None:
        is_whole = key is Ellipsis or (isinstance(key, slice) and key == slice(None))
        if not is_whole or is_tracked(self) or (isinstance(value, Array) and is_tracked(value)):
            super().__setitem__(key, value)
        elif isinstance(value, NDArray) and value.shape == self.shape:
            self._assign(value)
        elif isinstance(value, numeric_types) and value == 0:
            self._clear()
        else:
            dense = NDArray._empty(self.shape, self._spec.dtype, self._spec.device)
            dense[...] = value
            self._assign(dense)

    __add__, __iadd__ = _arithmetic("__add__", "elemwise_add"), _arithmetic("__iadd__", "elemwise_add", True)
    __sub__, __isub__ = _arithmetic("__sub__", "elemwise_sub"), _arithmetic("__isub__", "elemwise_sub", True)
    __mul__, __imul__ = _arithmetic("__mul__", "elemwise_mul"), _arithmetic("__imul__", "elemwise_mul", True)
    __truediv__ = _arithmetic("__truediv__", "broadcast_div")
    __itruediv__ = _arithmetic("__itruediv__", "broadcast_div", True)

    def __rmul__(self, other: Any) -> Any:
        return NDArray.__rmul__(self, _as_factor(other) if isinstance(other, NDArray) else other)

    def asnumpy(self) -> np.ndarray:
        """The dense value, as a NumPy array."""
        if postponed.tasks:
            postponed.require_ready(self)
        return self._expanded()

    def copyto(self, other: NDArray | Context) -> Any:
        """Copy into an array of the same shape, sparse or dense; or into a new sparse array on a context."""
        if not isinstance(other, (NDArray, Context)) or is_tracked(self):
            return super().copyto(other)
        device = device_of(other) if isinstance(other, Context) else other._spec.device
        if is_reachable(self, device):
            return super().copyto(other)
        moved = self._with_values(self._parts()[-1], device)  # only what is stored travels
        return moved if isinstance(other, Context) else moved.copyto(other)

    def detach(self) -> Any:
        """The same values, off the tape."""
        return super().detach() if state.recorder is not None else self._detached()

    def check_format(self, full_check: bool = True) -> None:
        """Raise `MXNetError` if the parts do not make an array of this shape, or with `full_check` are out of order."""
        checked(self._stored())
        if full_check and (np.diff(self._keys()) <= 0).any():
            raise MXNetError(f"the indices of this {self._stype} array do not ascend")


BaseSparseNDArray.__module__ = "mxnet.ndarray.sparse"
