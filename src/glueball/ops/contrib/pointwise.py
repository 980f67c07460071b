"""Small element-wise operators, most of them for the sake of their gradient."""

from glueball.core import primitives as p
from glueball.core.dtypes import float64, int32, is_float, uint8
from glueball.core.errors import require
from glueball.core.extents import agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops.record import operator
from glueball.ops.tensor.unary import round_half_away


@operator("_contrib_quadratic", same_shape=True)
def quadratic(data: Tensor, *, a: float = 0.0, b: float = 0.0, c: float = 0.0) -> Tensor:
    """`a * data**2 + b * data + c`."""
    x = data if is_float(data.dtype) else p.cast(data, float64)
    return p.cast((x * a + b) * x + c, data.dtype)


@operator("_contrib_gradientmultiplier", same_shape=True)
def gradient_multiplier(data: Tensor, *, scalar: float = 1.0, is_int: bool = True) -> Tensor:
    """The data itself, whose gradient is multiplied by `scalar`. `is_int` only records how `scalar` was written."""
    return p.with_gradient(data, [data], lambda g, out, data: (g * scalar,))


@operator("_contrib_backward_gradientmultiplier", same_shape=True)
def backward_gradient_multiplier(data: Tensor, *, scalar: float = 1.0, is_int: bool = True) -> Tensor:
    """What `gradientmultiplier` makes of a gradient: the data times `scalar`."""
    return data * scalar


def _straight_through(value: Tensor, data: Tensor) -> Tensor:
    return p.with_gradient(value, [data], lambda g, out, data: (g,))


@operator("_contrib_round_ste", same_shape=True)
def round_ste(data: Tensor) -> Tensor:
    """`round`, through which the gradient passes unchanged."""
    return _straight_through(round_half_away(data), data)


@operator("_contrib_sign_ste", same_shape=True)
def sign_ste(data: Tensor) -> Tensor:
    """`sign`, through which the gradient passes unchanged."""
    return _straight_through(p.sign(data), data)


@operator("_contrib_allclose", keeps_0d=True)
def allclose(a: Tensor, b: Tensor, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True) -> Tensor:
    """A uint8: 1 if `|a - b| <= atol + rtol * |b|` everywhere, else 0. An infinity is close only to itself."""
    agree_shapes(a.shape, b.shape, "the inputs must have one shape")
    require(a.dtype == b.dtype, f"the inputs must have one dtype, but {a.dtype} meets {b.dtype}")
    x, y = (p.widen(one) if is_float(one.dtype) else p.cast(one, float64) for one in (a, b))
    close = p.equal(a, b) | ((p.absolute(x - y) <= p.absolute(y) * rtol + atol) & (p.absolute(y) < float("inf")))
    if equal_nan:
        close |= p.is_nan(x) & p.is_nan(y)
    return p.cast(p.reduce_min(p.cast(close, int32)) > 0, uint8)
