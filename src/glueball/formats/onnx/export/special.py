"""Special functions that ONNX lacks, as series in float64."""

import functools
import math
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import PRIMITIVE_RULES

rule = PRIMITIVE_RULES.add

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)  # of 1 / z, 1 / z**3 …
_STIRLING_FROM = 12  # from here on, those terms give all digits
_DEEPEST = 6.1  # sqrt(-log(1 - x**2)) for the last float64 below 1
_ERFINV_DEGREE = 48


def _log_gamma(x: Tensor) -> Tensor:
    """A small argument is first raised by the recurrence, and one below 1/2 reflected."""
    z = p.where(x < 0.5, 1 - x, x)
    is_small = z < _STIRLING_FROM
    raised_by = p.where(is_small, p.log(functools.reduce(p.multiply, (z + k for k in range(_STIRLING_FROM)))), 0)
    z = p.where(is_small, z + _STIRLING_FROM, z)
    series = functools.reduce(lambda total, term: total / (z * z) + term, _STIRLING[-2::-1], p.constant(_STIRLING[-1]))
    value = (z - 0.5) * (p.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series / z - raised_by
    return p.where(x < 0.5, p.log(math.pi / p.absolute(p.sin(math.pi * (x - p.rint(x))))) - value, value)


@rule("lgamma")
def _lgamma(out: Tensor, x: Tensor) -> Tensor:
    return p.cast(_log_gamma(p.cast(x, float64)), x.dtype)


@rule("gamma")
def _gamma(out: Tensor, x: Tensor) -> Tensor:
    magnitude, whole = p.cast(p.exp(_log_gamma(p.cast(x, float64))), x.dtype), p.floor(x)
    signed = p.where(p.equal(whole % 2, 0), magnitude, -magnitude)
    return p.where(x < 0, p.where(p.equal(x, whole), math.nan, signed), magnitude)


def _erfinv_ratio(place: Any) -> Any:
    """erfinv(x) / x, which is smooth in sqrt(-log(1 - x**2)). `place` is that, scaled to [-1, 1]."""
    from scipy.special import erfcinv, erfinv

    square = ((place + 1) * _DEEPEST / 2) ** 2
    x = np.sqrt(-np.expm1(-square))
    return np.where(square < 1, erfinv(x), erfcinv(np.exp(-square) / (1 + x))) / x


@rule("erfinv")
def _erfinv(out: Tensor, x: Tensor) -> Tensor:
    """Clenshaw's recurrence over a Chebyshev series."""
    first, *others = np.polynomial.Chebyshev.interpolate(_erfinv_ratio, _ERFINV_DEGREE).coef.tolist()
    wide = p.cast(x, float64)
    place = p.sqrt(p.absolute(p.log((1 - wide) * (1 + wide)))) * (2 / _DEEPEST) - 1
    newer = older = p.constant(0.0, float64)
    for coefficient in reversed(others):
        newer, older = 2 * place * newer - older + coefficient, newer
    ratio = p.where(p.equal(p.absolute(wide), 1), math.inf, place * newer - older + first)
    return p.cast(wide * ratio, x.dtype)
