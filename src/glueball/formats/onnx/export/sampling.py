"""Random numbers. The runtime draws one key for each run, and all else follows from that as it does in the engine."""

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int64
from glueball.core.primitives.random import PHILOX_KEY_STEP, PHILOX_MULTIPLIER, PHILOX_ROUNDS
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import PRIMITIVE_RULES, native

_WORD = 1 << 32
_KEY_PART = 1 << 21  # a float32 holds this many values exactly, and three parts fill a key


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
