"""`mx.nd.np`: the functions of `mx.np`, as `F.np` in a `hybrid_forward` that gets arrays."""

from mxnet.numpy import _mirror

_mirror.mirror("mxnet.numpy", globals(), for_symbols=False)
_internal = _mirror.internal_operators(__name__, for_symbols=False)
