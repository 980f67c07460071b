"""Seeding, and samplers that NumPy lacks."""

from typing import Any

import mxnet.random
from mxnet.context import Context
from mxnet.numpy._calls import Operand
from mxnet.numpy._sampling import sample

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


def seed(seed: int, ctx: Context | str = "all") -> None:
    """Make the random numbers of one context, or of all, repeatable."""
    mxnet.random.seed(seed, ctx)


def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Operand:
    """1 with the probability `prob`, or with the sigmoid of `logit`; otherwise 0."""
    if (prob is None) == (logit is None):
        raise ValueError("bernoulli takes exactly one of prob and logit")
    used, unused = ("prob", "logit") if logit is None else ("logit", "prob")
    parameter = {used: prob if logit is None else logit}
    return sample(
        "_npi_bernoulli", parameter, size, out, dtype=dtype, ctx=ctx, is_logit=prob is None, **{unused: "None"}
    )


def uniform_n(low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Operand:
    """`np.random.uniform`, with `batch_shape` in front of the parameters' shape."""
    return sample("_npi_uniform_n", {"low": low, "high": high}, batch_shape, dtype=dtype, ctx=ctx)


def normal_n(loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Operand:
    """`np.random.normal`, with `batch_shape` in front of the parameters' shape."""
    return sample("_npi_normal_n", {"loc": loc, "scale": scale}, batch_shape, dtype=dtype, ctx=ctx)
