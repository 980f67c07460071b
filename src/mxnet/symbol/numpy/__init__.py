"""`mx.sym.np`: the functions of `mx.np`, as `F.np` in a `hybrid_forward` that gets symbols."""

from mxnet.numpy import _mirror
from mxnet.symbol.numpy._symbol import _Symbol

_mirror.mirror("mxnet.numpy", globals(), for_symbols=True)
_internal = _mirror.internal_operators(__name__, for_symbols=True)
