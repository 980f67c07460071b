"""How one definition of a function serves arrays and symbols: it applies operators through `call`."""

import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from glueball.core.interrupts import switched
from glueball.ops import Operator, find_operator
from glueball.runtime.array import Array
from glueball.runtime.state import state
from mxnet._frontend import imperative, symbolic
from mxnet._frontend.symbolic import Heads
from mxnet.base import numeric_types
from mxnet.util import is_np_default_dtype

# An `ndarray` or a `_Symbol`. Functions also take what `np.array` takes, unless they compose symbols.
Operand: TypeAlias = Any


class _Composing(threading.local):
    active = False


_composing = _Composing()


def composing() -> switched:
    """Inside, operators without inputs give symbols. The functions of `mx.sym.np` run here."""
    return switched(_composing, active=True)


def is_symbolic(*operands: Any) -> bool:
    """Whether a call on these operands composes a graph. Arrays and symbols decide; otherwise the namespace does."""
    for operand in operands:
        if isinstance(operand, (Array, Heads)):
            return isinstance(operand, Heads)
    return _composing.active


def is_operand(value: Any) -> bool:
    return isinstance(value, (Array, Heads))


def is_number(value: Any) -> bool:
    return isinstance(value, numeric_types)


# Both classes have methods that come here, so they are looked up on first use.
@functools.cache
def array_class() -> Any:
    return importlib.import_module("mxnet.numpy.multiarray").ndarray


@functools.cache
def symbol_class() -> Any:
    return importlib.import_module("mxnet.symbol.numpy._symbol")._Symbol


def as_operand(value: Any, *beside: Any, dtype: Any = None) -> Operand:
    """An array or symbol as it is; anything else as an array on the context of the operands `beside` it."""
    if is_operand(value):
        return value
    if is_symbolic(*beside):
        raise TypeError(f"a graph can only take symbols here, not {type(value).__name__}")
    ctx = next((other.ctx for other in beside if isinstance(other, array_class())), None)
    return importlib.import_module("mxnet.numpy.multiarray").array(value, dtype, ctx)


def as_indices(value: Any, *beside: Any) -> Operand:
    """`as_operand` for positions, which float32 would round. Lists keep NumPy's dtype, and an empty one is int64."""
    if is_operand(value):
        return value
    values = np.asarray(value)
    return as_operand(values, *beside, dtype=None if values.size else "int64")


def or_default(dtype: Any, numpys_choice: str = "float64") -> Any:
    """The dtype attribute of an operator that makes numbers. None leaves it to the operator, which makes float32."""
    return numpys_choice if dtype is None and is_np_default_dtype() else dtype


def widened(x: Any) -> Any:
    """An operand of a quotient or mean: under NumPy's default dtypes, integer arrays give float64."""
    is_whole = isinstance(x, Array) and x._spec.dtype.kind != "f"
    return call("_npi_cast", x, dtype="float64") if is_whole and is_np_default_dtype() else x


def with_numpy_shapes(function: Callable[..., Any], *args: Any) -> Any:
    """`mx.np` arrays may be 0-d or empty, whether or not `npx.set_np` was called."""
    outer = state.mode
    if outer.np_shape:
        return function(*args)
    state.mode = outer._replace(np_shape=True)
    try:
        return function(*args)
    finally:
        state.mode = outer


def call(operator_name: str, /, *inputs: Any, out: Any = None, **attributes: Any) -> Any:
    """Run an operator on arrays, or add it to the graph of symbols. Several outputs come as a list."""
    operator = find_operator(operator_name)
    if is_symbolic(*inputs):
        attributes["out"] = out
        result = symbolic.call_function(operator, operator_name, inputs, attributes, symbol_class())
        return result if len(result._heads) == 1 else [type(result)([entry]) for entry in result._heads]
    arrays = [x if isinstance(x, Array) else _array_beside(operator, x, inputs) for x in inputs]
    if out is not None and not isinstance(out, (Array, list, tuple)):
        raise TypeError(f"{operator_name}: out= must be an mx.np.ndarray, not {type(out).__name__}")
    return with_numpy_shapes(imperative.run, operator, arrays, attributes, array_class(), out)


def _array_beside(operator: Operator, value: Any, inputs: tuple[Any, ...]) -> Array:
    if value is None or isinstance(value, Heads):
        raise TypeError(f"{operator.name}: an input must be an array, not {type(value).__name__}")
    return as_operand(value, *inputs)


def require_default(function: str, **arguments: tuple[Any, ...]) -> None:
    """Refuse NumPy's arguments that have no meaning here. Each is given as (its value, *the values that pass)."""
    for name, (value, *allowed) in arguments.items():
        if not any(value is one or (isinstance(value, (str, int)) and value == one) for one in allowed):
            raise NotImplementedError(f"{function} supports only {name}={allowed[0]!r}, not {value!r}")
