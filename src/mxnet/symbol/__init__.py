"""`mx.sym`: computations as graphs, which are composed first and run later."""

from mxnet._frontend.lazy import lazy_submodules as _lazy_submodules
from mxnet._frontend.old_homes import forward_to_package as _forward_to_package
from mxnet.symbol import _internal, contrib, image, linalg, op, random, sparse
from mxnet.symbol.op import *

# isort: split
from mxnet.symbol._variables import Group, Variable, var
from mxnet.symbol.functions import *  # hand-written functions come last, and win over operators of their name
from mxnet.symbol.symbol import Symbol

__getattr__, __dir__ = _lazy_submodules(__name__, np="numpy", npx="numpy_extension")

_forward_to_package("mxnet.symbol.symbol")
