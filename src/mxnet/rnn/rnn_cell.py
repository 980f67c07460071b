"""All cells, under the module name that programs import them from."""

from mxnet.rnn._base import BaseRNNCell, RNNParams
from mxnet.rnn._composite import BidirectionalCell, SequentialRNNCell
from mxnet.rnn._convolutional import BaseConvRNNCell, ConvGRUCell, ConvLSTMCell, ConvRNNCell
from mxnet.rnn._fused import FusedRNNCell
from mxnet.rnn._gated import GRUCell, LSTMCell, RNNCell
from mxnet.rnn._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell

__all__ = [
    "BaseConvRNNCell",
    "BaseRNNCell",
    "BidirectionalCell",
    "ConvGRUCell",
    "ConvLSTMCell",
    "ConvRNNCell",
    "DropoutCell",
    "FusedRNNCell",
    "GRUCell",
    "LSTMCell",
    "ModifierCell",
    "RNNCell",
    "RNNParams",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
]
