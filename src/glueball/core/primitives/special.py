"""Element-wise functions that no composition gives, or none gives exactly (`log2(8)` must be 3)."""

import math
from collections.abc import Callable

import numpy as np

from glueball.core.primitives.elementwise import Elementwise, exp


def _from_scipy(name: str) -> Callable[[np.ndarray], np.ndarray]:
    def evaluate(x: np.ndarray) -> np.ndarray:
        from scipy import special

        return np.asarray(getattr(special, name)(x), x.dtype)

    return evaluate


def _polygamma(order: np.ndarray, x: np.ndarray) -> np.ndarray:
    from scipy import special

    if order.ndim or order != 0:
        return np.asarray(special.polygamma(order, x.astype(np.float64)), x.dtype)
    is_pole = (x <= 0) & (x == np.floor(x))  # the two sides disagree on the sign there, and MXNet picks plus
    return np.asarray(np.where(is_pole, np.inf, special.psi(x)), x.dtype)


# `polygamma(n, x)` is derivative n + 1 of `lgamma`, so order 0 is the digamma function.
polygamma: Elementwise = Elementwise(
    "polygamma", _polygamma, lambda g, out, order, x: (None, g * polygamma(order + 1, x)), "f"
)
lgamma = Elementwise("lgamma", _from_scipy("gammaln"), lambda g, out, x: (g * polygamma(0, x),), "f")
gamma = Elementwise("gamma", _from_scipy("gamma"), lambda g, out, x: (g * out * polygamma(0, x),), "f")
erfinv = Elementwise(
    "erfinv", _from_scipy("erfinv"), lambda g, out, x: (g * exp(out * out) * (math.sqrt(math.pi) / 2),), "f"
)
cbrt = Elementwise("cbrt", np.cbrt, lambda g, out, x: (g / (3 * out * out),), "f")
log2 = Elementwise("log2", np.log2, lambda g, out, x: (g / (x * math.log(2)),), "f")
log10 = Elementwise("log10", np.log10, lambda g, out, x: (g / (x * math.log(10)),), "f")
