"""Activation functions and dropout."""

import math
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float32, is_float
from glueball.core.errors import require
from glueball.core.extents import Shape, agree_shapes, broadcast_shapes, is_known, normalize_axes
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints
from glueball.ops.record import operator
from glueball.ops.tensor.unary import softsign

# The fixed point of self-normalizing networks (Klambauer et al., 2017).
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    value = p.relu(x) + p.log1p(p.exp(-p.absolute(x)))
    return p.with_gradient(value, [x], lambda g, out, x: (g * p.sigmoid(x),))


def _elu(x: Tensor, alpha: float) -> Tensor:
    return p.where(x > 0, x, alpha * p.expm1(p.minimum(x, 0)))


@operator("Activation", "_npx_activation", same_shape=True, full_precision_if={"act_type": ("softrelu",)})
def activation(
    data: Tensor, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh", "log_sigmoid", "mish"]
) -> Tensor:
    """The named function of each element. `softrelu` is log(1 + exp(x)), and `softsign` is x / (1 + |x|).

    `log_sigmoid` and `mish`, which is x * tanh(softrelu(x)), are from MXNet 2.0.
    """
    functions: dict[str, Any] = {
        "relu": p.relu, "sigmoid": p.sigmoid, "tanh": p.tanh, "softrelu": softplus, "softsign": softsign,
        "log_sigmoid": lambda x: -softplus(-x), "mish": lambda x: x * p.tanh(softplus(x)),
    }  # fmt: skip
    return functions[act_type](data)


def _slope_sizes(at: Any, data: Shape, gamma: Shape | None = None) -> dict[str, Shape]:
    is_open = gamma is None or (len(gamma) == 1 and not is_known(*gamma))
    return {"gamma": data[1:2] or data} if is_open else {}


@operator(
    "LeakyReLU",
    "_npx_leaky_relu",
    optional={"gamma": lambda at: at.act_type == "prelu"},
    outputs=lambda at: ("output", "mask") if at.act_type == "rrelu" else 1,
    sizes=_slope_sizes,
    initializers={"gamma": '["Constant", {"value": 0.25}]'},
)
def leaky_relu(
    data: Tensor,
    gamma: Tensor | None = None,
    *,
    act_type: Literal["leaky", "prelu", "rrelu", "elu", "selu", "gelu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> Tensor | list[Tensor]:
    """Rectifiers that keep part of a negative input.

    Its factor is `slope` (leaky), the learned `gamma` (prelu), or drawn between the bounds in training and their
    mean otherwise (rrelu, whose second output holds the factors). `elu` gives slope * (exp(x) - 1) there, and `selu`
    a fixed multiple of that. `gelu` is x times the normal distribution function of x.
    """
    require(is_float(data.dtype), f"the data must be floating point, not {data.dtype}")
    factor: Any = slope
    if act_type == "gelu":
        return 0.5 * data * (1 + p.erf(data * math.sqrt(0.5)))
    if act_type in ("elu", "selu"):
        return _elu(data, slope) if act_type == "elu" else SELU_SCALE * _elu(data, SELU_ALPHA)
    if gamma is not None:
        # A vector holds one slope for each channel; any other shape lines up with the leading axes.
        leading = (1, *gamma.shape) if gamma.ndim == 1 and data.ndim > 1 else gamma.shape
        factor = p.reshape(gamma, (*leading, *[1] * (data.ndim - len(leading))))
        agree_shapes(broadcast_shapes(data.shape, factor.shape), data.shape, "gamma must broadcast to the data")
    elif act_type == "rrelu":
        share = p.random_uniform(context.random_key(), data.shape, data.dtype) if context.is_training() else 0.5
        factor = p.full(data.shape, lower_bound + (upper_bound - lower_bound) * share, data.dtype)
        return [p.where(data > 0, data, data * factor), factor]
    return p.where(data > 0, data, data * factor)


@operator("Dropout", "_npx_dropout", same_shape=True)
def dropout(
    data: Tensor,
    *,
    p: float = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Ints = (),
    cudnn_off: bool | None = False,
) -> Tensor:
    """In training, zero each element with probability `p` and divide by 1 - p, so that `p=1` gives NaN.

    One draw is shared along `axes`.
    """
    require(0 <= p <= 1, f"p must lie between 0 and 1, not {p}")
    return dropped(data, p, axes) if mode == "always" or context.is_training() else data


def dropped(x: Tensor, rate: float, shared_axes: Ints = ()) -> Tensor:
    if rate == 0:
        return x
    require(is_float(x.dtype), f"the data must be floating point, not {x.dtype}")
    shared = normalize_axes(shared_axes, x.ndim)
    shape = [1 if axis in shared else extent for axis, extent in enumerate(x.shape)]
    kept = p.random_uniform(context.random_key(), shape, float32) >= rate
    return x * (p.cast(kept, x.dtype) * (1 / (1 - rate) if rate < 1 else math.inf))
