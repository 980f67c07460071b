"""Functions of one element. As in MXNet 1.9.1, all but the predicates keep the dtype, also for integers."""

from collections.abc import Callable

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float64, is_float
from glueball.core.tensor import Tensor
from glueball.ops.record import Precision, find_operator, operator


def _unary(names: str, formula: Callable[[Tensor], Tensor], doc: str, precision: Precision = "widest") -> None:
    def body(x: Tensor) -> Tensor:
        return formula(x)

    body.__doc__ = doc
    operator(*(f"_npi_{name}" for name in names.split()), same_shape=True, precision=precision)(body)


def _as_in_nd(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: find_operator(name).body(x)


for _name in """
negative reciprocal sign ceil floor trunc fix square sqrt cbrt exp expm1 log log10 log2 log1p
sin cos tan arcsin arccos arctan degrees radians sinh cosh tanh arcsinh arccosh arctanh
""".split():  # noqa: SIM905
    _unary(
        _name,
        _as_in_nd(_name),
        f"NumPy's `{_name}` of each element, in the array's dtype.",
        find_operator(_name).precision,
    )


def _equals_infinity(x: Tensor, infinity: float) -> Tensor:
    return p.equal(x, infinity) if is_float(x.dtype) else p.full(x.shape, False, boolean)


def _is_infinite(x: Tensor) -> Tensor:
    return _equals_infinity(p.absolute(x), np.inf)


_unary("absolute abs", p.absolute, "The magnitude of each element.")
_unary("rint", p.rint, "The nearest integer to each element. Halves go to the even one.")
_unary("bitwise_not", lambda x: ~x, "Each integer or boolean with all its bits inverted.")
_unary("logical_not", lambda x: ~p.cast(x, boolean), "Whether each element is 0.")
_unary("isnan", p.is_nan, "Whether each element is NaN.")
_unary("isinf", _is_infinite, "Whether each element is infinite.")
_unary("isposinf", lambda x: _equals_infinity(x, np.inf), "Whether each element is positive infinity.")
_unary("isneginf", lambda x: _equals_infinity(x, -np.inf), "Whether each element is negative infinity.")
_unary("isfinite", lambda x: ~(_is_infinite(x) | p.is_nan(x)), "Whether each element is neither infinite nor NaN.")


@operator("_np_copy", same_shape=True)
def copy(a: Tensor) -> Tensor:
    """A copy of the array."""
    return a


@operator("_npi_copyto", same_shape=True)
def copyto(data: Tensor) -> Tensor:
    """A copy of the array, to be written to `out`."""
    return data


@operator("_npi_around", same_shape=True)
def around(x: Tensor, *, decimals: int = 0) -> Tensor:
    """Each element rounded to `decimals` places, or left of the point if that is negative. Halves go to even."""
    if decimals == 0 or (decimals > 0 and not is_float(x.dtype)):
        return p.rint(x)
    scale = 10.0 ** min(abs(decimals), 308)
    wide = p.widen(x) if is_float(x.dtype) else p.cast(x, float64)
    if decimals < 0:
        return p.cast(p.where(p.equal(p.rint(wide / scale), 0), 0, p.rint(wide / scale) * scale), x.dtype)
    scaled = wide * scale  # where this overflows, there are no digits to drop
    return p.cast(p.where(p.absolute(scaled) < np.inf, p.rint(scaled) / scale, p.stop_gradient(wide)), x.dtype)


@operator("_npi_nan_to_num", same_shape=True)
def nan_to_num(
    data: Tensor, *, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """The array with numbers for NaN and the infinities: by default 0 and the dtype's largest finite ones.

    `copy` only records whether the caller wrote the result back with `out`.
    """
    if not is_float(data.dtype):
        return data
    largest = float(np.finfo(data.dtype).max)
    finite = p.where(p.equal(data, np.inf), largest if posinf is None else posinf, data)
    finite = p.where(p.equal(data, -np.inf), -largest if neginf is None else neginf, finite)
    return p.where(p.is_nan(data), nan, finite)
