"""Gluon: networks as trees of blocks, which run as plain Python or, hybridized, as compiled graphs."""

from typing import Any

from mxnet._frontend.device_keyword import accept_device as _accept_device
from mxnet._frontend.lazy import lazy_submodules as _lazy_submodules
from mxnet.gluon import block, parameter, utils
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types

__all__ = [
    *("Block", "HybridBlock", "SymbolBlock", "Trainer"),
    *("Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"),
    *("block", "contrib", "data", "loss", "metric", "model_zoo", "nn", "parameter", "rnn", "trainer", "utils"),
]

_accept_device(Block, SymbolBlock, Parameter, ParameterDict, utils)

_submodule, _names = _lazy_submodules(__name__)


def __getattr__(name: str) -> Any:
    """The trainer, layers, losses, data sets and the zoo load on first use."""
    return _submodule("trainer").Trainer if name == "Trainer" else _submodule(name)


def __dir__() -> list[str]:
    return [*_names(), "Trainer"]
