"""The functions of `mx.nd` that choose an operator by their arguments."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core.errors import InvalidValue
from glueball.core.extents import normalize_axes, normalize_axis
from mxnet._frontend.imperative import apply
from mxnet.base import integer_types, numeric_types
from mxnet.ndarray._arithmetic import binary_method
from mxnet.ndarray.creation import array
from mxnet.ndarray.ndarray import NDArray

__all__ = [
    "add", "concatenate", "divide", "equal", "greater", "greater_equal", "histogram", "lesser", "lesser_equal",
    "logical_and", "logical_or", "logical_xor", "maximum", "minimum", "modulo", "moveaxis", "multiply", "not_equal",
    "onehot_encode", "power", "split_v2", "subtract", "true_divide",
]  # fmt: skip


def _binary(
    name: str, on_numbers: Callable[[Any, Any], Any], with_array: str, with_scalar: str, scalar_first: str = ""
) -> Callable[[Any, Any], Any]:
    forward = binary_method(with_array, with_scalar)
    reflected = binary_method(with_array, scalar_first or with_scalar, swapped=True)

    def function(lhs: Any, rhs: Any) -> Any:
        result = NotImplemented
        if isinstance(lhs, NDArray):
            result = forward(lhs, rhs)
        elif isinstance(rhs, NDArray):
            result = reflected(rhs, lhs)
        elif isinstance(lhs, numeric_types) and isinstance(rhs, numeric_types):
            result = on_numbers(lhs, rhs)
        if result is NotImplemented:
            raise TypeError(f"{name} takes arrays and numbers, not {type(lhs).__name__} and {type(rhs).__name__}")
        return int(result) if isinstance(result, (bool, np.bool_)) else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{with_array}`, where either operand or both may be a number."
    return function


add = _binary("add", operator.add, "broadcast_add", "_plus_scalar")
subtract = _binary("subtract", operator.sub, "broadcast_sub", "_minus_scalar", "_rminus_scalar")
multiply = _binary("multiply", operator.mul, "broadcast_mul", "_mul_scalar")
divide = _binary("divide", operator.truediv, "broadcast_div", "_div_scalar", "_rdiv_scalar")
true_divide = _binary("true_divide", operator.truediv, "broadcast_div", "_div_scalar", "_rdiv_scalar")
modulo = _binary("modulo", operator.mod, "broadcast_mod", "_mod_scalar", "_rmod_scalar")
_power = _binary("power", operator.pow, "broadcast_power", "_power_scalar", "_rpower_scalar")
maximum = _binary("maximum", max, "broadcast_maximum", "_maximum_scalar")
minimum = _binary("minimum", min, "broadcast_minimum", "_minimum_scalar")
equal = _binary("equal", operator.eq, "broadcast_equal", "_equal_scalar")
not_equal = _binary("not_equal", operator.ne, "broadcast_not_equal", "_not_equal_scalar")
greater = _binary("greater", operator.gt, "broadcast_greater", "_greater_scalar", "_lesser_scalar")
lesser = _binary("lesser", operator.lt, "broadcast_lesser", "_lesser_scalar", "_greater_scalar")
greater_equal = _binary(
    "greater_equal", operator.ge, "broadcast_greater_equal", "_greater_equal_scalar", "_lesser_equal_scalar"
)
lesser_equal = _binary(
    "lesser_equal", operator.le, "broadcast_lesser_equal", "_lesser_equal_scalar", "_greater_equal_scalar"
)
logical_and = _binary("logical_and", np.logical_and, "broadcast_logical_and", "_logical_and_scalar")
logical_or = _binary("logical_or", np.logical_or, "broadcast_logical_or", "_logical_or_scalar")
logical_xor = _binary("logical_xor", np.logical_xor, "broadcast_logical_xor", "_logical_xor_scalar")


def power(base: Any, exp: Any) -> Any:
    """`broadcast_power`, where either operand or both may be a number."""
    return _power(base, exp)


def moveaxis(tensor: NDArray, source: int | Sequence[int], destination: int | Sequence[int]) -> NDArray:
    """The array with each axis of `source` at its place in `destination`, and the others in their old order."""
    try:
        moved, places = (normalize_axes(np.atleast_1d(axes).tolist(), tensor.ndim) for axes in (source, destination))
    except RuntimeError as error:
        raise InvalidValue(f"moveaxis: {error}") from None
    if len(moved) != len(places):
        raise InvalidValue(f"moveaxis: {len(moved)} axes cannot go to {len(places)} places")
    staying = (axis for axis in range(tensor.ndim) if axis not in moved)
    order = tuple(moved[places.index(place)] if place in places else next(staying) for place in range(tensor.ndim))
    return apply("transpose", type(tensor), tensor, axes=order)


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """The arrays joined along `axis`. A single one is returned itself unless `always_copy` is set."""
    if not isinstance(arrays, (list, tuple)) or not arrays or not all(isinstance(one, NDArray) for one in arrays):
        raise TypeError("concatenate takes a list of at least one array")
    return arrays[0] if len(arrays) == 1 and not always_copy else apply("Concat", NDArray, *arrays, dim=axis)


def split_v2(ary: NDArray, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False) -> Any:
    """That many equal pieces along `axis`, or the pieces between the given positions."""
    if isinstance(indices_or_sections, integer_types):
        extent = ary.shape[normalize_axis(axis, ary.ndim)]
        if indices_or_sections <= 0 or extent % indices_or_sections:
            raise InvalidValue(f"split_v2: {extent} elements do not make {indices_or_sections} equal pieces")
        cuts: dict[str, Any] = {"indices": (), "sections": indices_or_sections}
    else:
        cuts = {"indices": (0, *indices_or_sections)}
    return apply("_split_v2", type(ary), ary, axis=axis, squeeze_axis=squeeze_axis, **cuts)


def histogram(a: NDArray, bins: int | NDArray = 10, range: tuple[float, float] | None = None) -> Any:
    """The count of elements in each bin, and the bins' edges. `bins` is those edges, or a number of equal bins.

    Equal bins cover `range`. Without it they cover the data, and both results are float32.
    """
    if isinstance(bins, NDArray):
        return apply("_histogram", NDArray, a, bins, range=range)
    if not isinstance(bins, integer_types):
        raise InvalidValue(f"histogram: bins must be an integer or an array, not {type(bins).__name__}")
    if range is None:
        return tuple(array(part, a.context) for part in np.histogram(a.asnumpy(), bins))
    return apply("_histogram", NDArray, a, bin_cnt=bins, range=range)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill each row of `out` with zeros, but for a one at its index."""
    return apply("_onehot_encode", NDArray, indices, out, out=out)
