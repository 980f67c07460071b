"""Random symbols. With symbols as parameters, a sampler makes `shape` draws for each of their elements."""

from typing import Any

from mxnet._frontend.sampling import choose_sampler
from mxnet._frontend.symbolic import apply
from mxnet.symbol.register import populate
from mxnet.symbol.symbol import Symbol


def _draw(distribution: str, parameters: dict[str, Any], shape: Any, dtype: Any, kwargs: Any) -> Symbol:
    operator, inputs, attributes = choose_sampler(distribution, parameters, Symbol)
    if inputs:
        kwargs.pop("ctx", None)  # the result lies with the parameters, as in `nd`
    return apply(operator, Symbol, *inputs, shape=shape, dtype=dtype, **attributes, **kwargs)


def uniform(low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Numbers spread evenly over [low, high)."""
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, kwargs)


def normal(loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Normal numbers with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, kwargs)


def poisson(lam: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Poisson counts of mean `lam`, as floats."""
    return _draw("poisson", {"lam": lam}, shape, dtype, kwargs)


def exponential(scale: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Exponential numbers of mean `scale`."""
    return _draw("exponential", {"lam": 1.0 / scale}, shape, dtype, kwargs)


def gamma(alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Gamma numbers of shape `alpha` and scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, kwargs)


def negative_binomial(k: Any = 1, p: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """The number of failures before `k` successes, each of probability `p`."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, kwargs)


def generalized_negative_binomial(
    mu: Any = 1, alpha: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any
) -> Symbol:
    """Negative binomial counts of mean `mu` and variance mu + alpha * mu**2."""
    return _draw("generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, kwargs)


def randint(low: int, high: int, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Integers spread evenly over [low, high), int32 by default."""
    return _draw("randint", {"low": low, "high": high}, shape, dtype, kwargs)


def randn(*shape: int, **kwargs: Any) -> Symbol:
    """`normal`, with the shape as separate arguments."""
    return normal(shape=shape, **kwargs)


def multinomial(data: Symbol, shape: Any = None, get_prob: bool = True, dtype: Any = "int32", **kwargs: Any) -> Any:
    """`shape` categories from each distribution along the last axis. `get_prob` adds their log probabilities."""
    return apply("_sample_multinomial", Symbol, data, shape=shape, get_prob=get_prob, dtype=dtype, **kwargs)


def shuffle(data: Symbol, **kwargs: Any) -> Symbol:
    """A copy with the slices along the first axis in a random order."""
    return apply("_shuffle", Symbol, data, **kwargs)


__all__ = ["multinomial", "randn", "shuffle"]
__all__ += populate(globals(), "_random_")
