"""How each distribution is drawn, for all the operators that offer it. Parameters broadcast against `shape`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float32, float64, is_float
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import Shape
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.guards import guard


def float_dtype(dtype: DType | None) -> DType:
    require(dtype is None or is_float(dtype), f"the dtype must be floating point, not {dtype}")
    return float32 if dtype is None else dtype


def working_dtype(dtype: DType) -> DType:
    return float64 if dtype == float64 else float32


def checked(parameter: Tensor, holds: Tensor, rule: str) -> Tensor:
    """`parameter`, through a step that refuses the call unless `holds` is true everywhere."""
    return p.where(guard(holds, rule), parameter, 0)


def drawn_by_numpy(key: np.ndarray, *parameters: np.ndarray, draw: Callable[..., Any], shape: Shape) -> Any:
    try:
        return draw(np.random.default_rng(int(key) % 2**64), *parameters, shape)
    except (ValueError, OverflowError) as error:
        raise InvalidValue(f"the distribution's parameters are out of range: {error}") from None


def on_host(draw: Callable[..., Any], shape: Shape, dtype: DType, *parameters: Tensor) -> Tensor:
    """`draw(generator, *parameters, size)`, with a NumPy generator that this call's key seeds. It has no gradient."""
    function = functools.partial(drawn_by_numpy, draw=draw, shape=shape)
    return p.host_call(function, [context.random_key(), *parameters], [(shape, dtype)])[0]


def open_unit_interval(shape: Shape, dtype: DType) -> Tensor:
    """Uniform strictly between 0 and 1, so that every logarithm of it is finite. It has the working dtype."""
    working = working_dtype(dtype)
    return p.maximum(p.random_uniform(context.random_key(), shape, working), float(np.finfo(working).epsneg) / 2)


def standard_exponential(shape: Shape, dtype: DType) -> Tensor:
    return -p.log(open_unit_interval(shape, dtype))


def uniform(shape: Shape, dtype: DType, low: Tensor, high: Tensor) -> Tensor:
    unit = p.widen(p.random_uniform(context.random_key(), shape, dtype))
    low, high = p.cast(low, unit.dtype), p.cast(high, unit.dtype)
    value = p.cast(low + (high - low) * unit, dtype)
    # Rounding may land on `high`, which is excluded. Those rare draws wrap around to `low`.
    return p.where(p.equal(value, p.cast(high, dtype)), p.cast(low, dtype), value)


def normal(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    working = working_dtype(dtype)
    scale = checked(scale, scale >= 0, "the standard deviation must not be negative")
    noise = p.random_normal(context.random_key(), shape, working)
    return p.cast(p.cast(loc, working) + p.cast(scale, working) * noise, dtype)


def exponential(shape: Shape, dtype: DType, rate: Tensor) -> Tensor:
    rate = checked(rate, rate > 0, "the rate must be positive")
    return p.cast(standard_exponential(shape, dtype) / p.cast(rate, working_dtype(dtype)), dtype)


def gamma(shape: Shape, dtype: DType, alpha: Tensor, scale: Tensor) -> Tensor:
    return on_host(np.random.Generator.gamma, shape, dtype, alpha, scale)


def poisson(shape: Shape, dtype: DType, rate: Tensor) -> Tensor:
    return on_host(np.random.Generator.poisson, shape, dtype, rate)


def negative_binomial(shape: Shape, dtype: DType, successes: Tensor, probability: Tensor) -> Tensor:
    """The number of failures before that many successes: Poisson, with a rate that is itself gamma."""
    chance = p.cast(probability, float64)
    chance = checked(chance, (chance > 0) & (chance <= 1), "the probability p must lie in (0, 1]")
    return poisson(shape, dtype, gamma(shape, float64, successes, (1 - chance) / chance))


def generalized_negative_binomial(shape: Shape, dtype: DType, mean: Tensor, dispersion: Tensor) -> Tensor:
    """The variance is `mean + dispersion * mean**2`, so a dispersion of 0 is Poisson."""
    mean, dispersion = p.cast(mean, float64), p.cast(dispersion, float64)
    is_poisson = p.equal(dispersion, 0)
    rate = gamma(shape, float64, 1 / p.where(is_poisson, 1, dispersion), dispersion * mean)
    return poisson(shape, dtype, p.where(is_poisson, mean, rate))
