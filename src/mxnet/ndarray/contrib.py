"""Operators for detection, attention and other special uses."""

from mxnet.ndarray.register import populate

__all__ = populate(globals(), "_contrib_")
