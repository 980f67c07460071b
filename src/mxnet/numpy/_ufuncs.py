"""The functions that work element by element."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as onp

from glueball.ops import find_operator
from glueball.runtime.dispatch import invoke_pair, invoke_with_number, prepare
from glueball.runtime.state import state
from mxnet.numpy._calls import (
    Operand,
    array_class,
    as_operand,
    call,
    is_number,
    is_operand,
    is_symbolic,
    require_default,
    widened,
)
from mxnet.util import is_np_default_dtype

_UFUNC_DEFAULTS = {"where": True, "casting": "same_kind", "order": "K", "dtype": None, "subok": True}
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")

UNARY = """
abs absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_not cbrt ceil cos cosh degrees exp expm1 fix floor
isfinite isinf isnan isneginf isposinf log log10 log1p log2 logical_not negative radians reciprocal rint sign sin sinh
sqrt square tan tanh trunc
""".split()  # noqa: SIM905


def check_options(name: str, options: dict[str, Any]) -> None:
    """NumPy's ufunc options pass only with their defaults."""
    for option, value in options.items():
        if option not in _UFUNC_DEFAULTS:
            raise TypeError(f"{name} has no argument {option!r}")
        if option == "casting" and value not in _CASTINGS:
            raise TypeError(f"{name}: {value!r} is not a valid {option}")
        if option == "dtype" and value is not None:
            onp.dtype(value)  # a TypeError if it is none
        require_default(name, **{option: (value, _UFUNC_DEFAULTS[option])})


def _published(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__module__ = "mxnet.numpy"
    function.__doc__ = f"NumPy's `{name}`, element by element. Python numbers alone give a number."
    return function


def _for_numbers(name: str, out: Any, *values: Any) -> Any:
    result = getattr(onp, "invert" if name == "bitwise_not" else name)(*values)
    if out is None:
        return result
    out[...] = result
    return out


def _unary(name: str, apply: Callable[[Operand, Any], Operand] | str) -> Callable[..., Any]:
    def function(x: Operand, out: Any = None, **kwargs: Any) -> Operand:
        if kwargs:
            check_options(name, kwargs)
        if is_number(x):
            return _for_numbers(name, out, x)
        if out is not None and name.startswith("is") and getattr(out, "dtype", onp.bool_) != onp.bool_:
            raise TypeError(f"{name} gives booleans, so out= cannot be an array of {out.dtype}")
        return call(apply, x, out=out) if isinstance(apply, str) else apply(as_operand(x), out)

    return _published(function, name)


def _binary(name: str, operator: str = "", number_first: str = "") -> Callable[..., Any]:
    """`number_first` is the operator for (number, array), where the operands do not commute."""
    with_array = f"_npi_{operator or name}"
    with_number, reflected = f"{with_array}_scalar", f"_npi_{number_first or operator or name}_scalar"

    # The two commonest calls are prepared once, and cost one lookup.
    array_call, _ = prepare(find_operator(with_array), {})
    float_call, _ = prepare(find_operator(with_number), _scalar(0.0))

    def function(x1: Operand, x2: Operand, out: Any = None, **kwargs: Any) -> Operand:
        if kwargs:
            check_options(name, kwargs)
        if out is None and (cls := type(x1)) is array_class() and state.mode.np_shape:
            if type(x2) is cls:
                return invoke_pair(array_call, x1, x2, cls)
            if type(x2) is float:
                return invoke_with_number(float_call, x1, x2, cls)
        if is_number(x2):
            if is_number(x1):
                return _for_numbers(name, out, x1, x2)
            return call(with_number, x1, out=out, **_scalar(x2))
        return call(reflected, x2, out=out, **_scalar(x1)) if is_number(x1) else call(with_array, x1, x2, out=out)

    return _published(function, name)


def _scalar(number: Any) -> dict[str, Any]:
    if type(number) is not float and isinstance(number, (numbers.Integral, onp.bool_)):
        return {"scalar": int(number), "is_int": True}
    return {"scalar": float(number), "is_int": False}


def _logical(name: str, combine: Callable[..., Any]) -> Callable[..., Any]:
    def function(x1: Operand, x2: Operand, out: Any = None, **kwargs: Any) -> Operand:
        check_options(name, kwargs)
        return combine(*(bool(x) if is_number(x) else as_operand(x, x1, x2).astype(bool) for x in (x1, x2)), out)

    return _published(function, name)


def _division(name: str) -> Callable[..., Any]:
    quotient = _binary(name, "true_divide", "rtrue_divide")

    @functools.wraps(quotient)
    def function(x1: Any, x2: Any, *args: Any, **kwargs: Any) -> Any:
        if is_np_default_dtype():
            x1, x2 = widened(x1), widened(x2)
        return quotient(x1, x2, *args, **kwargs)

    return function


add = _binary("add")
subtract = _binary("subtract", number_first="rsubtract")
multiply = _binary("multiply")
divide, true_divide = _division("divide"), _division("true_divide")
mod = _binary("mod", number_first="rmod")
remainder = _binary("remainder", "mod", "rmod")
power = _binary("power", number_first="rpower")
copysign = _binary("copysign", number_first="rcopysign")
arctan2 = _binary("arctan2", number_first="rarctan2")
ldexp = _binary("ldexp", number_first="rldexp")
lcm = _binary("lcm")
hypot = _binary("hypot")
maximum = _binary("maximum")
minimum = _binary("minimum")
bitwise_and = _binary("bitwise_and")
bitwise_or = _binary("bitwise_or")
bitwise_xor = _binary("bitwise_xor")
equal = _binary("equal")
not_equal = _binary("not_equal")
greater = _binary("greater", number_first="less")
greater_equal = _binary("greater_equal", number_first="less_equal")
less = _binary("less", number_first="greater")
less_equal = _binary("less_equal", number_first="greater_equal")
logical_and = _logical("logical_and", bitwise_and)
logical_or = _logical("logical_or", bitwise_or)
logical_xor = _logical("logical_xor", bitwise_xor)

globals().update({name: _unary(name, f"_npi_{name}") for name in UNARY})
fabs = _unary("fabs", "_npi_absolute")
invert = _unary("invert", "_npi_bitwise_not")
deg2rad = _unary("deg2rad", "_npi_radians")
rad2deg = _unary("rad2deg", "_npi_degrees")
exp2 = _unary("exp2", lambda x, out: power(2.0, x, out))  # a float base, so that integers give floats


def around(x: Operand, decimals: int = 0, out: Any = None, **kwargs: Any) -> Operand:
    """Each element rounded to `decimals` places. Halves go to the even neighbour."""
    check_options("around", kwargs)
    return (
        _for_numbers("around", out, x, decimals) if is_number(x) else call("_npi_around", x, decimals=decimals, out=out)
    )


round = round_ = around


def clip(a: Operand, a_min: Any, a_max: Any, out: Any = None) -> Operand:
    """Each element limited to [a_min, a_max]. A bound is a number, an array, or None for no limit."""
    if a_min is None and a_max is None:
        raise ValueError("clip needs at least one of a_min and a_max")
    if is_number(a_min) and is_number(a_max) and not is_number(a):
        return call("_npi_clip", a, a_min=a_min, a_max=a_max, out=out)
    if a_max is None:
        return maximum(a, a_min, out)
    return minimum(a if a_min is None else maximum(a, a_min), a_max, out)


def nan_to_num(
    x: Operand, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Operand:
    """Numbers in place of NaN and the infinities. With `copy=False`, an array is changed in place."""
    if is_number(x):
        return onp.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    out = x if not copy and is_operand(x) and not is_symbolic(x) else None
    return call("_npi_nan_to_num", x, copy=copy, nan=nan, posinf=posinf, neginf=neginf, out=out)


# fmt: off
__all__ = [
    "add", "arctan2", "around", "bitwise_and", "bitwise_or", "bitwise_xor", "clip", "copysign", "deg2rad", "divide",
    "equal", "exp2", "fabs", "greater", "greater_equal", "hypot", "invert", "lcm", "ldexp", "less", "less_equal",
    "logical_and", "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply", "nan_to_num", "not_equal",
    "power", "rad2deg", "remainder", "round", "round_", "subtract", "true_divide",
]
# fmt: on
__all__ += UNARY
