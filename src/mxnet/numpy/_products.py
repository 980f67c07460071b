"""Products that sum over axes."""

import numbers
import string
from typing import Any

from mxnet.numpy._calls import Operand, call, is_number
from mxnet.numpy._shapes import ravel
from mxnet.numpy._ufuncs import check_options, multiply

__all__ = ["dot", "einsum", "inner", "matmul", "outer", "polyval", "tensordot", "vdot"]


def dot(a: Operand, b: Operand, out: Any = None) -> Operand:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only one."""
    return multiply(a, b, out) if is_number(a) or is_number(b) else call("_np_dot", a, b, out=out)


def matmul(a: Operand, b: Operand, out: Any = None, **kwargs: Any) -> Operand:
    """The matrix product over the last two axes; leading axes broadcast. A vector is a row or a column."""
    check_options("matmul", kwargs)
    return call("_npi_matmul", a, b, out=out)


def tensordot(a: Operand, b: Operand, axes: Any = 2) -> Operand:
    """The sum of products over the last `axes` axes of `a` and the first of `b`; or over a pair of lists of axes."""
    if isinstance(axes, numbers.Integral):
        return call("_npi_tensordot_int_axes", a, b, axes=axes)
    if len(axes) != 2:
        raise ValueError(f"axes must be a count, or a pair with the axes of each side, not {axes}")
    return call("_npi_tensordot", a, b, a_axes_summed=axes[0], b_axes_summed=axes[1])


def inner(a: Operand, b: Operand) -> Operand:
    """The sum of products over the last axis of each."""
    return tensordot(a, b, (-1, -1))


def outer(a: Operand, b: Operand) -> Operand:
    """The matrix of the products of each element of `a` with each of `b`."""
    return tensordot(ravel(a), ravel(b), 0)


def vdot(a: Operand, b: Operand) -> Operand:
    """The dot product of the flattened arrays."""
    return tensordot(ravel(a), ravel(b), 1)


def _spelled(labels: Any) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if label is Ellipsis else letters[label] for label in labels)


def einsum(*operands: Any, out: Any = None, optimize: Any = False) -> Operand:
    """Einstein summation: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    if operands and isinstance(operands[0], str):
        subscripts, arrays = operands[0], operands[1:]
    else:
        arrays = operands[:-1:2]
        subscripts = ",".join(map(_spelled, operands[1::2])) + (
            f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
        )
    return call("_npi_einsum", *arrays, subscripts=subscripts, optimize=int(bool(optimize)), out=out)


def polyval(p: Operand, x: Operand) -> Operand:
    """The polynomial with the coefficients `p`, highest power first, at each element of `x`."""
    return call("_npi_polyval", p, x)
