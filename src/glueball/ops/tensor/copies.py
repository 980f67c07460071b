"""Operators that pass values on: in another dtype, with another gradient, or as they are."""

import math
from typing import Annotated, Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float32, float64, is_float
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, parse_dtype
from glueball.ops.record import operator


@operator("_copy", "identity", "_copyto", "_CrossDeviceCopy", same_shape=True)
def identity(data: Tensor) -> Tensor:
    """A copy of the array."""
    return data


@operator("_identity_with_attr_like_rhs", same_shape=True, precision="own")
def identity_like(lhs: Tensor, rhs: Tensor) -> Tensor:
    """A copy of `lhs`. In a graph, `rhs` lends it its shape."""
    agree_shapes(lhs.shape, rhs.shape, "the operands must have the same shape")
    return lhs


@operator("BlockGrad", "stop_gradient", same_shape=True)
def block_gradient(data: Tensor) -> Tensor:
    """A copy of the array, through which no gradient passes."""
    return p.stop_gradient(data)


@operator("make_loss", outputs=["loss"], same_shape=True, precision="loss")
def make_loss(data: Tensor) -> Tensor:
    """A copy of the array that starts a backward pass: its gradient is 1, whatever arrives from above."""
    return p.with_gradient(data, [data], lambda g, out, data: (p.ones_like(data),))


@operator("cast_storage", same_shape=True)
def cast_storage(data: Tensor, *, stype: Literal["csr", "default", "row_sparse"]) -> Tensor:
    """The same values in the storage type `stype`."""
    if stype == "csr" and data.ndim != 2:
        raise InvalidValue(f"a csr array has two axes, so it cannot have the shape {data.shape}")
    require(data.ndim or stype == "default", "a row-sparse array needs at least one axis")
    return data


@operator("Cast", "cast", "_npx_cast", "_npi_cast", same_shape=True)
def cast(data: Tensor, *, dtype: DType) -> Tensor:
    """The elements in another dtype. Floats are truncated, and integers wrap."""
    return p.cast(data, dtype)


def rounded_to_bfloat16(x: Tensor) -> Tensor:
    """The nearest bfloat16 to each element, as a float32. The gradient is rounded likewise."""
    x = p.cast(x, float32)
    size = p.cast(p.absolute(x), float64)
    # Beside this, a float64's last place is the bfloat16's, so the addition does the rounding.
    anchor = p.maximum(size, 2.0**-126) * 2.0**45
    rounded = p.cast(anchor + size - anchor, float32)
    value = p.where((size > 0) & (size < math.inf), p.where(x < 0, -rounded, rounded), x)
    return p.with_gradient(value, [x], lambda g, out, x: (rounded_to_bfloat16(g),))


def _parse_amp_dtype(value: Any) -> Any:
    """MXNet's Python spells bfloat16 as a structured dtype with one field of that name."""
    return "bfloat16" if "bfloat16" in str(value) else parse_dtype(value)


@operator("amp_cast", same_shape=True)
def amp_cast(data: Tensor, *, dtype: Annotated[Any, _parse_amp_dtype]) -> Tensor:
    """`cast`, as mixed precision inserts it. "bfloat16" gives that type's values, in a float32 array."""
    return rounded_to_bfloat16(data) if isinstance(dtype, str) else p.cast(data, dtype)


@operator(
    "amp_multicast",
    inputs=lambda at: [f"data_{index}" for index in range(at.num_outputs)],
    outputs=lambda at: at.num_outputs,
    precision="own",
)
def amp_multicast(*data: Tensor, num_outputs: int, cast_narrow: bool = False) -> list[Tensor]:
    """The float arrays in the widest of their dtypes, or the narrowest with `cast_narrow`. Other arrays pass."""
    require(num_outputs > 0, "num_outputs must be positive")
    dtypes = sorted((x.dtype for x in data if is_float(x.dtype)), key=lambda dtype: dtype.itemsize)
    return [p.cast(x, dtypes[0 if cast_narrow else -1]) if is_float(x.dtype) else x for x in data]
