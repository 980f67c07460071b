"""Random samplers with scalar parameters."""

from glueball.core import primitives as p
from glueball.core.dtypes import float32, is_float
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints, Placement, Scalar
from glueball.ops.record import operator


def _float_dtype(dtype: DType | None) -> DType:
    require(dtype is None or is_float(dtype), f"the dtype must be floating point, not {dtype}")
    return float32 if dtype is None else dtype


@operator("_random_uniform", "uniform", "random_uniform")
def uniform(
    *, low: Scalar = 0.0, high: Scalar = 1.0, shape: Ints = (), ctx: Placement = "", dtype: DType | None = None
) -> Tensor:
    """Numbers spread evenly over [low, high)."""
    return low + (high - low) * p.random_uniform(context.random_key(), context.open_shape(shape), _float_dtype(dtype))


@operator("_random_normal", "normal", "random_normal")
def normal(
    *, loc: Scalar = 0.0, scale: Scalar = 1.0, shape: Ints = (), ctx: Placement = "", dtype: DType | None = None
) -> Tensor:
    """Normal numbers with mean `loc` and standard deviation `scale`."""
    return loc + scale * p.random_normal(context.random_key(), context.open_shape(shape), _float_dtype(dtype))
