"""Side-by-side containers under their MXNet 1.x names, and the identity."""

from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.containers import Concatenate, HybridConcatenate

__all__ = ["Concurrent", "HybridConcurrent", "Identity"]


class Concurrent(Concatenate):
    """Gives its input to every child, and joins their results along `axis`."""


class HybridConcurrent(HybridConcatenate):
    """`Concurrent` that can be hybridized."""


class Identity(HybridBlock):
    """Returns its input. In a `HybridConcurrent`, it is the skip connection."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x
