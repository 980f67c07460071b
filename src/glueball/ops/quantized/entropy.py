"""Choosing where to clip, so that quantizing loses the least information (Kullback-Leibler)."""

import functools

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.errors import require
from glueball.core.extents import agree
from glueball.core.tensor import Tensor
from glueball.ops.record import operator

CANDIDATES = 256  # thresholds that are tried


def _divergence(counts: np.ndarray, kept: int, levels: int) -> float:
    """How much information is lost by clipping magnitudes to the first `kept` bins, and merging those into levels."""
    clipped = counts[:kept].copy()
    clipped[-1] += counts[kept:].sum()
    level, is_used = np.arange(kept) * levels // kept, clipped > 0
    spread = np.bincount(level, counts[:kept])[level] / np.maximum(np.bincount(level, is_used), 1)[level]
    return float(np.sum(clipped[is_used] * np.log(clipped[is_used] / np.maximum(spread[is_used], 1e-4))) / counts.sum())


def best_threshold(histogram: np.ndarray, edges: np.ndarray, levels: int) -> tuple[float, float]:
    """The magnitude to clip at, and the divergence. The middle bin lies around 0; magnitudes get so many `levels`."""
    require(
        len(histogram) % 2, f"the histogram needs an odd number of bins, one of them around 0, not {len(histogram)}"
    )
    require(np.all(np.isfinite(histogram) & (histogram >= 0)), "the histogram's counts must be finite and not negative")
    middle = len(histogram) // 2
    if middle < levels:
        return float(edges[-1]), 0
    counts = (histogram[middle:] + histogram[middle::-1]).astype(np.float64)
    counts[0] = counts[1]  # zeros are exact at any threshold
    # A value that recurs, such as a layer's response to a blank background, costs nothing like what its peak suggests.
    neighbours = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(counts, 4, "reflect"), 9), axis=1)
    counts = np.trim_zeros(np.minimum(counts, 4 * neighbours + 4), "b")
    if len(counts) <= levels:
        return float(edges[middle + max(len(counts), 1)]), 0
    candidates = np.unique(np.geomspace(len(counts), levels, CANDIDATES).round().astype(int))[::-1]
    losses = [_divergence(counts, kept, levels) for kept in candidates]
    return float(edges[middle + candidates[np.argmin(losses)]]), min(losses)


def _as_arrays(histogram: np.ndarray, edges: np.ndarray, levels: int) -> list[np.ndarray]:
    return [np.array([number], float32) for number in best_threshold(histogram, edges, levels)]


@operator("_contrib_calibrate_entropy", outputs=("threshold", "divergence"), precision="full")
def calibrate_entropy(hist: Tensor, hist_edges: Tensor, *, num_quantized_bins: int = 255) -> list[Tensor]:
    """The magnitude to clip at, for values with this histogram, and the information that quantizing then loses.

    The bins lie evenly to both sides of a middle one at 0, and so do the `num_quantized_bins` integers.
    """
    require(num_quantized_bins >= 3, f"num_quantized_bins must be at least 3, not {num_quantized_bins}")
    agree(hist_edges.size, hist.size + 1, "there must be one more edge than bins")
    search = functools.partial(_as_arrays, levels=(num_quantized_bins + 1) // 2)
    return p.host_call(search, [p.reshape(p.widen(x), (x.size,)) for x in (hist, hist_edges)], [((1,), float32)] * 2)
