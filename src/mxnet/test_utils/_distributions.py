"""Statistical checks of samplers. A `generator` takes a count and returns that many samples."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet.test_utils._comparing import on_host

__all__ = ["chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator"]

Generator = Callable[[int], Any]


def _drawn(generator: Generator, count: int) -> np.ndarray:
    return on_host(generator(count)).astype(np.float64).ravel()


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list[Any], list[float]]:
    """Intervals of equal probability, from a quantile function, and their probabilities."""
    edges = [ppf(index / nbuckets) for index in range(nbuckets + 1)]
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the samples' mean is within three standard errors of `mu`."""
    return bool(abs(_drawn(generator, nsamples).mean() - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the samples' variance is within three standard errors of `sigma ** 2`, were they normal."""
    return bool(abs(_drawn(generator, nsamples).var() / sigma**2 - 1) < 3 * math.sqrt(2 / (nsamples - 1)))


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, np.ndarray, np.ndarray]:
    """Pearson's test: the p-value, and the counts seen and expected. A bucket is a value, or a pair (from, below)."""
    import scipy.stats

    if len(buckets) != len(probs):
        raise ValueError(f"there are {len(buckets)} buckets but {len(probs)} probabilities")
    ordered, bounds = np.sort(_drawn(generator, nsamples)), np.asarray(buckets, np.float64)
    if bounds.ndim == 1:
        seen = ordered.searchsorted(bounds, "right") - ordered.searchsorted(bounds, "left")
    else:
        seen = ordered.searchsorted(bounds[:, 1]) - ordered.searchsorted(bounds[:, 0])
    expected = nsamples * np.asarray(probs, np.float64)
    return float(scipy.stats.chi2.sf(((seen - expected) ** 2 / expected).sum(), len(probs) - 1)), seen, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Fail unless the share `success_rate` of `nrepeat` tests has a p-value above `alpha`. Returns the p-values."""
    p_values = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(p > alpha for p in p_values) < success_rate * nrepeat:
        raise AssertionError(f"the samples do not follow the distribution: the p-values are {p_values}")
    return p_values
