"""Initializers, which give parameters their first values. `mx.init` is this module."""

from mxnet.initializer.base import InitDesc, Initializer, alias, create, register
from mxnet.initializer.by_name import Load, Mixed
from mxnet.initializer.fixed import Bilinear, Constant, One, Zero
from mxnet.initializer.recurrent import FusedRNN, LSTMBias, RNNFused
from mxnet.initializer.sampled import MSRAPrelu, Normal, Orthogonal, Uniform, Xavier

__all__ = [
    "Bilinear",
    "Constant",
    "FusedRNN",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "RNNFused",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]
