"""Automatic mixed precision is not offered. Programs that import it without turning it on still run."""

from mxnet.contrib.amp import amp
from mxnet.contrib.amp.amp import init
