"""Containers and layers of `gluon.contrib`."""

from mxnet.gluon.contrib.nn import basic_layers
from mxnet.gluon.contrib.nn.basic_layers import *
