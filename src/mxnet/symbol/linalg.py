"""Linear algebra on batches of matrices."""

from mxnet.symbol.register import populate

__all__ = populate(globals(), "_linalg_")
