"""Functions that rearrange, join and split arrays. Their results are copies."""

from collections.abc import Iterable
from typing import Any

from mxnet.numpy._calls import Operand, call

# fmt: off
__all__ = [
    "append", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "column_stack", "concatenate", "dstack",
    "expand_dims", "hstack", "moveaxis", "ravel", "repeat", "reshape", "row_stack", "squeeze", "stack", "swapaxes",
    "tile", "transpose", "vstack",
]
# fmt: on


def reshape(a: Operand, newshape: Any, order: str = "C", out: Any = None) -> Operand:
    """The same elements in another shape, of which one extent may be -1."""
    return call("_np_reshape", a, newshape=newshape, order="C" if order in ("A", "K") else order, out=out)


def ravel(x: Operand, order: str = "C") -> Operand:
    """The elements as a vector."""
    return reshape(x, -1, order)


def transpose(a: Operand, axes: Any = None) -> Operand:
    """The axes in the given order, or reversed."""
    return call("_np_transpose", a, axes=axes)


def swapaxes(a: Operand, axis1: int, axis2: int) -> Operand:
    """The array with two axes exchanged."""
    return call("_npi_swapaxes", a, dim1=axis1, dim2=axis2)


def moveaxis(a: Operand, source: Any, destination: Any) -> Operand:
    """The array with each source axis at its destination, and the others in their old order."""
    return call("_np_moveaxis", a, source=source, destination=destination)


def expand_dims(a: Operand, axis: int) -> Operand:
    """The array with a new axis of extent 1."""
    return call("_npi_expand_dims", a, axis=axis)


def squeeze(a: Operand, axis: Any = None, out: Any = None) -> Operand:
    """The array without the given axes of extent 1, or without all such."""
    return call("_np_squeeze", a, axis=axis, out=out)


def broadcast_to(array: Operand, shape: Any) -> Operand:
    """The array repeated along new leading axes and axes of extent 1. In `shape`, -2 keeps the array's extent."""
    return call("_npi_broadcast_to", array, shape=shape)


def tile(A: Operand, reps: Any) -> Operand:
    """The whole array, repeated `reps` times along its last axes."""
    return call("_npi_tile", A, reps=reps)


def repeat(a: Operand, repeats: int, axis: int | None = None) -> Operand:
    """Each element `repeats` times along `axis`, or in the flattened array."""
    return call("_np_repeat", a, repeats=repeats, axis=axis)


def _at_least(rank: int, arrays: tuple[Operand, ...]) -> Any:
    return call(f"_np_atleast_{rank}d", *arrays, num_args=len(arrays))


def atleast_1d(*arys: Operand) -> Any:
    """Each array, with scalars as vectors."""
    return _at_least(1, arys)


def atleast_2d(*arys: Operand) -> Any:
    """Each array, with scalars and vectors as rows."""
    return _at_least(2, arys)


def atleast_3d(*arys: Operand) -> Any:
    """Each array, with vectors as (1, N, 1) and matrices as (M, N, 1)."""
    return _at_least(3, arys)


def concatenate(seq: Iterable[Operand], axis: int | None = 0, out: Any = None) -> Operand:
    """The arrays joined along `axis`, or flattened and joined."""
    return call("_npi_concatenate", *seq, axis=axis, out=out)


def append(arr: Operand, values: Operand, axis: int | None = None) -> Operand:
    """`concatenate` of two arrays, which by default flattens them."""
    return concatenate((arr, values), axis)


def stack(arrays: Iterable[Operand], axis: int = 0, out: Any = None) -> Operand:
    """Arrays of one shape, joined along a new axis."""
    return call("_npi_stack", *arrays, axis=axis, out=out)


def vstack(arrays: Iterable[Operand], out: Any = None) -> Operand:
    """The arrays joined along the first axis. Vectors become rows."""
    return call("_npi_vstack", *arrays, out=out)


row_stack = vstack


def hstack(arrays: Iterable[Operand]) -> Operand:
    """The arrays joined along the second axis, or vectors end to end."""
    return call("_npi_hstack", *arrays)


def dstack(arrays: Iterable[Operand]) -> Operand:
    """The arrays joined along the third axis."""
    return call("_npi_dstack", *arrays)


def column_stack(tup: Iterable[Operand]) -> Operand:
    """The arrays joined along the second axis. Vectors become columns."""
    return call("_npi_column_stack", *tup)
