"""Recurrent networks: cells, which take one step at a time, and layers, which run a whole sequence as one operator."""

from mxnet.gluon._promoted import promoted as _promoted
from mxnet.gluon.rnn import rnn_cell, rnn_layer
from mxnet.gluon.rnn.rnn_cell import *
from mxnet.gluon.rnn.rnn_layer import *

__getattr__ = _promoted(__name__)
