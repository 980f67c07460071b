"""Seeding, and the samplers of `mx.nd.random`."""

import numbers

from glueball.runtime import keys
from mxnet.context import Context, device_of
from mxnet.ndarray.random import *  # noqa: F403


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Make the random numbers of one context, or of all, repeatable. They are not the numbers that MXNet gave."""
    if not isinstance(seed_state, numbers.Integral):
        raise ValueError(f"the seed must be an integer, not {seed_state!r}")
    keys.seed(int(seed_state), None if ctx == "all" else device_of(Context(ctx)))
