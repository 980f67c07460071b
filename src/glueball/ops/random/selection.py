"""Samplers that pick among positions: categories, permutations and candidates without repeats."""

import math
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int32, int64, is_float
from glueball.core.errors import require
from glueball.core.extents import is_known, size_of
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints
from glueball.ops.random.distributions import on_host
from glueball.ops.record import operator

_BAD_WEIGHTS = "probabilities must be finite and not negative, and not all 0"
_NARROWEST_BLOCK = 6


def draw_categories(generator: np.random.Generator, weights: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """For each row of `weights`, `size[1]` positions, each as likely as its share of the row."""
    if not weights.min(initial=0) >= 0:
        raise ValueError(_BAD_WEIGHTS)
    (rows, categories), draws = weights.shape, size[1]
    width = math.isqrt(categories // max(draws, 1))
    if width < _NARROWEST_BLOCK:
        return _by_bisection(generator, weights, size)
    # Running sums are slow, and few draws need few of them: choose a block, and then a position within it.
    count = -(-categories // width)
    blocks = np.zeros((rows, count, width))
    blocks.reshape(rows, count * width)[:, :categories] = weights
    chosen = _by_bisection(generator, blocks @ np.ones(width), size)
    within = blocks[np.arange(rows)[:, None], chosen].reshape(-1, width)
    return chosen * width + _by_bisection(generator, within, (rows * draws, 1)).reshape(size)


def _by_bisection(generator: np.random.Generator, weights: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    bounds = np.cumsum(weights, axis=1, dtype=np.float64)
    totals = bounds[:, -1:]
    if not ((totals > 0) & np.isfinite(totals)).all():
        raise ValueError(_BAD_WEIGHTS)
    targets = generator.random(size) * totals
    # One bisection for all rows and draws, for the number of bounds that are not above the target.
    found, last = np.zeros(size, np.int64), weights.shape[1] - 1
    before_row = np.arange(size[0])[:, None] * weights.shape[1] - 1
    for bit in reversed(range(last.bit_length())):
        ahead = np.minimum(found + (1 << bit), last)
        found = np.where(bounds.take(before_row + ahead) <= targets, ahead, found)
    return found


@operator("_sample_multinomial", "sample_multinomial", outputs=lambda at: 2 if at.get_prob else 1)
def multinomial(data: Tensor, *, shape: Ints = (), get_prob: bool = False, dtype: DType = int32) -> list[Tensor]:
    """`shape` categories from each distribution along the last axis. `get_prob` adds their log probabilities."""
    require(data.ndim > 0 and data.shape[-1] != 0, "there must be at least one category")
    batch, categories = data.shape[:-1], data.shape[-1]
    largest = 2 ** (np.finfo(dtype).nmant + 1) if is_float(dtype) else np.iinfo(dtype).max
    require(not is_known(categories) or categories - 1 <= largest, f"{dtype} cannot number {categories} categories")
    rows = p.reshape(data, (size_of(batch), categories))
    chosen = on_host(draw_categories, (rows.shape[0], size_of(shape)), int64, rows)
    results = [p.cast(chosen, dtype), *([p.log(p.gather(rows, chosen, 1))] if get_prob else [])]
    return [p.reshape(result, (*batch, *shape)) for result in results]


@operator("_shuffle", "shuffle", "_npi_shuffle", same_shape=True)
def shuffle(data: Tensor) -> Tensor:
    """The slices along the first axis, in a random order."""
    require(data.ndim > 0, "a 0-d array has no axis to shuffle")
    return p.take(data, on_host(lambda generator, size: generator.permutation(size[0]), data.shape[:1], int64), 0)


def _distinct_log_uniform(generator: np.random.Generator, limit: int, count: int) -> tuple[np.ndarray, int]:
    """The first `count` distinct classes of a stream of draws, and how long the stream had to be."""
    stream = first = np.empty(0, np.int64)
    while len(first) < count:
        spread = np.expm1(generator.random(max(2 * count, len(stream))) * math.log1p(limit))
        stream = np.concatenate([stream, np.minimum(spread.astype(np.int64), limit - 1)])
        first = np.sort(np.unique(stream, return_index=True)[1])[:count]
    return stream[first], int(first.max(initial=-1)) + 1


@operator("_sample_unique_zipfian", outputs=2)
def unique_zipfian(*, range_max: int, shape: Ints = ()) -> list[Tensor]:
    """Rows of distinct classes in [0, range_max), and the number of draws that each row took.

    A draw is class c with probability log((c + 2) / (c + 1)) / log(range_max + 1).
    """
    require(len(shape) == 2, f"the shape must be (rows, classes in a row), not {shape}")
    require(0 <= shape[1] <= range_max, f"{shape[1]} distinct classes cannot be drawn from {range_max}")

    def draw(key: np.ndarray) -> Any:
        generator = np.random.default_rng(int(key) % 2**64)
        rows = [_distinct_log_uniform(generator, range_max, shape[1]) for _ in range(shape[0])]
        return np.reshape([classes for classes, _ in rows], shape), [draws for _, draws in rows]

    return p.host_call(draw, [context.random_key()], [(shape, int64), (shape[:1], int64)])
