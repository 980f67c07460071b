"""The operators whose names start with an underscore."""

from mxnet.ndarray.decoding import _cvimdecode, _cvimread
from mxnet.ndarray.register import populate

__all__ = ["_cvimdecode", "_cvimread"]
__all__ += populate(globals(), "_")
