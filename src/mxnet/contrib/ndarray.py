"""The operators of `mx.nd.contrib`, under their older address."""

from mxnet.ndarray.register import populate

__all__ = populate(globals(), "_contrib_")
