"""Operators that rearrange axes, or join arrays along them."""

from collections.abc import Sequence
from typing import Literal

from glueball.core import primitives as p
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import Extent, Shape, agree, agree_shapes, normalize_axes, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.numpy.promotion import promoted
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import flat

INFER, KEEP, DROP, REST, MERGE, SPLIT = -1, -2, -3, -4, -5, -6


def _reversed_axes(x: Tensor) -> Tensor:
    return p.transpose(x, reversed(range(x.ndim)))


@operator("_np_reshape")
def reshape(a: Tensor, *, newshape: Ints, order: Literal["C", "F"] = "C") -> Tensor:
    """The same elements in another shape, of which one extent may be -1. In order "F" the first axis runs fastest."""
    if order == "F":
        return _reversed_axes(p.reshape(_reversed_axes(a), newshape[::-1]))
    return p.reshape(a, newshape)


def _resolve_codes(shape: Shape, codes: Sequence[int]) -> list[Extent]:
    result: list[Extent] = []
    used, stream = 0, iter(codes)
    for code in stream:
        count = {REST: len(shape) - used, MERGE: 2}.get(code, 1)
        require(code >= SPLIT, f"there is no code {code}")
        require(code >= INFER or used + count <= len(shape), f"the codes {tuple(codes)} use too many axes")
        taken, used = shape[used : used + count], used + count
        if code in (KEEP, REST):
            result += taken
        elif code == DROP:
            agree(taken[0], 1, "-3 drops an axis of extent 1")
        elif code == MERGE:
            result.append(size_of(taken))
        elif code == SPLIT:
            pair = [next(stream, KEEP), next(stream, KEEP)]
            require(min(pair) >= INFER and max(pair) > 0, "-6 must be followed by two extents, of which one may be -1")
            pair = [taken[0] // max(pair) if extent == INFER else extent for extent in pair]
            agree(size_of(pair), taken[0], "the two extents after -6 must multiply to the axis that they split")
            result += pair
        else:
            result.append(code)
    return result


@operator("_npx_reshape", "_npi_reshape")
def reshape_by_codes(a: Tensor, *, newshape: Ints, reverse: bool = False, order: Literal["C", "F"] = "C") -> Tensor:
    """The same elements in a shape that may refer to the array's own.

    -1 is inferred, -2 keeps an axis, -3 drops one of extent 1, -4 keeps all remaining axes, -5 merges two, and -6
    splits one into the two extents that follow. With `reverse`, the codes are read from the right.
    """
    way = -1 if reverse else 1
    return reshape(a, newshape=tuple(_resolve_codes(a.shape[::way], newshape[::way])[::way]), order=order)


@operator("_np_transpose")
def transpose(a: Tensor, *, axes: Ints | None = None) -> Tensor:
    """The axes in the given order, or reversed."""
    if axes is None:
        return _reversed_axes(a)
    if sorted(normalize_axis(axis, a.ndim) for axis in axes) != list(range(a.ndim)):
        raise InvalidValue(f"axes {axes} must name each of the {a.ndim} dimensions once")
    return p.transpose(a, axes)


@operator("_np_moveaxis")
def moveaxis(a: Tensor, *, source: Ints, destination: Ints) -> Tensor:
    """The array with each source axis at its destination, and the others in their old order."""
    require(len(source) == len(destination), "there must be one destination for each source")
    placed = dict(zip(normalize_axes(destination, a.ndim), normalize_axes(source, a.ndim)))
    others = (axis for axis in range(a.ndim) if axis not in placed.values())
    return p.transpose(a, [placed[place] if place in placed else next(others) for place in range(a.ndim)])


@operator("_np_squeeze")
def squeeze(a: Tensor, *, axis: Ints | None = None) -> Tensor:
    """The array without the given axes of extent 1, or without all such."""
    if axis is None:
        return p.reshape(a, [extent for extent in a.shape if extent != 1])
    return p.squeeze(a if a.ndim or not axis else flat(a), axis)


@operator("_npi_broadcast_to")
def broadcast_to(array: Tensor, *, shape: Ints = ()) -> Tensor:
    """The array repeated along new leading axes and axes of extent 1. In `shape`, -2 keeps the array's extent."""
    own = (KEEP,) * (len(shape) - array.ndim) + array.shape
    target = [own[axis] if extent == KEEP else extent for axis, extent in enumerate(shape)]
    require(not any(isinstance(extent, int) and extent < 0 for extent in target), f"{shape} has a negative extent")
    return p.broadcast_to(array, target)


def at_least(x: Tensor, rank: int) -> Tensor:
    """NumPy's padding of a shape: in front up to 2 dimensions, and behind for the third."""
    if x.ndim >= rank:
        return x
    return p.reshape(x, ((1,) * (min(rank, 2) - x.ndim) + x.shape + (1,))[:rank])


def _padding(rank: int) -> None:
    def body(*arys: Tensor) -> list[Tensor]:
        return [at_least(x, rank) for x in arys]

    body.__doc__ = f"Each array, with axes of extent 1 added if it has fewer than {rank}."
    operator(f"_np_atleast_{rank}d", count_attribute="num_args", outputs=lambda at: at.num_args)(body)


for _rank in (1, 2, 3):
    _padding(_rank)


def _joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(parts, "there must be at least one array")
    return p.concatenate(promoted(*parts), axis)


@operator("_npi_concatenate", count_attribute="num_args")
def concatenate(*data: Tensor, axis: int | None = 0) -> Tensor:
    """The arrays joined along `axis`, or flattened and joined."""
    return _joined([flat(x) for x in data], 0) if axis is None else _joined(data, axis)


@operator("_npi_stack", count_attribute="num_args")
def stack(*data: Tensor, axis: int = 0) -> Tensor:
    """Arrays of one shape, joined along a new axis."""
    for x in data:
        agree_shapes(data[0].shape, x.shape, "the arrays must have the same shape")
    return _joined([p.expand_dims(x, axis) for x in data], axis)


@operator("_npi_vstack", count_attribute="num_args")
def vstack(*data: Tensor) -> Tensor:
    """The arrays joined along the first axis. Vectors become rows."""
    return _joined([at_least(x, 2) for x in data], 0)


@operator("_npi_hstack", count_attribute="num_args")
def hstack(*data: Tensor, dim: int = 1) -> Tensor:
    """The arrays joined along the second axis, or vectors end to end."""
    require(dim == 1, "dim must be 1")
    return _joined([at_least(x, 1) for x in data], int(any(x.ndim > 1 for x in data)))


@operator("_npi_dstack", count_attribute="num_args")
def dstack(*data: Tensor, dim: int = 1) -> Tensor:
    """The arrays joined along the third axis."""
    require(dim == 1, "dim must keep its default")
    return _joined([at_least(x, 3) for x in data], 2)


@operator("_npi_column_stack", count_attribute="num_args")
def column_stack(*data: Tensor) -> Tensor:
    """The arrays joined along the second axis. Vectors become columns."""
    return _joined([x if x.ndim > 1 else p.reshape(x, (x.size, 1)) for x in data], 1)
