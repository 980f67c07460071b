"""Random samplers."""

from mxnet.symbol.register import populate

__all__ = populate(globals(), "_random_")
