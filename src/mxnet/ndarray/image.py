"""Operators on images."""

from mxnet.ndarray.register import populate

__all__ = populate(globals(), "_image_")
