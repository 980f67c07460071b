"""Functions that select, sort and find elements."""

import math
import numbers
from typing import Any

import numpy as onp

from mxnet.numpy._calls import Operand, as_indices, call, is_number, is_symbolic, require_default
from mxnet.numpy._shapes import ravel, transpose

__all__ = ["argsort", "flatnonzero", "nonzero", "sort", "take", "unique", "unravel_index", "where"]

_SORTS = (None, "stable", "quicksort", "mergesort", "heapsort")  # a stable sort is a valid result of each


def take(a: Operand, indices: Any, axis: int | None = None, mode: str = "raise", out: Any = None) -> Operand:
    """The slices at `indices` along `axis`, or in the flattened array. `mode` is "raise", "wrap" or "clip"."""
    return call("_npi_take", ravel(a) if axis is None else a, as_indices(indices, a), axis=axis, mode=mode, out=out)


def where(condition: Operand, x: Any = None, y: Any = None) -> Any:
    """`x` where the condition is not 0, and `y` elsewhere. With the condition alone, it is `nonzero`."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither")
    if is_number(condition):
        return x if condition else y
    if is_number(x):
        if is_number(y):
            return call("_npi_where_scalar2", condition, x=x, y=y)
        return call("_npi_where_lscalar", condition, y, scalar=x)
    return call("_npi_where_rscalar", condition, x, scalar=y) if is_number(y) else call("_npi_where", condition, x, y)


def flatnonzero(a: Operand) -> Operand:
    """The positions, in the flattened array, of the elements that are not 0."""
    return call("_np_reshape", call("_npi_nonzero", call("_np_reshape", a, newshape=-1)), newshape=-1)


def nonzero(a: Operand) -> tuple[Operand, ...]:
    """For each axis, the int64 coordinates of the elements that are not 0."""
    if is_symbolic(a):
        raise TypeError("nonzero needs the number of axes, which a symbol does not have; use npx.nonzero")
    return tuple(transpose(call("_npi_nonzero", a)))


def sort(a: Operand, axis: int | None = -1, kind: str | None = None, order: None = None) -> Operand:
    """The elements in ascending order along `axis`, or in the flattened array. NaN comes last."""
    require_default("sort", kind=(kind, *_SORTS), order=(order, None))
    return call("_npi_sort", ravel(a), axis=0) if axis is None else call("_npi_sort", a, axis=axis)


def argsort(a: Operand, axis: int | None = -1, kind: str | None = None, order: None = None) -> Operand:
    """The int64 positions that `sort` takes its elements from. Ties keep their order."""
    require_default("argsort", kind=(kind, *_SORTS), order=(order, None))
    return call("_npi_argsort", ravel(a) if axis is None else a, axis=axis or 0, dtype="int64")


def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct elements, or slices along `axis`, in ascending order.

    On request, a tuple of them and the position where each first occurs, the rank of every original one (as a
    vector), and the counts.
    """
    extras = {"return_index": return_index, "return_inverse": return_inverse, "return_counts": return_counts}
    found = call("_npi_unique", ar, axis=axis, **extras)
    return tuple(found) if isinstance(found, list) else found


def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    """The coordinates in `shape` of flat positions: a tuple with an array for each axis, or one symbol of rows."""
    require_default("unravel_index", order=(order, "C"))
    if is_number(indices):
        return onp.unravel_index(indices, shape)
    shape = (shape,) if isinstance(shape, numbers.Integral) else tuple(shape)
    indices = as_indices(indices)
    inside = (indices >= 0) * (indices < math.prod(shape))
    checked = indices * call("_npx_constraint_check", inside, msg=f"a position lies outside shape {shape}")
    coordinates = call("_unravel_index", checked, shape=shape)
    return coordinates if is_symbolic(indices) else tuple(coordinates)
