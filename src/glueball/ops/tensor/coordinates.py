"""Operators that address elements by coordinates: an index array whose first axis runs over the data's axes."""

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, size_of
from glueball.core.primitives.assignment import assign_rows
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.record import operator
from glueball.ops.tensor.indexing import as_positions


def _coordinate(indices: Tensor, axis: int) -> Tensor:
    return p.reshape(p.slice_axis(indices, 0, axis, 1), indices.shape[1:])


def _locate(indices: Tensor, shape: Shape) -> tuple[Tensor, Shape]:
    """See `shape` as a table with a row for each combination of coordinates. Gives the rows meant, and that table."""
    require(indices.ndim >= 1, "the indices need a first axis, with one entry for each indexed axis")
    count = int(indices.shape[0])
    require(1 <= count <= len(shape), f"the indices address {count} axes, but there are {len(shape)}")
    rows = as_positions(_coordinate(indices, 0), shape[0], "raise")
    if count > 1:
        # Reading from 0, 1, 2 … refuses a coordinate that would otherwise spill into the next row.
        rows = p.take(p.iota(shape[0]), rows, 0)
        for axis, extent in enumerate(shape[1:count], 1):
            rows = rows * extent + p.take(p.iota(extent), as_positions(_coordinate(indices, axis), extent, "raise"), 0)
    return rows, (size_of(shape[:count]), *shape[count:])


def _listed(values: Tensor, rows: Tensor, table: Shape) -> tuple[Tensor, Tensor]:
    """The values and their rows, each along one axis."""
    expected = (*rows.shape, *table[1:])
    agree_shapes(values.shape or (1,), expected or (1,), "the values must have the shape that gather_nd would give")
    return p.reshape(values, (rows.size, *table[1:])), p.reshape(rows, (rows.size,))


@operator("gather_nd", "_npi_gather_nd", "_npx_gather_nd")
def gather_nd(data: Tensor, indices: Tensor) -> Tensor:
    """`data[indices[0], indices[1], …]`. Negative coordinates count from the end; those out of range are refused."""
    rows, table = _locate(indices, data.shape)
    return p.take(p.reshape(data, table), rows, 0)


@operator("_scatter_set_nd", "_npi_scatter_set_nd")
def scatter_set_nd(lhs: Tensor, rhs: Tensor, indices: Tensor, *, shape: Ints) -> Tensor:
    """`lhs`, which has `shape`, with `rhs` at the places that `gather_nd` would read. The last value for one stays."""
    shape = agree_shapes(lhs.shape, shape, "lhs must have the given shape")
    rows, table = _locate(indices, shape)
    return p.reshape(assign_rows(p.reshape(lhs, table), *_listed(rhs, rows, table)), shape)


@operator("scatter_nd")
def scatter_nd(data: Tensor, indices: Tensor, *, shape: Ints) -> Tensor:
    """Zeros of `shape`, with `data` at the places that `gather_nd` would read. The last value for one place stays."""
    return scatter_set_nd(p.full(shape, 0, data.dtype), data, indices, shape=shape)


@operator("_backward_gather_nd")
def scatter_add_nd(data: Tensor, indices: Tensor, *, shape: Ints) -> Tensor:
    """`scatter_nd`, but values for one place add up."""
    rows, table = _locate(indices, shape)
    values, rows = _listed(data, rows, table)
    return p.reshape(p.scatter_add(values, p.reshape(rows, (rows.size, *[1] * (len(table) - 1))), 0, table[0]), shape)


def _check_extents(shape: Ints) -> None:
    require(shape and min(shape[1:], default=1) > 0, "give a shape whose extents after the first are positive")


@operator("_ravel_multi_index", "ravel_multi_index")
def ravel_multi_index(data: Tensor, *, shape: Ints = ()) -> Tensor:
    """For each column of coordinates, its position in a flattened array of `shape`, whose first extent may be -1."""
    _check_extents(shape)
    require(data.ndim >= 1, "the coordinates need a first axis")
    agree(data.shape[0], len(shape), "there must be one row of coordinates for each axis of the shape")
    coordinates = p.cast(p.stop_gradient(data), int64)
    flat = _coordinate(coordinates, 0)
    for axis, extent in enumerate(shape[1:], 1):
        flat = flat * extent + _coordinate(coordinates, axis)
    return p.cast(flat, data.dtype)


@operator("_unravel_index", "unravel_index")
def unravel_index(data: Tensor, *, shape: Ints = ()) -> Tensor:
    """The inverse of `ravel_multi_index`: the coordinates of each position, along a new first axis."""
    _check_extents(shape)
    rest, coordinates = p.expand_dims(p.cast(p.stop_gradient(data), int64), 0), []
    for extent in reversed(shape[1:]):
        coordinates.append(rest % extent)
        rest = rest / extent
    return p.cast(p.concatenate([rest, *reversed(coordinates)], 0), data.dtype)
