"""The public operators, as their records define them."""

from mxnet.ndarray.register import populate
from mxnet.ndarray.updates import *  # noqa: F403  (they stand in for the plain operators)

__all__ = populate(globals(), "")
