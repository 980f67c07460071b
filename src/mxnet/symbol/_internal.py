"""The operators whose names start with an underscore."""

from mxnet.symbol.register import populate

__all__ = populate(globals(), "_")
