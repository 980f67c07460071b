"""Random arrays. With arrays as parameters, a sampler makes `shape` draws for each of their elements."""

from typing import Any

from mxnet._frontend.imperative import apply
from mxnet._frontend.sampling import choose_sampler
from mxnet.context import Context
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.register import populate


def _draw(
    distribution: str, parameters: dict[str, Any], shape: Any, dtype: Any, ctx: Context | None, out: Any, kwargs: Any
) -> NDArray:
    operator, inputs, attributes = choose_sampler(distribution, parameters, NDArray)
    if out is not None:
        shape = out.shape[inputs[0].ndim if inputs else 0 :] if shape is None else shape
        dtype, ctx = out.dtype if dtype is None else dtype, ctx or out.context
    if inputs and ctx is not None:
        inputs = [x.as_in_context(ctx) for x in inputs]
    if not inputs:
        shape, kwargs = 1 if shape is None else shape, {"ctx": ctx, **kwargs}
    return apply(operator, NDArray, *inputs, shape=shape, dtype=dtype, out=out, **attributes, **kwargs)


def uniform(
    low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Numbers spread evenly over [low, high)."""
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, ctx, out, kwargs)


def normal(
    loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Normal numbers with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out, kwargs)


def poisson(
    lam: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Poisson counts of mean `lam`, as floats."""
    return _draw("poisson", {"lam": lam}, shape, dtype, ctx, out, kwargs)


def exponential(
    scale: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Exponential numbers of mean `scale`."""
    return _draw("exponential", {"lam": 1.0 / scale}, shape, dtype, ctx, out, kwargs)


def gamma(
    alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Gamma numbers of shape `alpha` and scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out, kwargs)


def negative_binomial(
    k: Any = 1, p: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """The number of failures before `k` successes, each of probability `p`."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out, kwargs)


def generalized_negative_binomial(
    mu: Any = 1, alpha: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Negative binomial counts of mean `mu` and variance mu + alpha * mu**2."""
    return _draw("generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, ctx, out, kwargs)


def randint(
    low: int, high: int, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> NDArray:
    """Integers spread evenly over [low, high), int32 by default."""
    return _draw("randint", {"low": low, "high": high}, shape, dtype, ctx, out, kwargs)


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the shape as separate arguments."""
    return normal(shape=shape, **kwargs)


def multinomial(
    data: NDArray, shape: Any = None, get_prob: bool = False, out: Any = None, dtype: Any = "int32", **kwargs: Any
) -> Any:
    """`shape` categories from each distribution along the last axis. `get_prob` adds their log probabilities."""
    return apply("_sample_multinomial", NDArray, data, shape=shape, get_prob=get_prob, dtype=dtype, out=out, **kwargs)


def shuffle(data: NDArray, **kwargs: Any) -> NDArray:
    """A copy with the slices along the first axis in a random order."""
    return apply("_shuffle", NDArray, data, **kwargs)


__all__ = ["multinomial", "randn", "shuffle"]
__all__ += populate(globals(), "_random_")
