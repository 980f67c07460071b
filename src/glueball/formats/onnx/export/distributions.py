"""The distributions that the engine leaves to NumPy's generators, drawn from a key with primitives alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float64, int64
from glueball.core.extents import Extent, Shape, size_of
from glueball.core.primitives.cumulative import cumsum
from glueball.core.primitives.loop import scan
from glueball.core.primitives.ordering import argsort
from glueball.core.primitives.special import lgamma
from glueball.core.tensor import Tensor, Type
from glueball.formats.onnx.export.native import HOST_RULES, OPERATOR_RULES, NoConversion
from glueball.ops import context
from glueball.ops.random.distributions import checked, drawn_by_numpy

# A rejection sampler proposes this often. It accepts at least 3 in 4, so under 1e-16 of its results are the fallback.
_PROPOSALS = 27
_LEAST_REJECTED_RATE = 10
_MOST_COUNTED = 50  # below that rate, a greater Poisson count has a chance under 1e-18
_WIDEST_RANGE = 1 << 48  # up to here, the remainder of 63 random bits is as good as even
_MOST_TRIALS = 1 << 24


def _units(key: Tensor, shape: Shape, count: int = 1) -> list[Tensor]:
    """`count` arrays that are uniform on (0, 1]. They are one draw, since each costs the model a hundred nodes."""
    together = 1 - p.random_uniform(key, (count, *shape), float64)
    return [p.reshape(part, shape) for part in p.split(together, [1] * count, 0)]


def _below(key: Tensor, shape: Shape, limit: Extent) -> Tensor:
    return (p.random_bits(key, shape) & ((1 << 63) - 1)) % limit


def _accepted(propose: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], key: Tensor, parameter: Tensor) -> Tensor:
    """`propose(key, parameter)` gives candidates, and which of them are accepted. The last one accepted stays."""

    def attempt(carries: list[Tensor], items: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Any]]:
        candidates, is_accepted = propose(items[0], constants[0])
        return [p.where(is_accepted, candidates, carries[0])], []

    return scan(attempt, [p.rint(parameter)], [p.derive_key(key, p.iota(_PROPOSALS))], [parameter])[0][0]


def _gamma_proposal(key: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    """Marsaglia and Tsang, "A simple method for generating gamma variables" (2000), for `alpha` of 1 or more."""
    radius, angle, height = _units(key, alpha.shape, 3)
    middle, noise = alpha - 1 / 3, p.sqrt(-2 * p.log(radius)) * p.cos(2 * math.pi * angle)
    root = 1 + noise / p.sqrt(9 * middle)
    cube = root * root * root
    log_chance = noise * noise / 2 + middle * (1 - cube + p.log(cube))
    return middle * cube, (root > 0) & (p.log(height) < log_chance)


def _gamma(key: Tensor, shape: Shape, alpha: Tensor, scale: Tensor) -> Tensor:
    """Drawn for `alpha + 1`, and brought down by a power of a uniform number."""
    alpha = p.broadcast_to(checked(alpha, (alpha >= 0) & (scale >= 0), "a gamma's parameters are negative"), shape)
    lowering = p.where(alpha > 0, _units(key, shape)[0] ** (1 / alpha), 0)
    return _accepted(_gamma_proposal, key, alpha + 1) * lowering * scale


def _poisson_proposal(key: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
    """Hörmann, "The transformed rejection method for generating Poisson random variables" (1993)."""
    (place, height), b = _units(key, rate.shape, 2), 0.931 + 2.53 * p.sqrt(rate)
    a, offset = 0.02483 * b - 0.059, place - 0.5
    margin = 0.5 - p.absolute(offset)
    count = p.floor((2 * a / margin + b) * offset + rate + 0.43)
    height = height * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
    return count, (count >= 0) & (p.log(height) <= count * p.log(rate) - rate - lgamma(count + 1))


def _poisson(key: Tensor, shape: Shape, rate: Tensor) -> Tensor:
    """For a small rate, the number of steps of the distribution function that lie below a uniform number."""
    rate = p.broadcast_to(checked(rate, rate >= 0, "a Poisson rate is negative"), shape)

    def climb(carries: list[Tensor], items: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Any]]:
        count, chance, left = carries
        return [count + p.cast(left > chance, float64), chance * constants[0] / items[0], left - chance], []

    start = [p.zeros_like(rate), p.exp(-rate), *_units(key, shape)]
    (counted, _, _), _ = scan(climb, start, [p.constant(np.arange(1.0, _MOST_COUNTED))], [rate])
    large = _accepted(_poisson_proposal, key, p.maximum(rate, _LEAST_REJECTED_RATE))
    return p.where(rate < _LEAST_REJECTED_RATE, counted, large)


_DRAWS: dict[Any, Callable[..., Tensor]] = {np.random.Generator.gamma: _gamma, np.random.Generator.poisson: _poisson}


@HOST_RULES.add(drawn_by_numpy)
def _drawn(types: Sequence[Type], key: Tensor, *parameters: Tensor, draw: Any, shape: Shape) -> list[Tensor]:
    if draw not in _DRAWS:
        raise NoConversion("it draws with NumPy, from a distribution that has no other form")
    return [p.cast(_DRAWS[draw](key, shape, *(p.cast(x, float64) for x in parameters)), types[0].dtype)]


@OPERATOR_RULES.add("_random_randint")
def _randint(at: Any, outputs: list[Tensor]) -> Tensor:
    if at.low % 1 or at.high % 1 or not 0 < at.high - at.low <= _WIDEST_RANGE:
        raise NoConversion("low and high must be whole numbers, in order and at most 2**48 apart")
    return p.cast(_below(context.random_key(), outputs[0].shape, int(at.high - at.low)) + int(at.low), outputs[0].dtype)


@OPERATOR_RULES.add("_shuffle")
def _shuffle(at: Any, outputs: list[Tensor], data: Tensor) -> Tensor:
    return p.take(data, argsort(p.random_bits(context.random_key(), data.shape[:1]), 0), 0)


def _categories(weights: Tensor, count: Extent) -> Tensor:
    """For each row of `weights`, `count` positions, each as likely as its share of the row."""
    bounds = p.expand_dims(cumsum(p.cast(weights, float64), 1), 1)
    shares = p.random_uniform(context.random_key(), (weights.shape[0], count, 1), float64)
    return p.reduce_sum(p.cast(bounds <= shares * p.reduce_max(bounds, 2, keepdims=True), int64), 2)


def _arrivals(rates: Tensor) -> Tensor:
    """When each position is first drawn, if draws come at these rates. Their order is a draw without repeats."""
    return -p.log(_units(context.random_key(), rates.shape)[0]) / p.cast(rates, float64)


@OPERATOR_RULES.add("_sample_multinomial")
def _multinomial(at: Any, outputs: list[Tensor], data: Tensor) -> list[Tensor]:
    rows = p.reshape(data, (size_of(data.shape[:-1]), data.shape[-1]))
    chosen = _categories(rows, size_of(at.shape))
    results = [p.cast(chosen, at.dtype), p.log(p.gather(rows, chosen, 1))]
    return [p.reshape(result, out.shape) for result, out in zip(results, outputs)]


@OPERATOR_RULES.add("_npi_choice")
def _choice(at: Any, outputs: list[Tensor], *data: Tensor) -> Tensor:
    shape, items = outputs[0].shape, data[0].shape[0] if at.a is None else at.a
    if at.replace and not at.weighted:
        return _below(context.random_key(), shape, items)
    weights = data[-1] if at.weighted else p.full((items,), 1, float64)
    if at.replace:
        return p.reshape(_categories(p.expand_dims(weights, 0), size_of(shape)), shape)
    return p.reshape(argsort(_arrivals(weights), 0, count=size_of(shape)), shape)


@OPERATOR_RULES.add("_npi_multinomial")
def _outcome_counts(at: Any, outputs: list[Tensor], chances: Tensor | None = None) -> Tensor:
    chances = p.constant(np.array(at.pvals, float64)) if chances is None else p.cast(chances, float64)
    rows, [outcomes] = size_of(at.size or ()), chances.shape
    if at.n * rows > _MOST_TRIALS:
        raise NoConversion("each trial would be drawn by itself, and there are more than 2**24")
    others = p.slice_axis(chances, 0, 0, outcomes - 1)
    weights = p.concatenate([others, p.relu(1 - p.reduce_sum(others, 0, keepdims=True))], 0)
    chosen = p.reshape(_categories(p.expand_dims(weights, 0), rows * int(at.n)), (rows, int(at.n)))
    return p.reshape(p.scatter_add(p.ones_like(chosen), chosen, 1, outcomes), outputs[0].shape)


@OPERATOR_RULES.add("_sample_unique_zipfian")
def _unique_zipfian(at: Any, outputs: list[Tensor]) -> list[Tensor]:
    """The draws that repeat a class are a Poisson count, for the time between its arrival and that of the last."""
    rows, count = at.shape
    classes = p.cast(p.iota(at.range_max), float64)
    chances = p.log1p(1 / (classes + 1)) / math.log1p(at.range_max)
    times = _arrivals(p.broadcast_to(chances, (rows, at.range_max)))
    first = p.gather(times, chosen := argsort(times, 1, count=count), 1)
    waits = p.slice_axis(first, 1, max(count - 1, 0), min(count, 1)) - first
    repeats = _poisson(context.random_key(), (rows,), p.reduce_sum(waits * p.take(chances, chosen, 0), 1))
    return [chosen, p.cast(repeats, int64) + count]
