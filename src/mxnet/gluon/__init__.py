"""Gluon: networks as trees of blocks, which run as plain Python or, hybridized, as compiled graphs."""

import importlib
import importlib.util
from typing import Any

from mxnet._frontend.device_keyword import accept_device as _accept_device
from mxnet.gluon import block, parameter, utils
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types

__all__ = [
    *("Block", "HybridBlock", "SymbolBlock", "Trainer"),
    *("Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"),
    *("block", "contrib", "data", "loss", "metric", "model_zoo", "nn", "parameter", "trainer", "utils"),
]

_accept_device(Block, SymbolBlock, Parameter, ParameterDict, utils)


def __getattr__(name: str) -> Any:
    """The layers, losses, data sets and the zoo load on first use."""
    if name == "Trainer":
        return importlib.import_module(f"{__name__}.trainer").Trainer
    if not name.isidentifier() or importlib.util.find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
