"""`mx.sym.npx`: the functions of `mx.npx`, as `F.npx` in a `hybrid_forward` that gets symbols."""

from mxnet.numpy import _mirror

_mirror.mirror("mxnet.numpy_extension", globals(), for_symbols=True)
