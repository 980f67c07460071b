"""`mx.sym`: computations as graphs, which are composed first and run later."""

from typing import TYPE_CHECKING, Any

from mxnet.symbol import _internal, contrib, image, linalg, op, random
from mxnet.symbol.op import *

# isort: split
from mxnet.symbol.symbol import Group, Symbol, Variable, var

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
