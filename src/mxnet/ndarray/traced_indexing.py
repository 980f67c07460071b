"""Indexing spelled in MXNet's operators, which autograd differentiates and a graph can hold."""

import math
import operator
from typing import Any

import numpy as np

from glueball.core.dtypes import boolean, convert, int64
from glueball.core.errors import IndexOutOfRange, InvalidValue
from glueball.runtime.array import Array
from glueball.runtime.recorder import is_recorded
from glueball.runtime.state import state
from glueball.runtime.transfer import is_reachable
from mxnet._frontend.imperative import apply
from mxnet.ndarray.keys import WHOLE, Item, Key, axes_used, is_array, is_mask, without_ellipsis
from mxnet.util import np_shape


def _call(name: str, first: Any, /, *others: Any, **attributes: Any) -> Any:
    return apply(name, type(first), first, *others, **attributes)


def _constant(values: Any, beside: Any) -> Any:
    return beside._wrap(np.array(values, order="C"), beside._spec.device)


def _beside(array: Any, beside: Any) -> Any:
    return array if is_reachable(array, beside._spec.device) else array.copyto(beside.context)


def _bounds(key: Key) -> dict[str, tuple[int | None, ...]]:
    """The attributes of `slice` for one slice or integer on each axis."""
    slices = [slice(item, item + 1 or None) if type(item) is int else item for item in key]
    return {
        name: tuple(None if bound is None else operator.index(bound) for bound in map(getter, slices))
        for name, getter in zip(("begin", "end", "step"), map(operator.attrgetter, ("start", "stop", "step")))
    }


def _checked(key: Key, shape: tuple[int, ...]) -> Key:
    """The key without an ellipsis, once its integers and masks are known to fit."""
    key, axis = without_ellipsis(key, len(shape)), 0
    for item in key:
        if type(item) is int and not -shape[axis] <= item < shape[axis]:
            raise IndexOutOfRange(f"index {item} is out of bounds for axis {axis} with size {shape[axis]}")
        if is_mask(item) and item.shape != shape[axis : axis + item.ndim]:
            raise IndexOutOfRange(f"a mask of shape {item.shape} does not fit shape {shape} from axis {axis} on")
        axis += axes_used(item)
    return key


def _read_basic(array: Any, key: Key) -> Any:
    """New axes come first, so that no step before the last gives a scalar, which `mx.nd` does not have."""
    for axis, item in enumerate(key):
        if item is None:
            array = _call("expand_dims", array, axis=axis)
    key = tuple(WHOLE if item is None else item for item in key)
    integer_axes = tuple(axis for axis, item in enumerate(key) if type(item) is int)
    in_graph = state.recorder is not None
    # In a graph an integer is an attribute. On the tape it is an input, so a loop over it traces only once.
    sliced = key if in_graph else tuple(WHOLE if type(item) is int else item for item in key)
    if any(item != WHOLE for item in sliced):
        array = _call("slice", array, **_bounds(sliced))
    if in_graph:
        return _call("squeeze", array, axis=integer_axes) if integer_axes else array
    for dropped, axis in enumerate(integer_axes):
        array = _call("take", array, _constant(np.int64(key[axis]), array), axis=axis - dropped, mode="wrap")
    return array


def _shape_of(indices: Item) -> tuple[int, ...]:
    return indices._spec.shape if isinstance(indices, Array) else indices.shape


def _stacked(index_arrays: list[Item], beside: Any) -> Any:
    """The index arrays, broadcast against each other, as the coordinates that `gather_nd` takes."""
    try:
        shape = np.broadcast_shapes(*map(_shape_of, index_arrays))
    except ValueError:
        listed = " and ".join(str(_shape_of(indices)) for indices in index_arrays)
        raise IndexOutOfRange(f"index arrays of shapes {listed} do not broadcast") from None
    if state.recorder is None:
        index_arrays = [convert(one._data, int64) if isinstance(one, Array) else one for one in index_arrays]
    if not any(isinstance(one, Array) for one in index_arrays):
        return _constant(np.broadcast_arrays(*index_arrays), beside)
    rows = [
        _call("Cast", one, dtype=int64) if isinstance(one, Array) else _constant(one, beside) for one in index_arrays
    ]
    if any(row.shape != shape for row in rows):  # adding zeros broadcasts without fixing any extent in the graph
        zeros = _call("zeros_like", rows[0])
        for row in rows[1:]:
            zeros = _call("broadcast_mul", zeros, row)
        rows = [_call("broadcast_add", row, zeros) for row in rows]
    return _call("stack", *rows)


def _moved(array: Any, axes: list[int], destination: int) -> Any:
    order = [axis for axis in range(array.ndim) if axis not in axes]
    order[destination:destination] = axes
    return array if order == sorted(order) else _call("transpose", array, axes=tuple(order))


def read(array: Any, key: Key) -> Any:
    places = [place for place, item in enumerate(key) if is_array(item) or type(item) is int]
    are_adjacent = not places or places[-1] - places[0] < len(places)
    basic: list[Item] = []
    chosen: dict[int, Item] = {}  # the index array for each axis that is left for one after the basic step
    for item in _checked(key, array.shape):
        if not is_array(item):
            basic.append(item)
            continue
        for indices in np.nonzero(np.atleast_1d(item)) if is_mask(item) else [item]:
            chosen[sum(type(earlier) is not int for earlier in basic)] = indices
            basic.append(WHOLE if axes_used(item) else None)
    array = _read_basic(array, tuple(basic))
    if not chosen:
        return array
    # As in NumPy, the index arrays' shape replaces their axes if nothing separates them, and else comes first.
    first, index_arrays = min(chosen), list(chosen.values())
    if len(chosen) == 1:
        array = array if are_adjacent else _moved(array, [first], 0)
        [indices] = index_arrays
        indices = _beside(indices, array) if isinstance(indices, Array) else _constant(indices, array)
        return _call("take", array, indices, axis=first if are_adjacent else 0, mode="raise")
    coordinates = _stacked(index_arrays, array)
    gathered = _call("gather_nd", _moved(array, list(chosen), 0), coordinates)
    return _moved(gathered, list(range(coordinates.ndim - 1)), first if are_adjacent else 0)


def is_computed_mask(key: Any, array: Any) -> bool:
    """Whether the key is a mask of the array's first axes whose values a recording does not have."""
    is_boolean = isinstance(key, Array) and is_recorded(key) and key._spec.dtype == boolean
    return is_boolean and key.ndim > 0 and key.shape == array.shape[: key.ndim]


def read_masked(array: Any, mask: Any) -> Any:
    return _call("gather_nd", array, _call("transpose", _call("_npi_nonzero", mask)))


def _reshaped(array: Any, shape: tuple[int, ...]) -> Any:
    return array if array.shape == shape else _call("Reshape", array, shape=shape)


def _fitted(value: Any, shape: tuple[int, ...], target: Any) -> Any:
    """`value` in the target's dtype, broadcast to `shape`. Leading extents of 1 do not count."""
    if not isinstance(value, Array):
        value = _constant(convert(np.atleast_1d(value), target._spec.dtype), target)
    padded = (1,) * len(shape) + value.shape
    own = padded[value.ndim :]
    if math.prod(padded[: value.ndim]) != 1 or any(extent not in (1, due) for extent, due in zip(own, shape)):
        raise InvalidValue(f"a value of shape {value.shape} cannot be assigned to elements of shape {shape}")
    value = _reshaped(_beside(value, target).astype(target.dtype, copy=False), own)
    return value if own == shape else _call("broadcast_to", value, shape=shape)


def write(array: Any, key: Key, value: Any) -> None:
    """`value` is an `Array` or a NumPy array."""
    if any(map(is_array, key)):
        _write_advanced(array, key, value)
        return
    key = _checked(key, array.shape)
    per_axis = tuple(item for item in key if item is not None)
    if isinstance(value, np.ndarray) and value.size == 1:
        _call("_slice_assign_scalar", array, scalar=value.item(), out=array, **_bounds(per_axis))
        return
    blank = np.broadcast_to(False, array.shape)
    region = blank[tuple(map(slice, *_bounds(per_axis).values()))].shape
    if not math.prod(region):
        return
    with np_shape(state.mode.np_shape or not array.ndim):
        value = _fitted(value, blank[(*key, ...)].shape or (1,), array)
        if key:
            _call("_slice_assign", array, _reshaped(value, region), out=array, **_bounds(per_axis))
        else:
            _call("_copy", _reshaped(value, region), out=array)


def _write_advanced(array: Any, key: Key, value: Any) -> None:
    """Reading the key from an array of each element's position says where the values go."""
    numbered = apply("_arange", type(array), start=array.size, dtype=int64, ctx=array.context)
    positions = read(_reshaped(numbered, array.shape), key)
    if positions.size:
        value, flat = _fitted(value, positions.shape, array), _reshaped(array, (array.size,))
        flat = _call("_scatter_set_nd", flat, value, _call("expand_dims", positions, axis=0), shape=flat.shape)
        _call("Reshape", flat, shape=array.shape, out=array)
