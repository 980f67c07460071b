"""What Gluon 2 moved out of `gluon.contrib`. It loads on first use, because `contrib` builds on its new homes."""

import importlib
from collections.abc import Callable
from typing import Any

_CONV_CELLS = [f"Conv{rank}D{kind}Cell" for rank in "123" for kind in ("RNN", "LSTM", "GRU")]

# For each package of Gluon, the names that it gained from each module of `contrib`.
_MOVED = {
    "nn": {
        "nn": ["Identity", "PixelShuffle1D", "PixelShuffle2D", "PixelShuffle3D", "SyncBatchNorm"],
        "cnn": ["DeformableConvolution", "ModulatedDeformableConvolution"],
    },
    "rnn": {
        "rnn": [*_CONV_CELLS, "conv_rnn_cell"],
        "rnn.rnn_cell": ["LSTMPCell", "VariationalDropoutCell", "dynamic_unroll"],
    },
    "data": {"data.sampler": ["IntervalSampler"]},
}


def promoted(home: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module `home`, which is one of those packages or lies in it."""

    def find(name: str) -> Any:
        for source, names in _MOVED[home.split(".")[2]].items():
            if name in names:
                return getattr(importlib.import_module(f"mxnet.gluon.contrib.{source}"), name)
        raise AttributeError(f"module {home!r} has no attribute {name!r}")

    return find
