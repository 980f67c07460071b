"""`mx.sym`: computations as graphs, which are composed first and run later."""

import importlib
from typing import Any

from mxnet._frontend.old_homes import forward_to_package as _forward_to_package
from mxnet.symbol import _internal, contrib, image, linalg, op, random, sparse
from mxnet.symbol.op import *

# isort: split
from mxnet.symbol.functions import *  # hand-written functions come last, and win over operators of their name
from mxnet.symbol.symbol import Group, Symbol, Variable, var

_LAZY_MODULES = {"np": "numpy", "numpy": "numpy", "npx": "numpy_extension", "numpy_extension": "numpy_extension"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'mxnet.symbol' has no attribute {name!r}")
    globals()[name] = importlib.import_module(f"{__name__}.{_LAZY_MODULES[name]}")
    return globals()[name]


_forward_to_package("mxnet.symbol.symbol")
