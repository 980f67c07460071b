"""`mx.nd.sparse`: making sparse arrays, and the operators that are meant for them."""

import operator
from collections.abc import Callable
from typing import Any

from glueball.core.dtypes import as_dtype, float32
from glueball.core.errors import InvalidValue
from glueball.formats import params
from glueball.runtime.sparse.arrays import DENSE
from glueball.runtime.sparse.calls import StorageFallbackWarning
from mxnet._frontend.imperative import apply
from mxnet.base import numeric_types
from mxnet.context import Context, device_of
from mxnet.ndarray.csr import CSRNDArray, csr_matrix
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.register import populate
from mxnet.ndarray.row_sparse import RowSparseNDArray, as_shape, retain, row_sparse_array
from mxnet.ndarray.sparse_base import BaseSparseNDArray

__all__ = [
    "BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray", "StorageFallbackWarning", "add", "array", "csr_matrix",
    "divide", "empty", "multiply", "retain", "row_sparse_array", "subtract", "zeros",
]  # fmt: skip


def zeros(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    """Zeros of that storage type. A sparse array of zeros stores nothing."""
    if stype not in params.STORAGE_CODES:
        raise InvalidValue(f"there is no storage type {stype!r}; use 'default', 'row_sparse' or 'csr'")
    if unknown := kwargs.keys() - {"name", "out"}:
        raise TypeError(f"zeros got the unknown arguments {sorted(unknown)}")
    shape, dtype = as_shape(shape), float32 if dtype is None else as_dtype(dtype)
    if stype == DENSE:
        result = NDArray._zeros(shape, dtype, device_of(ctx))
    else:
        result = (csr_matrix if stype == "csr" else row_sparse_array)(shape, ctx=ctx, dtype=dtype)
    return result if kwargs.get("out") is None else result.copyto(kwargs["out"])


def empty(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """The same as `zeros`."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of a sparse array, or of a SciPy matrix."""
    if isinstance(source_array, CSRNDArray) or hasattr(source_array, "tocsr"):
        return csr_matrix(source_array, ctx=ctx, dtype=dtype)
    if not isinstance(source_array, RowSparseNDArray):
        raise ValueError(f"sparse.array copies a sparse array, not a {type(source_array).__name__}")
    return row_sparse_array(source_array, ctx=ctx, dtype=dtype)


def _binary(name: str, same_shape: str, otherwise: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def function(lhs: Any, rhs: Any) -> Any:
        if not all(isinstance(operand, (NDArray, *numeric_types)) for operand in (lhs, rhs)):
            raise TypeError(f"{name} takes arrays and numbers, not {type(lhs).__name__} and {type(rhs).__name__}")
        if isinstance(lhs, NDArray) and isinstance(rhs, NDArray) and lhs.shape == rhs.shape:
            return apply(same_shape, NDArray, lhs, rhs)
        return otherwise(lhs, rhs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{same_shape}` for arrays of one shape. Otherwise it broadcasts, and takes numbers too."
    return function


add = _binary("add", "elemwise_add", operator.add)
subtract = _binary("subtract", "elemwise_sub", operator.sub)
multiply = _binary("multiply", "elemwise_mul", operator.mul)
divide = _binary("divide", "elemwise_div", operator.truediv)

__all__ += [name for name in populate(globals(), "_sparse_") if name not in __all__]
