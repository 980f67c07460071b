"""Choosing elements by conditions."""

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float32, int64
from glueball.core.errors import require
from glueball.core.extents import agree_shapes, size_of
from glueball.core.primitives.cumulative import cumsum
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Scalar
from glueball.ops.guards import guard
from glueball.ops.numpy.promotion import promoted
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import flat


@operator("_npi_where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`x` where the condition is not 0, and `y` elsewhere, with broadcasting."""
    return p.where(condition, *promoted(x, y))


@operator("_npi_where_lscalar")
def where_number_else_array(condition: Tensor, x: Tensor, *, scalar: Scalar = 0) -> Tensor:
    """The number where the condition is not 0, and the array elsewhere, in the array's dtype."""
    return p.where(condition, scalar, x)


@operator("_npi_where_rscalar")
def where_array_else_number(condition: Tensor, y: Tensor, *, scalar: Scalar = 0) -> Tensor:
    """The array where the condition is not 0, and the number elsewhere, in the array's dtype."""
    return p.where(condition, y, scalar)


@operator("_npi_where_scalar2", same_shape=True)
def where_numbers(condition: Tensor, *, x: Scalar = 0, y: Scalar = 0) -> Tensor:
    """The number `x` where the condition is not 0, and `y` elsewhere, as float32."""
    return p.where(condition, p.cast(x, float32), y)


@operator("_npx_nonzero", "_npi_nonzero", measure=lambda at, x: [np.count_nonzero(x)])
def nonzero(x: Tensor) -> Tensor:
    """One row of int64 coordinates for each element that is not 0. A scalar counts as a vector."""
    shape = (context.free_extent(), max(x.ndim, 1))
    return p.host_call(lambda values: np.argwhere(np.atleast_1d(values)), [x], [(shape, int64)])[0]


def _under_mask(data: Tensor, mask: Tensor, start_axis: int) -> tuple[Tensor, Tensor]:
    """The data with the masked axes merged into one, and the mask, shaped to broadcast against it."""
    stop = start_axis + mask.ndim
    require(start_axis >= 0 and stop <= data.ndim, "the mask's axes must lie within those of the data")
    agree_shapes(data.shape[start_axis:stop], mask.shape, "the mask must have the shape of the axes that it covers")
    merged = p.reshape(data, (*data.shape[:start_axis], size_of(mask.shape), *data.shape[stop:]))
    return merged, p.reshape(p.cast(mask, boolean), (mask.size, *[1] * (data.ndim - stop)))


@operator("_npi_boolean_mask_assign_scalar")
def assign_number(data: Tensor, mask: Tensor, *, value: Scalar, start_axis: int = 0) -> Tensor:
    """The data with `value` where the mask, which covers the axes from `start_axis` on, is set."""
    merged, chosen = _under_mask(data, mask, start_axis)
    return p.reshape(p.where(chosen, value, merged), data.shape)


@operator("_npi_boolean_mask_assign_tensor")
def assign_values(data: Tensor, mask: Tensor, value: Tensor, *, start_axis: int = 0) -> Tensor:
    """The data with `value` where the mask, which covers the axes from `start_axis` on, is set.

    `value` broadcasts to the shape that reading through the mask would give.
    """
    merged, chosen = _under_mask(data, mask, start_axis)
    value = p.squeeze(p.cast(value, data.dtype), range(max(value.ndim - merged.ndim, 0)))
    value = p.reshape(value, (1,) * (merged.ndim - value.ndim) + value.shape)
    count = value.shape[start_axis]
    if count != 1:
        found = p.reduce_sum(p.cast(chosen, int64))
        checked = guard(p.equal(found, count), f"the mask does not select {count} slices, one for each of the value's")
        if count == 0:
            return p.where(checked, data, 0)
        value = p.take(value, p.maximum(cumsum(flat(chosen) & checked, 0) - 1, 0), start_axis)
    return p.reshape(p.where(chosen, p.broadcast_to(value, merged.shape), merged), data.shape)


@operator("_npx_constraint_check")
def constraint_check(input: Tensor, *, msg: str = "Constraint violated.") -> Tensor:
    """True if all elements are; otherwise a ValueError with `msg`. In a graph, the result must be used."""
    return guard(p.reduce_min(p.cast(input, boolean)), msg)


@operator("_npi_share_memory")
def share_memory(a: Tensor, b: Tensor) -> Tensor:
    """Whether the two arrays overlap in memory."""
    return p.host_call(np.shares_memory, [a, b], [((), boolean)])[0]
