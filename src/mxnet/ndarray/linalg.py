"""Linear algebra on batches of matrices."""

from mxnet.ndarray.register import populate

__all__ = populate(globals(), "_linalg_")
