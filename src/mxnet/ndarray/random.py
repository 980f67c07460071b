"""Random samplers."""

from mxnet.ndarray.register import populate

__all__ = populate(globals(), "_random_")
