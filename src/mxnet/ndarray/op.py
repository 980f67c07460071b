"""The public operators, exactly as their records define them."""

from mxnet.ndarray.register import populate

__all__ = populate(globals(), "")
