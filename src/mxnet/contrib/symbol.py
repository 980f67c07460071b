"""The operators of `mx.sym.contrib`, under their older address."""

from mxnet.symbol.register import populate

__all__ = populate(globals(), "_contrib_")
