"""Random numbers. The runtime draws one key for each run, and all else follows from that as it does in the engine."""

from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import float32, float64, int64
from glueball.core.extents import size_of
from glueball.core.primitives.ordering import argsort
from glueball.core.primitives.random import PHILOX_KEY_STEP, PHILOX_MULTIPLIER, PHILOX_ROUNDS
from glueball.core.primitives.scan import cumsum
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import OPERATOR_RULES, PRIMITIVE_RULES, NoConversion, native
from glueball.ops import context

_WORD = 1 << 32
_KEY_PART = 1 << 21  # a float32 holds this many values exactly, and three parts fill a key
_WIDEST_RANGE = 1 << 48  # up to here, the remainder of 63 random bits is as good as even


def fresh_key() -> Tensor:
    draws = native("RandomUniform", [], ((3,), float32), shape=(3,), high=float(_KEY_PART))
    first, second, third = (p.reshape(x, ()) for x in p.split(p.cast(draws, int64), [1, 1, 1], 0))
    return (first * _KEY_PART + second) * _KEY_PART + third


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    low = x & (_WORD - 1)
    return low, ((x - low) / _WORD) & (_WORD - 1)


@PRIMITIVE_RULES.add("philox")
def _philox(out: Tensor, key: Tensor, counter: Tensor) -> Tensor:
    """In int64, whose products wrap to the same bits as the unsigned ones."""
    (left, right), (_, round_key) = _halves(counter + key), _halves(key)
    for _round in range(PHILOX_ROUNDS):
        low, high = _halves(left * PHILOX_MULTIPLIER)
        left, right = high ^ round_key ^ right, low
        round_key = (round_key + PHILOX_KEY_STEP) & (_WORD - 1)
    return right * _WORD + left


@OPERATOR_RULES.add("_random_randint")
def _randint(at: Any, outputs: list[Tensor]) -> Tensor:
    if at.low % 1 or at.high % 1 or not 0 < at.high - at.low <= _WIDEST_RANGE:
        raise NoConversion("low and high must be whole numbers, in order and at most 2**48 apart")
    bits = p.random_bits(context.random_key(), outputs[0].shape) & ((1 << 63) - 1)
    return p.cast(bits % int(at.high - at.low) + int(at.low), outputs[0].dtype)


@OPERATOR_RULES.add("_shuffle")
def _shuffle(at: Any, outputs: list[Tensor], data: Tensor) -> Tensor:
    return p.take(data, argsort(p.random_bits(context.random_key(), data.shape[:1]), 0), 0)


@OPERATOR_RULES.add("_sample_multinomial")
def _multinomial(at: Any, outputs: list[Tensor], data: Tensor) -> list[Tensor]:
    rows = p.reshape(data, (size_of(data.shape[:-1]), data.shape[-1]))
    bounds = p.expand_dims(cumsum(p.cast(rows, float64), 1), 1)
    shares = p.random_uniform(context.random_key(), (rows.shape[0], size_of(at.shape), 1), float64)
    chosen = p.reduce_sum(p.cast(bounds <= shares * p.reduce_max(bounds, 2, keepdims=True), int64), 2)
    results = [p.cast(chosen, at.dtype), p.log(p.gather(rows, chosen, 1))]
    return [p.reshape(result, out.shape) for result, out in zip(results, outputs)]
