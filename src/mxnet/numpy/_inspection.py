"""Questions about arrays that compute nothing, and text in and out."""

from typing import Any

import numpy as onp

from glueball.runtime.transfer import overlap
from mxnet.numpy._calls import Operand, array_class, as_operand, call, is_symbolic

__all__ = ["genfromtxt", "may_share_memory", "ndim", "set_printoptions", "shape", "shares_memory", "size"]


def shape(a: Any) -> tuple[int, ...]:
    """The extents of an array, a number or nested lists."""
    if is_symbolic(a):
        raise TypeError("a symbol has no shape while its graph is composed; use npx.shape_array")
    return a.shape if hasattr(a, "shape") else onp.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements, in all or along one axis."""
    return int(onp.prod(shape(a), dtype="int64")) if axis is None else shape(a)[axis]


def shares_memory(a: Operand, b: Operand, max_work: Any = None) -> Any:
    """Whether the arrays overlap in memory. Arrays are contiguous, so the exact answer never takes much work."""
    if is_symbolic(a, b):
        return call("_npi_share_memory", a, b)
    return all(isinstance(x, array_class()) for x in (a, b)) and overlap(a, b)


may_share_memory = shares_memory


def set_printoptions(precision: int | None = None, threshold: int | None = None, **kwarg: Any) -> None:
    """Set how arrays are printed. These are NumPy's own options, so its arrays change too."""
    onp.set_printoptions(precision, threshold, **kwarg)


def genfromtxt(fname: Any, dtype: Any = "float32", *args: Any, ctx: Any = None, **kwargs: Any) -> Operand:
    """An array read from text, with the arguments of NumPy's function."""
    values = as_operand(onp.genfromtxt(fname, dtype, *args, **kwargs))
    return values if ctx is None else values.as_in_ctx(ctx)
