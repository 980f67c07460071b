"""Checks of inputs that several layers share."""

from glueball.core import primitives as p
from glueball.core.dtypes import int64, is_float
from glueball.core.errors import require
from glueball.core.extents import Extent, agree_shapes
from glueball.core.tensor import Tensor


def real(x: Tensor) -> Tensor:
    """Floating-point data, in the dtype that it is computed in."""
    require(is_float(x.dtype), f"the data must be floating point, not {x.dtype}")
    return p.widen(x)


def require_floats(*tensors: Tensor) -> None:
    for x in tensors:
        require(is_float(x.dtype), f"the inputs must be floating point, not {x.dtype}")
        require(x.dtype == tensors[0].dtype, f"the inputs must have one dtype, but {tensors[0].dtype} meets {x.dtype}")


def require_images(*inputs: Tensor) -> None:
    require(all(x.ndim == 4 for x in inputs), "the data must be (batch, channels, height, width)")


def as_indices(x: Tensor) -> Tensor:
    """Labels or lengths, which may come in any dtype, as int64 without a gradient."""
    return p.cast(p.stop_gradient(x), int64)


def lengths_of(lengths: Tensor, batch: Extent) -> Tensor:
    agree_shapes(lengths.shape, (batch,), "there must be one length for each sequence of the batch")
    return as_indices(lengths)
