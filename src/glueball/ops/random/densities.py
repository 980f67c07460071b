"""Probability densities. The parameters' shape is the leading part of the samples' shape.

As in MXNet, the samples are taken to lie in the distribution's support.
"""

import math
from collections.abc import Callable

from glueball.core import primitives as p
from glueball.core.dtypes import float64, is_float
from glueball.core.errors import require
from glueball.core.extents import agree_shapes
from glueball.core.primitives.special import lgamma
from glueball.core.tensor import Tensor
from glueball.ops.record import operator


def _density(log_density: Callable[..., Tensor], is_log: bool, sample: Tensor, *parameters: Tensor) -> Tensor:
    """Computed in float64, because the terms of a log density are large and nearly cancel."""
    require(is_float(sample.dtype), f"the samples must be floating point, not {sample.dtype}")
    rank = parameters[0].ndim
    for parameter in parameters:
        agree_shapes(parameter.shape, sample.shape[:rank], "each parameter must have the samples' leading extents")
    spread = [p.reshape(p.cast(one, float64), (*one.shape, *[1] * (sample.ndim - rank))) for one in parameters]
    value = log_density(p.cast(sample, float64), *spread)
    return p.broadcast_to(p.cast(value if is_log else p.exp(value), sample.dtype), sample.shape)


def _log_power(base: Tensor, exponent: Tensor) -> Tensor:
    """log(base ** exponent), where 0 ** 0 is 1."""
    return exponent * p.log(p.where(p.equal(base, 0) & p.equal(exponent, 0), 1, base))


def _log_negative_binomial(x: Tensor, k: Tensor, chance: Tensor) -> Tensor:
    return lgamma(x + k) - lgamma(x + 1) - lgamma(k) + k * p.log(chance) + _log_power(1 - chance, x)


@operator("_random_pdf_uniform", "random_pdf_uniform")
def pdf_uniform(sample: Tensor, low: Tensor, high: Tensor, *, is_log: bool = False) -> Tensor:
    """The density of samples that lie in [low, high), or with `is_log` its logarithm."""
    return _density(lambda x, low, high: -p.log(high - low), is_log, sample, low, high)


@operator("_random_pdf_normal", "random_pdf_normal")
def pdf_normal(sample: Tensor, mu: Tensor, sigma: Tensor, *, is_log: bool = False) -> Tensor:
    """The normal density of mean `mu` and standard deviation `sigma`, or its logarithm."""

    def log_density(x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return -0.5 * ((x - mu) / sigma) ** 2 - p.log(sigma * math.sqrt(2 * math.pi))

    return _density(log_density, is_log, sample, mu, sigma)


@operator("_random_pdf_gamma", "random_pdf_gamma")
def pdf_gamma(sample: Tensor, alpha: Tensor, beta: Tensor, *, is_log: bool = False) -> Tensor:
    """The gamma density of shape `alpha`, or its logarithm. Here `beta` is the rate; the sampler's is the scale."""

    def log_density(x: Tensor, alpha: Tensor, rate: Tensor) -> Tensor:
        return alpha * p.log(rate) - lgamma(alpha) + _log_power(x, alpha - 1) - rate * x

    return _density(log_density, is_log, sample, alpha, beta)


@operator("_random_pdf_exponential", "random_pdf_exponential")
def pdf_exponential(sample: Tensor, lam: Tensor, *, is_log: bool = False) -> Tensor:
    """The exponential density of rate `lam`, or its logarithm."""
    return _density(lambda x, rate: p.log(rate) - rate * x, is_log, sample, lam)


@operator("_random_pdf_poisson", "random_pdf_poisson")
def pdf_poisson(sample: Tensor, lam: Tensor, *, is_log: bool = False) -> Tensor:
    """The Poisson probability of each count for the mean `lam`, or its logarithm."""
    return _density(lambda x, mean: _log_power(mean, x) - mean - lgamma(x + 1), is_log, sample, lam)


@operator("_random_pdf_negative_binomial", "random_pdf_negative_binomial")
def pdf_negative_binomial(sample: Tensor, k: Tensor, p: Tensor, *, is_log: bool = False) -> Tensor:
    """The probability of that many failures before `k` successes of probability `p`, or its logarithm."""
    return _density(_log_negative_binomial, is_log, sample, k, p)


@operator("_random_pdf_generalized_negative_binomial", "random_pdf_generalized_negative_binomial")
def pdf_generalized_negative_binomial(sample: Tensor, mu: Tensor, alpha: Tensor, *, is_log: bool = False) -> Tensor:
    """The negative binomial probability for the mean `mu` and the dispersion `alpha`, or its logarithm."""

    def log_density(x: Tensor, mean: Tensor, dispersion: Tensor) -> Tensor:
        return _log_negative_binomial(x, 1 / dispersion, 1 / (1 + mean * dispersion))

    return _density(log_density, is_log, sample, mu, alpha)


@operator("_random_pdf_dirichlet", "random_pdf_dirichlet")
def pdf_dirichlet(sample: Tensor, alpha: Tensor, *, is_log: bool = False) -> Tensor:
    """The Dirichlet density of the vectors along the last axis, or its logarithm."""
    require(is_float(sample.dtype), f"the samples must be floating point, not {sample.dtype}")
    require(1 <= alpha.ndim <= sample.ndim, "alpha must have at least one dimension, and no more than the samples")
    *batch, length = agree_shapes(
        alpha.shape, (*sample.shape[: alpha.ndim - 1], sample.shape[-1]), "alpha must have the samples' outer extents"
    )
    alpha = p.reshape(p.cast(alpha, float64), (*batch, *[1] * (sample.ndim - alpha.ndim), length))
    value = p.reduce_sum(_log_power(p.cast(sample, float64), alpha - 1), -1)
    value = value + (lgamma(p.reduce_sum(alpha, -1)) - p.reduce_sum(lgamma(alpha), -1))
    return p.cast(value if is_log else p.exp(value), sample.dtype)
