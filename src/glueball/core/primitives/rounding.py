"""Rounding to integers that saturate, and recognizing it in a graph."""

import numpy as np

from glueball.core.dtypes import DType, float64, int8, int32, uint8
from glueball.core.primitives.elementwise import CAST, WHERE, cast, less, rint, where
from glueball.core.primitives.leaves import value_of
from glueball.core.tensor import Tensor


def limits_of(dtype: DType) -> tuple[int, int]:
    """Symmetric, if the dtype is signed."""
    largest = int(np.iinfo(dtype).max)
    return 0 if dtype == uint8 else -largest, largest


def rounded(x: Tensor, dtype: DType) -> Tensor:
    """The nearest integers within `limits_of(dtype)`. NaN gives the lowest."""
    x, (lowest, largest) = cast(x, float64) if dtype == int32 else x, limits_of(dtype)
    x = where(x > lowest, x, lowest)
    return cast(rint(where(x < largest, x, largest)), dtype)


def before_rounding(node: Tensor) -> Tensor | None:
    """What `rounded` made these bytes of, if it did."""
    if node.primitive is not CAST or node.dtype not in (int8, uint8) or node.inputs[0].primitive.name != "rint":
        return None
    x = node.inputs[0].inputs[0]
    for side, limit in enumerate(reversed(limits_of(node.dtype))):
        if x.primitive is not WHERE:
            return None
        test, x, otherwise = x.inputs
        if test.primitive is not less or test.inputs[side] is not x:
            return None
        if any(bound.shape or value_of(bound) != limit for bound in (otherwise, test.inputs[1 - side])):
            return None
    return x
