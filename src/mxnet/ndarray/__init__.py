"""`mx.nd`: arrays that are computed as soon as they are asked for."""

from typing import TYPE_CHECKING, Any

from mxnet.ndarray import _internal, contrib, image, linalg, op, random
from mxnet.ndarray.op import *

# isort: split
from mxnet.ndarray.creation import *  # hand-written functions come last, and win over operators of their name
from mxnet.ndarray.ndarray import NDArray, waitall
from mxnet.ndarray.utils import load, load_frombuffer, save

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
