"""Products that sum over axes. Each is one matrix product."""

from collections.abc import Sequence

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, int64
from glueball.core.errors import require
from glueball.core.extents import agree, normalize_axes, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.numpy.promotion import promoted
from glueball.ops.record import operator


def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    a, b = promoted(a, b)
    if a.dtype == boolean:
        return p.cast(p.matmul(p.cast(a, int64), p.cast(b, int64)), boolean)
    return p.matmul(a, b)


def _contract(a: Tensor, b: Tensor, a_axes: Sequence[int], b_axes: Sequence[int]) -> Tensor:
    if not a.ndim or not b.ndim:  # MXNet scales by a scalar, whatever the axes
        return p.multiply(*promoted(a, b))
    require(len(a_axes) == len(b_axes), "both sides must sum over equally many axes")
    a_axes, b_axes = normalize_axes(a_axes, a.ndim), normalize_axes(b_axes, b.ndim)
    rule = "the axes that are summed over must have equal extents"
    depth = size_of([agree(a.shape[left], b.shape[right], rule) for left, right in zip(a_axes, b_axes)])
    a_free = [axis for axis in range(a.ndim) if axis not in a_axes]
    b_free = [axis for axis in range(b.ndim) if axis not in b_axes]
    rows, columns = [a.shape[axis] for axis in a_free], [b.shape[axis] for axis in b_free]
    left = p.reshape(p.transpose(a, (*a_free, *a_axes)), (size_of(rows), depth))
    right = p.reshape(p.transpose(b, (*b_axes, *b_free)), (depth, size_of(columns)))
    return p.reshape(matrix_product(left, right), (*rows, *columns))


@operator("_npi_tensordot", precision="low")
def tensordot(a: Tensor, b: Tensor, *, a_axes_summed: Ints, b_axes_summed: Ints) -> Tensor:
    """The sum of products over pairs of axes. The other axes of `a`, then those of `b`, remain."""
    return _contract(a, b, a_axes_summed, b_axes_summed)


@operator("_npi_tensordot_int_axes", precision="low")
def tensordot_by_count(a: Tensor, b: Tensor, *, axes: int) -> Tensor:
    """The sum of products over the last `axes` axes of `a` and as many first axes of `b`."""
    require(axes >= 0, "the number of axes cannot be negative")
    return _contract(a, b, range(-axes, 0), range(axes))


@operator("_np_dot", precision="low")
def dot(a: Tensor, b: Tensor) -> Tensor:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only one."""
    return _contract(a, b, [-1], [max(b.ndim - 2, 0)])


@operator("_npi_matmul", precision="low")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product over the last two axes; leading axes broadcast. A vector is a row or a column."""
    require(a.ndim and b.ndim, "a scalar is no factor of a matrix product; use * instead")
    product = matrix_product(a if a.ndim > 1 else p.expand_dims(a, 0), b if b.ndim > 1 else p.expand_dims(b, 1))
    return p.squeeze(product, [-2] * (a.ndim == 1) + [-1] * (b.ndim == 1))


def _horner(coefficients: Tensor, x: Tensor) -> Tensor:
    require(coefficients.ndim == 1, "the coefficients must be a vector")
    coefficients, x = promoted(coefficients, x)
    value = p.zeros_like(x)
    for index in range(coefficients.shape[0]):
        value = value * x + p.reshape(p.slice_axis(coefficients, 0, index, 1), ())
    return value


@operator("_npi_polyval")
def polyval(p: Tensor, x: Tensor) -> Tensor:
    """The polynomial with the coefficients `p`, highest power first, at each element of `x`."""
    return _horner(p, x)
