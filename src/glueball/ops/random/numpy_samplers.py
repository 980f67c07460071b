"""The samplers of `mx.np.random`. A parameter is a number in its attribute; where that is None, it is the next input.

Parameters broadcast against each other and against `size`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32, float64, int64, is_float
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, broadcast_shapes, is_known, size_of
from glueball.core.primitives.linalg import cholesky
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Floats, Ints, Placement, Scalar
from glueball.ops.random import distributions
from glueball.ops.random.declaring import declare
from glueball.ops.random.distributions import (
    checked,
    float_dtype,
    on_host,
    open_unit_interval,
    standard_exponential,
    working_dtype,
)
from glueball.ops.random.selection import draw_categories
from glueball.ops.record import REQUIRED, operator

_INPUTS = ("input1", "input2")


def _result_shape(size: Ints | None, parameters: Sequence[Tensor], prepended: bool = False) -> Shape:
    batch = broadcast_shapes((), *(parameter.shape for parameter in parameters))
    if size is None:
        return batch
    shape = context.open_shape(size)
    if prepended:
        return *shape, *batch
    return agree_shapes(broadcast_shapes(shape, batch), shape, "the parameters must broadcast to `size`")


def _sampler(name: str, *names: str, default: Any = REQUIRED, extra: Sequence[str] = ("ctx",)) -> Callable[[Any], Any]:
    """Register `draw(shape, dtype, *parameters)`. `extra` names the attributes that follow `size`."""
    others: dict[str, Any] = {"ctx": (Placement, "cpu"), "dtype": (DType, float32)}
    attributes = dict.fromkeys(names, (float | None, default)) | {"size": (Ints | None, None)}
    attributes |= {one: others[one] for one in extra}
    optional = {
        one: lambda at, place=place: sum(getattr(at, parameter) is None for parameter in names) > place
        for place, one in enumerate(_INPUTS[: len(names)])
    }

    def register(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def body(size: Ints | None, ctx: str = "", dtype: DType = float32, **given: Any) -> Tensor:
            inputs = (given[one] for one in _INPUTS)
            parameters = [next(inputs) if given[one] is None else p.constant(given[one]) for one in names]
            return draw(_result_shape(size, parameters, name.endswith("_n")), dtype, *parameters)

        operator(name, optional=optional)(declare(body, list(optional), attributes, draw.__doc__ or ""))
        return draw

    return register


def _scale(scale: Tensor) -> Tensor:
    return p.cast(checked(scale, scale >= 0, "the scale must not be negative"), float32)


def _positive(parameter: Tensor, name: str) -> Tensor:
    return checked(parameter, parameter > 0, f"{name} must be positive")


@_sampler("_npi_uniform", "low", "high", extra=("ctx", "dtype"))
@_sampler("_npi_uniform_n", "low", "high", extra=("ctx", "dtype"))
def uniform(shape: Shape, dtype: DType, low: Tensor, high: Tensor) -> Tensor:
    """Numbers spread evenly over [low, high). In the `_n` form, `size` goes before the parameters' shape."""
    return p.stop_gradient(distributions.uniform(shape, float_dtype(dtype), low, high))


@_sampler("_npi_normal", "loc", "scale", extra=("ctx", "dtype"))
@_sampler("_npi_normal_n", "loc", "scale", extra=("ctx", "dtype"))
def normal(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    """Normal numbers, differentiable in both parameters. In the `_n` form, `size` goes before their shape."""
    return distributions.normal(shape, float_dtype(dtype), loc, scale)


@_sampler("_npi_gamma", "shape", "scale", extra=("ctx", "dtype"))
def gamma(shape: Shape, dtype: DType, alpha: Tensor, scale: Tensor) -> Tensor:
    """Gamma numbers."""
    return distributions.gamma(shape, float_dtype(dtype), _positive(alpha, "shape"), _positive(scale, "scale"))


@_sampler("_npi_logistic", "loc", "scale")
def logistic(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    """Logistic numbers, differentiable in both parameters."""
    unit = open_unit_interval(shape, dtype)
    return p.cast(loc, dtype) + _scale(scale) * p.log(unit / (1 - unit))


@_sampler("_npi_gumbel", "loc", "scale")
def gumbel(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    """Gumbel numbers, differentiable in both parameters."""
    return p.cast(loc, dtype) - _scale(scale) * p.log(standard_exponential(shape, dtype))


@_sampler("_npi_exponential", "scale", default=1.0)
def exponential(shape: Shape, dtype: DType, scale: Tensor) -> Tensor:
    """Exponential numbers of mean `scale`, differentiable in it."""
    return _scale(scale) * standard_exponential(shape, dtype)


@_sampler("_npi_rayleigh", "scale", default=1.0)
def rayleigh(shape: Shape, dtype: DType, scale: Tensor) -> Tensor:
    """Rayleigh numbers of mode `scale`, differentiable in it."""
    return _scale(scale) * p.sqrt(2 * standard_exponential(shape, dtype))


@_sampler("_npi_weibull", "a", default=None)
def weibull(shape: Shape, dtype: DType, a: Tensor) -> Tensor:
    """Weibull numbers of shape `a`, differentiable in it."""
    return p.exp(p.log(standard_exponential(shape, dtype)) / p.cast(_positive(a, "a"), dtype))


@_sampler("_npi_pareto", "a", default=None)
def pareto(shape: Shape, dtype: DType, a: Tensor) -> Tensor:
    """Pareto numbers of shape `a`, less 1 (the Lomax distribution), differentiable in `a`."""
    return p.expm1(standard_exponential(shape, dtype) / p.cast(_positive(a, "a"), dtype))


@_sampler("_npi_powerd", "a", default=None, extra=())
def power(shape: Shape, dtype: DType, a: Tensor) -> Tensor:
    """Numbers in [0, 1] with the density a * x**(a - 1)."""
    return p.stop_gradient(p.exp(-standard_exponential(shape, dtype) / p.cast(_positive(a, "a"), dtype)))


@operator("_npi_bernoulli", optional={"input1": lambda at: at.prob is None and at.logit is None})
def bernoulli(
    input1: Tensor | None = None, *, prob: float | None, logit: float | None, size: Ints | None = None,
    ctx: Placement = "cpu", dtype: DType = float32, is_logit: bool,
) -> Tensor:  # fmt: skip
    """1 with the probability `prob`, or with the sigmoid of `logit`; otherwise 0."""
    number = logit if is_logit else prob
    require(input1 is not None or number is not None, f"is_logit={is_logit} does not match the parameter given")
    chance = p.widen(p.constant(number) if input1 is None else input1)
    chance = p.cast(chance, chance.dtype if input1 is not None and is_float(chance.dtype) else float64)
    valid = (chance >= 0) & (chance <= 1)
    chance = p.sigmoid(chance) if is_logit else checked(chance, valid, "a probability must lie in [0, 1]")
    unit = p.random_uniform(context.random_key(), _result_shape(size, [chance]), chance.dtype)
    return p.cast(unit < chance, dtype)


@operator("_npi_choice", inputs=lambda at: _INPUTS[: (at.a is None) + at.weighted])
def choice(
    *data: Tensor, a: int | None, size: Ints | None, ctx: Placement = "cpu", replace: bool = True,
    weighted: bool = False,
) -> Tensor:  # fmt: skip
    """Positions below `a`, or along the first input. If `weighted`, the last input has their probabilities."""
    require(a is not None or data[0].ndim > 0, "the array to choose from must have at least one dimension")
    count, shape = data[0].shape[0] if a is None else a, size or ()
    if weighted:
        agree_shapes(data[-1].shape, (count,), "there must be one probability for each item")
    if is_known(count):
        require(count > 0 or not size_of(shape), "there is nothing to choose from")
        require(replace or size_of(shape) <= count, f"{size_of(shape)} of {count} items need replace=True")

    def draw(generator: np.random.Generator, *rest: Any) -> Any:
        if not weighted:
            return generator.choice(count, shape, replace)
        if replace:
            return draw_categories(generator, rest[0][None], (1, size_of(shape))).reshape(shape)
        weights = rest[0].astype(float64)
        return generator.choice(count, shape, replace=False, p=weights / weights.sum())

    return on_host(draw, shape, int64, *data[len(data) - weighted :])


@operator("_npi_multinomial", optional={"a": lambda at: at.pvals is None})
def multinomial(a: Tensor | None = None, *, n: Scalar, pvals: Floats | None = None, size: Ints | None = None) -> Tensor:
    """How often each outcome occurs in `n` trials. The last outcome takes whatever probability the others leave."""
    chances = p.constant(np.array(pvals, float64)) if a is None else a
    require(chances.ndim == 1, "the probabilities must be a vector")

    def draw(generator: np.random.Generator, trials: np.ndarray, chances: np.ndarray, shape: Shape) -> Any:
        if not len(chances):
            return np.zeros(shape, int64)
        bounds = np.cumsum(chances[:-1], dtype=float64)
        rounding = max(1e-7, np.finfo(chances.dtype if is_float(chances.dtype) else float32).eps)
        if not (chances >= 0).all() or bounds.max(initial=0) > 1 + rounding:
            raise ValueError("probabilities must not be negative, nor sum to more than 1")
        return generator.multinomial(int(trials), np.diff(np.minimum(bounds, 1), prepend=0, append=1), shape[:-1])

    return on_host(draw, (*(size or ()), *chances.shape), int64, n, chances)


@operator("_npi_mvn_fallback")
def multivariate_normal(mean: Tensor, cov: Tensor, *, size: Ints | None = None) -> Tensor:
    """Normal vectors with positive definite covariances `cov`. `size` goes before the parameters' batch shape."""
    require(mean.ndim >= 1 and cov.ndim >= 2, "the mean must hold vectors and the covariance matrices")
    length = agree(mean.shape[-1], cov.shape[-1], "the covariance must have a row and a column for each mean")
    dtype = mean.dtype if is_float(mean.dtype) else float32
    working, batch = working_dtype(dtype), broadcast_shapes(mean.shape[:-1], cov.shape[:-2])
    # The draws are columns, so that each factor takes part in one matrix product.
    noise = p.random_normal(context.random_key(), (*batch, length, size_of(size or ())), working)
    offsets = p.move_axis(p.matmul(cholesky(p.cast(cov, working)), noise), -1, 0)
    return p.cast(p.cast(mean, working) + p.reshape(offsets, (*(size or ()), *batch, length)), dtype)
