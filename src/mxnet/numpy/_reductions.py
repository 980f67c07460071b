"""Functions that fold axes. An axis of None stands for all of them."""

import functools
from collections.abc import Callable
from typing import Any

from mxnet._api import API_2
from mxnet.numpy._calls import Operand, call, is_operand, widened

# fmt: off
__all__ = [
    "all", "alltrue", "amax", "amin", "any", "argmax", "argmin", "average", "max", "mean", "min", "prod", "product",
    "sometrue", "std", "sum", "var",
]
# fmt: on


def _also_in_numpys_order(function: Callable[..., Any]) -> Callable[..., Any]:
    """MXNet 2 has `out` before `keepdims`, where 1.9.1 has it after. What stands in those places tells the order."""
    place = function.__code__.co_varnames.index("keepdims")

    @functools.wraps(function)
    def reordering(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place and (args[place] is None or is_operand(args[place])):
            out, *rest = args[place:]
            if not rest or isinstance(rest[0], bool):
                return function(*args[:place], *rest, **{"out": out} | kwargs)
        return function(*args, **kwargs)

    return reordering if API_2 else function


@_also_in_numpys_order
def sum(
    a: Operand, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None, out: Any = None
) -> Operand:
    """The sum, in the array's dtype unless `dtype` is given. Booleans are counted in int64."""
    return call("_np_sum", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


def prod(
    a: Operand, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None
) -> Operand:
    """The product, in the array's dtype unless `dtype` is given."""
    return call("_np_prod", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


@_also_in_numpys_order
def max(a: Operand, axis: Any = None, keepdims: bool = False, out: Any = None, initial: Any = None) -> Operand:
    """The largest element."""
    return call("_np_max", a, axis=axis, keepdims=keepdims, initial=initial, out=out)


@_also_in_numpys_order
def min(a: Operand, axis: Any = None, keepdims: bool = False, out: Any = None, initial: Any = None) -> Operand:
    """The smallest element."""
    return call("_np_min", a, axis=axis, keepdims=keepdims, initial=initial, out=out)


@_also_in_numpys_order
def any(a: Operand, axis: Any = None, keepdims: bool = False, out: Any = None) -> Operand:
    """Whether some element differs from 0."""
    return call("_np_any", a, axis=axis, keepdims=keepdims, out=out)


@_also_in_numpys_order
def all(a: Operand, axis: Any = None, keepdims: bool = False, out: Any = None) -> Operand:
    """Whether every element differs from 0."""
    return call("_np_all", a, axis=axis, keepdims=keepdims, out=out)


product, amax, amin, sometrue, alltrue = prod, max, min, any, all


def argmax(a: Operand, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Operand:
    """The position of the first largest element along `axis`, or in the flattened array."""
    return call("_npi_argmax", a, axis=axis, keepdims=keepdims, out=out)


def argmin(a: Operand, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Operand:
    """The position of the first smallest element along `axis`, or in the flattened array."""
    return call("_npi_argmin", a, axis=axis, keepdims=keepdims, out=out)


def mean(a: Operand, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Operand:
    """The mean. That of integers is float32, unless `dtype` is given."""
    return call("_npi_mean", widened(a), axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def var(
    a: Operand, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False
) -> Operand:
    """The variance: the sum of squared deviations, over the number of elements less `ddof`."""
    return call("_npi_var", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def std(
    a: Operand, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False
) -> Operand:
    """The square root of `var`."""
    return call("_npi_std", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def average(a: Operand, axis: Any = None, weights: Operand = None, returned: bool = False, out: Any = None) -> Any:
    """The weighted mean; if `returned`, a pair of it and the sum of the weights."""
    inputs = (a,) if weights is None else (a, weights)
    result = call("_npi_average", *inputs, axis=axis, returned=returned, weighted=weights is not None, out=out)
    return tuple(result) if returned else result
