"""`mx.contrib.amp`, under the name that MXNet 2.0 gave it."""

from mxnet.contrib.amp import *  # noqa: F403
