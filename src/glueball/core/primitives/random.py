"""Randomness as a value: each number is a pure function of a key and of its element's index."""

import math
from collections.abc import Sequence

import numpy as np

from glueball.core.dtypes import DType, float16, float32, float64, int32
from glueball.core.extents import Extent, size_of
from glueball.core.primitives.elementwise import Elementwise, cast, cos, log, narrow, shift_right, sqrt
from glueball.core.primitives.leaves import iota
from glueball.core.primitives.movement import reshape
from glueball.core.tensor import Tensor

# Philox-2x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
PHILOX_ROUNDS = 10
PHILOX_MULTIPLIER = 0xD256D193
PHILOX_KEY_STEP = 0x9E3779B9


def _philox(key: np.ndarray, counter: np.ndarray) -> np.ndarray:
    """The key's high half keys the rounds. All 64 bits of it also offset the counter, so that none is wasted."""
    mask, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    block, round_key = (counter + key).astype(np.uint64), key.astype(np.uint64) >> half
    left, right = block & mask, block >> half
    for _ in range(PHILOX_ROUNDS):
        product = left * np.uint64(PHILOX_MULTIPLIER)
        left, right = (product >> half) ^ round_key ^ right, product & mask
        round_key = (round_key + np.uint64(PHILOX_KEY_STEP)) & mask
    return (right << half | left).astype(np.int64)


philox = Elementwise("philox", _philox, kinds="i")


def derive_key(key: Tensor, stream: int | Tensor) -> Tensor:
    """An independent key for each `stream`. Its counters are negative, so no element's bits equal it."""
    return philox(key, -1 - stream)


def random_bits(key: Tensor, shape: Sequence[Extent]) -> Tensor:
    """64 random bits for each element, as int64."""
    return philox(key, reshape(iota(size_of(shape)), shape))


def _unit_interval(bits: Tensor, dtype: DType) -> Tensor:
    precision = np.finfo(dtype).nmant + 1
    whole = bits & (2**precision - 1)
    if dtype == float64:
        return cast(whole, float64) * 2.0**-precision
    return narrow(cast(cast(whole, int32), float32) * 2.0**-precision, dtype)  # vector units convert 32 bits best


def random_uniform(key: Tensor, shape: Sequence[Extent], dtype: DType) -> Tensor:
    """Uniform on [0, 1)."""
    return _unit_interval(random_bits(key, shape), dtype)


def random_normal(key: Tensor, shape: Sequence[Extent], dtype: DType) -> Tensor:
    """Standard normal, by the Box-Muller transform."""
    working = float32 if dtype == float16 else dtype
    bits = random_bits(key, shape)
    more = random_bits(derive_key(key, 0), shape) if working == float64 else shift_right(bits, 32)
    radius = sqrt(-2 * log(1 - _unit_interval(bits, working)))
    return narrow(radius * cos(2 * math.pi * _unit_interval(more, working)), dtype)
