"""`array[key]`, for reading and writing. NumPy does it, unless the tape or a graph has to see operators."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from glueball.backends import CPU
from glueball.core.dtypes import convert, int64
from glueball.core.errors import IndexOutOfRange, InvalidValue, MXNetError
from glueball.runtime import postponed
from glueball.runtime.array import Array
from glueball.runtime.program import IN_PLACE_WHILE_RECORDING
from glueball.runtime.state import state
from glueball.runtime.tape import live_entry
from mxnet._frontend.imperative import is_tracked
from mxnet.ndarray import traced_indexing
from mxnet.ndarray.keys import WHOLE, Key, is_array, parse_key
from mxnet.util import np_shape

if TYPE_CHECKING:
    from mxnet.ndarray.ndarray import NDArray

A = TypeVar("A", bound="NDArray")


def _has_scalars(array: "NDArray") -> bool:
    return array._numpy_semantics or state.mode.np_shape


def _is_beyond_numpy(array: "NDArray") -> bool:
    """Index arrays would make NumPy fetch all of this array's memory."""
    return array._spec.backend.memory != CPU


def _for_numpy(key: Key) -> Key:
    """A basic key ends in an ellipsis, so that one element comes as a view too."""
    if any(map(is_array, key)):
        return tuple([convert(item._data, int64) if isinstance(item, Array) else item for item in key])
    return key if Ellipsis in key else (*key, ...)


def _select(array: "NDArray", key: Key) -> np.ndarray:
    try:
        selected = array._spec.backend.adopt(array._data[key])
    except IndexError as error:
        raise IndexOutOfRange(str(error)) from None
    return selected if selected.ndim or _has_scalars(array) else selected.reshape(1)


def read(array: A, key: Any) -> A:
    """A view if the key is basic and selects consecutive elements; otherwise a copy."""
    if type(key) is slice and key == WHOLE and array._spec.shape:
        return array
    if state.recorder is not None and traced_indexing.is_computed_mask(key, array):
        with np_shape(_has_scalars(array)):
            return traced_indexing.read_masked(array, key)
    items = parse_key(key, array._numpy_semantics)
    is_basic = not any(map(is_array, items))
    if is_tracked(array) or postponed.is_waiting(array) or (not is_basic and _is_beyond_numpy(array)):
        with np_shape(_has_scalars(array)):
            result = traced_indexing.read(array, items)
        if is_basic and state.recorder is None:
            selected = _select(array, _for_numpy(items))
            if selected.flags.c_contiguous:
                result._become_view(array, selected)
        return result
    selected = _select(array, _for_numpy(items))
    if not selected.flags.c_contiguous:
        return array._from_values(selected, selected.dtype, array._spec.device)
    return array._view_of(array, selected) if is_basic else array._wrap(selected, array._spec.device)


def _as_values(value: Any) -> np.ndarray:
    values = np.asarray(value)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"only numbers can be assigned to an array, not {type(value).__name__} of {values.dtype}")
    return values


def write(array: "NDArray", key: Any, value: Any) -> None:
    """Broadcast `value` into the selected elements, converting it as `cast` does."""
    is_whole = key is Ellipsis or (type(key) is slice and key == WHOLE)
    items = () if is_whole else parse_key(key, array._numpy_semantics)
    if state.recording and live_entry(array):
        raise MXNetError(IN_PLACE_WHILE_RECORDING)
    loses_gradient = isinstance(value, Array) and is_tracked(value)
    needs_operators = not loses_gradient and any(map(is_array, items)) and _is_beyond_numpy(array)
    if state.recorder is not None or (loses_gradient and is_whole) or needs_operators:
        with np_shape(_has_scalars(array)):
            traced_indexing.write(array, items, value if isinstance(value, Array) else _as_values(value))
        return
    if loses_gradient:
        raise MXNetError(
            "autograd cannot follow a value into part of an array; build the array with concat, stack or where. "
            "Inplace operations (+=, -=, x[:]=, etc) are not supported when recording with autograd"
        )
    if postponed.tasks:
        postponed.require_ready(array, *[value] if isinstance(value, Array) else ())
    values = value._data if isinstance(value, Array) else _as_values(value)
    try:
        with np.errstate(all="ignore"):
            array._store(_for_numpy(items), values if values.ndim else convert(values, array._spec.dtype))
    except IndexError as error:
        raise IndexOutOfRange(str(error)) from None
    except (ValueError, TypeError) as error:
        raise InvalidValue(f"a value of shape {values.shape} cannot be assigned there: {error}") from None
