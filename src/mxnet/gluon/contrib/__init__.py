"""Blocks and tools that MXNet 1.x kept apart from the rest of Gluon."""

import importlib
from typing import Any

from mxnet.gluon.contrib import nn

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
