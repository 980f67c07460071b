"""Operators on images."""

from mxnet.symbol.register import populate

__all__ = populate(globals(), "_image_")
