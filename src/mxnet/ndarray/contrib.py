"""Operators for detection, attention and other special uses, and control flow."""

import importlib
import math
from typing import Any

from mxnet._frontend.imperative import apply
from mxnet._frontend.zipfian import sample_zipfian
from mxnet.context import Context
from mxnet.ndarray.control_flow import cond, foreach, while_loop
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.register import populate
from mxnet.ndarray.updates import (
    adamw_update,
    mp_adamw_update,
    multi_adamw_update,
    multi_lamb_update,
    multi_mp_adamw_update,
    multi_mp_lamb_update,
)


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN and 0 elsewhere, in the data's dtype."""
    return apply("broadcast_not_equal", type(data), data, data)


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite and 0 elsewhere, in the data's dtype."""
    if data._spec.dtype.kind != "f":
        return apply("zeros_like", type(data), data)
    return apply("_equal_scalar", type(data), abs(data), scalar=math.inf)


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither infinite nor NaN and 0 elsewhere, in the data's dtype."""
    if data._spec.dtype.kind != "f":
        return apply("ones_like", type(data), data)
    return apply("_lesser_scalar", type(data), abs(data), scalar=math.inf)


def rand_zipfian(true_classes: NDArray, num_sampled: int, range_max: int, ctx: Context | None = None) -> Any:
    """Draw classes below `range_max`, class k with a chance in proportion to log((k + 2) / (k + 1)).

    Returns them, how often each true class is expected among the draws, and the same for each drawn one.
    """
    placed = true_classes if ctx is None else true_classes.as_in_context(ctx)
    return sample_zipfian(importlib.import_module("mxnet.ndarray"), placed, num_sampled, range_max, ctx=placed.context)


__all__ = [
    "adamw_update",
    "cond",
    "foreach",
    "isfinite",
    "isinf",
    "isnan",
    "mp_adamw_update",
    "multi_adamw_update",
    "multi_lamb_update",
    "multi_mp_adamw_update",
    "multi_mp_lamb_update",
    "rand_zipfian",
    "while_loop",
]
__all__ += populate(globals(), "_contrib_")
