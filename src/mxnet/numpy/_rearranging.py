"""Functions that split, reverse, pad or edit arrays, or take their diagonals. Their results are copies."""

import math
import numbers
from typing import Any

import numpy as onp

from glueball.runtime.state import state
from mxnet.numpy._calls import Operand, as_indices, as_operand, call, is_number, is_symbolic, require_default
from mxnet.numpy._creation import arange, zeros
from mxnet.numpy._inspection import size
from mxnet.numpy._searching import take
from mxnet.numpy._shapes import broadcast_to, ravel, reshape

# fmt: off
__all__ = [
    "array_split", "broadcast_arrays", "delete", "diag", "diagflat", "diagonal", "dsplit", "flip", "fliplr", "flipud",
    "hsplit", "insert", "meshgrid", "pad", "resize", "roll", "rot90", "split", "trace", "tril", "vsplit",
]
# fmt: on


def _pieces(operator: str, ary: Operand, indices_or_sections: Any, axis: int) -> list[Operand]:
    if isinstance(indices_or_sections, numbers.Integral):
        if indices_or_sections <= 0:
            raise ValueError(f"the number of pieces must be positive, not {indices_or_sections}")
        sections, starts = int(indices_or_sections), []
    else:
        sections, starts = 0, [0, *map(int, indices_or_sections)]
    pieces = call(operator, ary, indices=starts, axis=axis, squeeze_axis=False, sections=sections)
    return pieces if isinstance(pieces, list) else [pieces]


def array_split(ary: Operand, indices_or_sections: Any, axis: int = 0) -> list[Operand]:
    """The pieces between the given positions of `axis`; or a number of pieces, of which the first may be longer."""
    return _pieces("_npi_split", ary, indices_or_sections, axis)


def split(ary: Operand, indices_or_sections: Any, axis: int = 0) -> list[Operand]:
    """The pieces between the given positions of `axis`, or a number of equal pieces."""
    pieces = array_split(ary, indices_or_sections, axis)
    if (
        isinstance(indices_or_sections, numbers.Integral)
        and not is_symbolic(ary)
        and pieces[0].shape != pieces[-1].shape
    ):
        raise ValueError(f"axis {axis} of shape {onp.shape(ary)} does not divide into {len(pieces)} equal pieces")
    return pieces


def vsplit(ary: Operand, indices_or_sections: Any) -> list[Operand]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: Operand, indices_or_sections: Any) -> list[Operand]:
    """`split` along the second axis, or along a vector."""
    return _pieces("_npi_hsplit", ary, indices_or_sections, 1)


def dsplit(ary: Operand, indices_or_sections: Any) -> list[Operand]:
    """`split` along the third axis."""
    return _pieces("_npi_dsplit", ary, indices_or_sections, 2)


def flip(m: Operand, axis: Any = None, out: Any = None) -> Operand:
    """The elements in the opposite order along the given axes, or along all."""
    return call("_npi_flip", m, axis="None" if axis is None else axis, out=out)  # MXNet wants the attribute written


def flipud(m: Operand) -> Operand:
    """`flip` along the first axis."""
    return flip(m, 0)


def fliplr(m: Operand) -> Operand:
    """`flip` along the second axis."""
    return flip(m, 1)


def roll(a: Operand, shift: Any, axis: Any = None) -> Operand:
    """The elements moved `shift` places along each axis, or in the flattened array, wrapping around."""
    return call("_np_roll", a, shift=shift, axis=axis)


def rot90(m: Operand, k: int = 1, axes: Any = (0, 1)) -> Operand:
    """The array turned `k` quarters, from the first of two axes towards the second."""
    return call("_npi_rot90", m, k=k, axes=axes)


def pad(
    x: Operand,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    reflect_type: str = "even",
    stat_length: None = None,
) -> Operand:
    """The array with a margin. The modes are constant, edge, reflect, symmetric, maximum and minimum."""
    require_default("pad", reflect_type=(reflect_type, "even"), stat_length=(stat_length, None))
    if mode in ("empty", "linear_ramp", "mean", "median", "wrap") or not is_number(constant_values):
        raise NotImplementedError("pad takes one number, or the mode edge, reflect, symmetric, maximum or minimum")
    if mode != "constant" and constant_values != 0:
        raise ValueError(f"pad: constant_values goes with the mode 'constant', not with {mode!r}")
    return call("_npi_pad", x, pad_width=pad_width, mode=mode, constant_value=constant_values)


def _where_to_edit(arr: Operand, obj: Any) -> tuple[str, list[Operand], dict[str, Any]]:
    """The kind of position, and the inputs and attributes that state it."""
    if isinstance(obj, slice):
        return "slice", [], {"start": obj.start, "stop": obj.stop, "step": 1 if obj.step is None else obj.step}
    if isinstance(obj, numbers.Integral):
        return "scalar", [], {"int_ind": obj}
    return "tensor", [as_indices(obj, arr)], {}


def delete(arr: Operand, obj: Any, axis: int | None = None) -> Operand:
    """The array without the slices at an integer, a slice, or an array of positions.

    As in MXNet, the positions in an array that are negative or too high delete nothing.
    """
    _, inputs, attributes = _where_to_edit(arr, obj)
    if state.recorder is not None and not inputs and not is_symbolic(arr):
        # A recording refuses the operator, whose other form has a shape that depends on values.
        return take(arr, onp.delete(onp.arange(size(arr, axis)), obj), axis)
    return call("_npi_delete", arr, *inputs, axis=axis, **attributes)


def insert(arr: Operand, obj: Any, values: Any, axis: int | None = None) -> Operand:
    """The array with `values` inserted before an integer position, those of a slice, or those in an array."""
    kind, inputs, attributes = _where_to_edit(arr, obj)
    if is_number(values):
        return call(f"_npi_insert_{kind}", arr, *inputs, val=values, axis=axis, **attributes)
    return call(f"_npi_insert_{kind}", arr, values, *inputs, axis=axis, **attributes)


def resize(a: Operand, new_shape: Any) -> Operand:
    """An array of `new_shape`, filled with the flattened elements over and over; with zeros if there are none."""
    new_shape = (new_shape,) if isinstance(new_shape, numbers.Integral) else tuple(new_shape)
    if is_symbolic(a):  # the choice below needs the size
        return call("_npi_Custom", a, op_type="resize_fallback", new_shape=new_shape)
    a = as_operand(a)
    if not a.size:
        return zeros(new_shape, a.dtype, ctx=a.ctx)
    sources = reshape(arange(math.prod(new_shape), dtype="int64", ctx=a.ctx), new_shape)
    return call("_npi_take", ravel(a), sources, mode="wrap")


def broadcast_arrays(*args: Operand) -> list[Operand]:
    """The arrays, each broadcast to the shape that they have in common."""
    arrays = [as_operand(x, *args) for x in args]
    if is_symbolic(*arrays):
        raise TypeError("broadcast_arrays needs shapes, which symbols do not have")
    shape = onp.broadcast_shapes(*(x.shape for x in arrays))
    return [x if x.shape == shape else broadcast_to(x, shape) for x in arrays]


def meshgrid(*xi: Operand, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> list[Operand]:
    """For each vector of coordinates, its values over the grid of all. With "xy", the first two axes swap."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    require_default("meshgrid", copy=(copy, True))
    places = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [reshape(x, [-1 if axis == place else 1 for axis in range(len(xi))]) for x, place in zip(xi, places)]
    return lines if sparse else broadcast_arrays(*lines)


def diag(array: Operand, k: int = 0) -> Operand:
    """A matrix's diagonal `k` places above the main one; or for a vector, the matrix with it on that diagonal."""
    return call("_np_diag", array, k=k)


def diagflat(array: Operand, k: int = 0) -> Operand:
    """The matrix with the flattened array on the diagonal `k` places above the main one."""
    return call("_np_diagflat", array, k=k)


def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Operand:
    """The diagonals of the matrices that two axes span, along a new last axis."""
    return call("_np_diagonal", a, offset=offset, axis1=axis1, axis2=axis2)


def trace(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1, out: Any = None) -> Operand:
    """The sums of the diagonals that `diagonal` gives."""
    return call("_np_trace", a, offset=offset, axis1=axis1, axis2=axis2, out=out)


def tril(m: Operand, k: int = 0) -> Operand:
    """The matrices of the last two axes, with zeros above diagonal `k`."""
    return call("_npi_tril", m, k=k)
