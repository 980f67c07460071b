"""Arrays made from attributes alone."""

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints, Placement, Scalar
from glueball.ops.record import operator


@operator("_zeros", "_zeros_without_dtype")
def zeros(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """Zeros. In a graph, unknown extents are taken from whatever uses the result."""
    return p.full(context.open_shape(shape), 0, dtype)


@operator("_ones")
def ones(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """Ones."""
    return p.full(context.open_shape(shape), 1, dtype)


@operator("_full")
def full(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32, value: Scalar) -> Tensor:
    """One value everywhere."""
    return p.full(context.open_shape(shape), value, dtype)
