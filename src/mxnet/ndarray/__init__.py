"""`mx.nd`: arrays that are computed as soon as they are asked for."""

from mxnet._frontend.lazy import lazy_submodules as _lazy_submodules
from mxnet._frontend.old_homes import forward_to_package as _forward_to_package
from mxnet.ndarray import _internal, contrib, image, linalg, op, random, sparse
from mxnet.ndarray.op import *

# isort: split
from mxnet.ndarray.cached_op import CachedOp
from mxnet.ndarray.creation import *  # hand-written functions come last, and win over operators of their name
from mxnet.ndarray.decoding import imdecode
from mxnet.ndarray.dlpack import *
from mxnet.ndarray.functions import *
from mxnet.ndarray.keys import *
from mxnet.ndarray.ndarray import NDArray, waitall
from mxnet.ndarray.utils import load, load_frombuffer, save

__getattr__, __dir__ = _lazy_submodules(__name__, np="numpy", npx="numpy_extension")

_forward_to_package("mxnet.ndarray.ndarray")
_forward_to_package("mxnet.ndarray.utils")
