"""The public operators, exactly as their records define them."""

from mxnet.symbol.register import populate

__all__ = populate(globals(), "")
