"""NumPy's samplers. Parameters are numbers or arrays that broadcast; `size` defaults to their shape.

Results are float32 unless `dtype` says otherwise. Where noted, a gradient reaches the parameters through the draws.
"""

from typing import Any

from mxnet.numpy._calls import (
    Operand,
    as_operand,
    call,
    is_number,
    is_operand,
    is_symbolic,
    or_default,
    require_default,
)
from mxnet.numpy._sampling import sample

__all__ = [
    "beta", "chisquare", "choice", "exponential", "gamma", "gumbel", "logistic", "lognormal", "multinomial",
    "multivariate_normal", "normal", "pareto", "power", "rand", "randint", "randn", "rayleigh", "shuffle", "uniform",
    "weibull",
]  # fmt: skip


def uniform(
    low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Operand:
    """Numbers spread evenly over [low, high)."""
    return sample("_npi_uniform", {"low": low, "high": high}, size, out, dtype=dtype, ctx=ctx)


def rand(*size: int, **kwargs: Any) -> Operand:
    """`uniform` on [0, 1), with the shape as separate arguments."""
    return uniform(0.0, 1.0, size, **kwargs)


def normal(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Operand:
    """Normal numbers with mean `loc` and standard deviation `scale`. Differentiable."""
    return sample("_npi_normal", {"loc": loc, "scale": scale}, size, out, dtype=dtype, ctx=ctx)


def randn(*size: int, **kwargs: Any) -> Operand:
    """Standard normal numbers, with the shape as separate arguments."""
    return normal(0.0, 1.0, size, **kwargs)


def lognormal(
    mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Operand:
    """Numbers whose logarithm is normal, with that mean and standard deviation. Differentiable."""
    if out is not None:
        size, dtype = out.shape if size is None else size, dtype or out.dtype
    return call("_npi_exp", normal(mean, sigma, size, dtype, ctx), out=out)


def logistic(loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Logistic numbers. Differentiable."""
    return sample("_npi_logistic", {"loc": loc, "scale": scale}, size, out, ctx=ctx)


def gumbel(loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Gumbel numbers, the distribution of maxima. Differentiable."""
    return sample("_npi_gumbel", {"loc": loc, "scale": scale}, size, out, ctx=ctx)


def exponential(scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Exponential numbers of mean `scale`. Differentiable."""
    return sample("_npi_exponential", {"scale": scale}, size, out, ctx=ctx)


def rayleigh(scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Rayleigh numbers of mode `scale`. Differentiable."""
    return sample("_npi_rayleigh", {"scale": scale}, size, out, ctx=ctx)


def weibull(a: Any, size: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Weibull numbers of shape `a` and scale 1. Differentiable."""
    return sample("_npi_weibull", {"a": a}, size, out, ctx=ctx)


def pareto(a: Any, size: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Pareto numbers of shape `a`, less 1, so that they start at 0. Differentiable."""
    return sample("_npi_pareto", {"a": a}, size, out, ctx=ctx)


def power(a: Any, size: Any = None) -> Operand:
    """Numbers in [0, 1] with the density a * x**(a - 1)."""
    return sample("_npi_powerd", {"a": a}, size)


def gamma(
    shape: Any, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Operand:
    """Gamma numbers of mean `shape * scale`."""
    return sample("_npi_gamma", {"shape": shape, "scale": scale}, size, out, dtype=dtype, ctx=ctx)


def _as_parameter(value: Any) -> Any:
    return value if is_number(value) else as_operand(value)


def beta(a: Any, b: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Operand:
    """Numbers in [0, 1] of mean a / (a + b)."""
    a, b = _as_parameter(a), _as_parameter(b)
    # A scale of ones, shaped like the other parameter, gives each element of the result draws of its own.
    first, second = (gamma(one, other * 0 + 1, size, "float64", ctx) for one, other in ((a, b), (b, a)))
    # With tiny parameters both may underflow. One then dwarfs the other: the first, with probability a / (a + b).
    total = first + second
    is_first, is_lost = uniform((total * 0).astype("float32"), 1.0) * (a + b) < a, (total == 0).astype("float64")
    return ((first + is_lost * is_first.astype("float64")) / (total + is_lost)).astype(or_default(dtype) or "float32")


def chisquare(df: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Operand:
    """Sums of the squares of `df` standard normal numbers."""
    return gamma(_as_parameter(df) / 2, 2.0, size, dtype, ctx)


def randint(
    low: int, high: int | None = None, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Operand:
    """Integers spread evenly over [low, high), or over [0, low) without `high`. They are int64 by default."""
    low, high = (0, low) if high is None else (low, high)
    if size is None:
        size = () if out is None else out.shape
    dtype = dtype or ("int64" if out is None else out.dtype)
    return call("_npi_random_randint", low=low, high=high, shape=size, dtype=dtype, ctx=ctx, out=out)


def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None, ctx: Any = None, out: Any = None) -> Operand:
    """Items of the array `a`, or integers below the number `a`, with the probabilities `p` or all alike."""
    weights = [] if p is None else [p]
    attributes = {"size": size, "replace": replace, "weighted": p is not None, **({"ctx": ctx} if ctx else {})}
    if is_number(a):
        return call("_npi_choice", *weights, a=a, out=out, **attributes)
    a = as_operand(a, *weights)
    return call("_npi_take", a, call("_npi_choice", a, *weights, a=None, **attributes), out=out)


def multinomial(n: int, pvals: Any, size: Any = None) -> Operand:
    """How often each outcome occurs in `n` trials. The last outcome takes whatever probability the others leave."""
    if is_symbolic() and not is_operand(pvals):
        return call("_npi_multinomial", n=n, pvals=pvals, size=size)
    return call("_npi_multinomial", as_operand(pvals, dtype="float64"), n=n, size=size)


def multivariate_normal(mean: Any, cov: Any, size: Any = None, check_valid: Any = None, tol: Any = None) -> Operand:
    """Normal vectors, of shape `size` followed by that of the parameters. `cov` must be positive definite."""
    require_default("multivariate_normal", check_valid=(check_valid, None, "raise"), tol=(tol, None))
    return call("_npi_mvn_fallback", mean, cov, size=size)


def shuffle(x: Operand) -> Any:
    """Put the slices along the first axis in a random order, in place. A symbol has no memory, and is returned."""
    if not is_operand(x):
        raise TypeError(f"shuffle changes an mx.np.ndarray in place, not a {type(x).__name__}")
    if is_symbolic(x):
        return call("_npi_shuffle", x)
    call("_npi_shuffle", x, out=x)
    return None
