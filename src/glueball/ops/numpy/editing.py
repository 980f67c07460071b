"""Deleting and inserting slices. Both work out where each slice of the result comes from, and gather."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, int64, is_integer
from glueball.core.errors import IndexOutOfRange, require
from glueball.core.extents import Extent, normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Number
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import along


def surviving_positions(doomed: np.ndarray, extent: int) -> np.ndarray:
    """As in MXNet, a listed position outside [0, extent) deletes nothing."""
    if doomed.dtype == boolean:
        require(doomed.shape == (extent,), f"a mask must have the {extent} elements of the axis")
        return np.flatnonzero(~doomed)
    return np.flatnonzero(~np.isin(np.arange(extent), doomed))


def _lists_positions(at: Any) -> bool:
    return at.int_ind is None and at.step is None


def _measure_survivors(at: Any, arr: np.ndarray, obj: np.ndarray | None = None) -> Sequence[int]:
    if obj is None:
        return ()
    extent = arr.size if at.axis is None or not arr.ndim else arr.shape[normalize_axis(at.axis, arr.ndim)]
    return [len(surviving_positions(obj, extent))]


def _checked(position: int, extent: Extent, last: Extent) -> Extent:
    """A position that may count from the end, and may be as high as `last`."""
    if not -extent <= position <= last:
        raise IndexOutOfRange(f"position {position} is out of range for an axis of extent {extent}")
    return position + extent if position < 0 else position


@operator("_npi_delete", optional={"obj": _lists_positions}, measure=_measure_survivors)
def delete(
    arr: Tensor,
    obj: Tensor | None = None,
    *,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Tensor:
    """The array without some slices along `axis`: that at `int_ind`, those of start:stop:step, or those in `obj`."""
    arr, axis = along(arr, axis)
    extent = arr.shape[axis]
    if obj is not None:
        require(is_integer(obj.dtype) or obj.dtype == boolean, "the positions must be integers or a mask")
        function = functools.partial(surviving_positions, extent=extent)
        [kept] = p.host_call(function, [obj], [((context.free_extent(),), int64)])
        return p.take(arr, kept, axis)
    require(step != 0, "a slice's step cannot be 0")
    doomed = slice(start, stop, step) if int_ind is None else _checked(int_ind, extent, extent - 1)
    return p.take(arr, p.constant(np.delete(np.arange(int(extent)), doomed)), axis)


def merged_order(places: np.ndarray, extent: int, count: int) -> np.ndarray:
    """Where each slice of the result lies among the `extent` old slices followed by the `count` new ones."""
    places = places.astype(int64).ravel()
    for place in (places.min(), places.max()) if places.size else ():
        _checked(int(place), extent, extent)
    return np.insert(np.arange(extent), places, extent + np.arange(count))


def _inserted(arr: Tensor, values: Tensor | None, number: Any, places: Tensor, axis: int) -> Tensor:
    require(is_integer(places.dtype) and places.ndim <= 1, "the positions must be one integer or a vector of them")
    values = p.constant(number, arr.dtype) if values is None else p.cast(values, arr.dtype)
    values = p.squeeze(values, range(max(values.ndim - arr.ndim, 0)))
    values = p.reshape(values, (1,) * (arr.ndim - values.ndim) + values.shape)
    if not places.ndim:  # NumPy then counts the new slices along the first axis of the values
        values = p.move_axis(values, 0, axis)
    extent, count = arr.shape[axis], values.shape[axis] if places.size == 1 else places.size
    values = p.broadcast_to(values, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    function = functools.partial(merged_order, extent=extent, count=count)
    [order] = p.host_call(function, [places], [((extent + count,), int64)])
    return p.take(p.concatenate([arr, values], axis), order, axis)


def _insertion(name: str, doc: str) -> None:
    def body(
        arr: Tensor,
        values: Tensor | None = None,
        obj: Tensor | None = None,
        *,
        val: Number | None = None,
        start: int | None = None,
        stop: int | None = None,
        step: int | None = None,
        int_ind: int | None = None,
        axis: int | None = None,
    ) -> Tensor:
        arr, axis = along(arr, axis)
        if obj is None and int_ind is not None:
            obj = p.constant(int_ind, int64)
        elif obj is None:
            require(step, "give int_ind, or a slice whose step is not 0")
            obj = p.constant(np.arange(int(arr.shape[axis]))[start:stop:step])
        return _inserted(arr, values, val, obj, axis)

    body.__doc__ = f"The array with `values`, or the number `val`, inserted along `axis` before {doc}."
    optional = {"values": lambda at: at.val is None, "obj": lambda at: name == "tensor"}
    operator(f"_npi_insert_{name}", optional=optional)(body)


_insertion("scalar", "position `int_ind`")
_insertion("slice", "each position of start:stop:step")
_insertion("tensor", "each position in `obj`")
