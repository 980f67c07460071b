"""Blocks that MXNet 1.x kept apart from `gluon.nn`."""

from mxnet.gluon.contrib import nn
