"""Blocks and tools that MXNet 1.x kept apart from the rest of Gluon."""

from mxnet._frontend.lazy import lazy_submodules as _lazy_submodules
from mxnet.gluon.contrib import nn

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]
__getattr__, __dir__ = _lazy_submodules(__name__)
