"""Optimizers, and the updaters that keep their states."""

from mxnet.optimizer import contrib, optimizer
from mxnet.optimizer.optimizer import *  # noqa: F403
