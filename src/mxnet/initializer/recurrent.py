"""Initializers that know how recurrent layers lay out their gates."""

import math
from collections.abc import Iterator

import numpy as np

from mxnet import ndarray
from mxnet.initializer.base import InitDesc, Initializer, assign, create, register
from mxnet.ndarray import NDArray

_GATES = {"rnn_relu": [""], "rnn_tanh": [""], "lstm": ["_i", "_f", "_c", "_o"], "gru": ["_r", "_z", "_o"]}


class PackedLayout:
    """Where each gate's matrix and bias lie in the one vector of the `RNN` operator."""

    def __init__(self, num_hidden: int, num_layers: int, mode: str, bidirectional: bool) -> None:
        if mode not in _GATES:
            raise ValueError(f"mode must be one of {', '.join(_GATES)}, not {mode!r}")
        self.hidden, self.layers, self.mode, self.gates = num_hidden, num_layers, mode, _GATES[mode]
        self.directions = "lr" if bidirectional else "l"

    def pieces(self, input_size: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The name and shape of each gate's matrix, then of each gate's bias, in the packed order."""
        for kind in ("weight", "bias"):
            for layer in range(self.layers):
                widths = {"i2h": self.hidden * len(self.directions) if layer else input_size, "h2h": self.hidden}
                for direction in self.directions:
                    for source, width in widths.items():
                        shape = (self.hidden, width) if kind == "weight" else (self.hidden,)
                        yield from ((f"{direction}{layer}_{source}{gate}_{kind}", shape) for gate in self.gates)

    def input_size(self, name: str, length: int) -> int:
        """The vector's length is linear in the input size, which is the only extent that is not given."""
        at_zero, at_one = (sum(math.prod(shape) for _, shape in self.pieces(size)) for size in (0, 1))
        input_size, surplus = divmod(length - at_zero, at_one - at_zero)
        if input_size < 1 or surplus:
            network = f"{self.layers} {self.mode} layers of {len(self.directions)} x {self.hidden} units"
            raise ValueError(f"{name} has {length} elements, which fits no input size of {network}")
        return input_size


@register
class LSTMBias(Initializer):
    """An LSTM's bias: `forget_bias` for the forget gate, which is the second of four, and 0 for the others."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 1 or arr.size % 4:
            raise ValueError(f"an LSTM's bias is a vector of four equal gates, but {name} has shape {arr.shape}")
        assign(arr, np.repeat([0, self.forget_bias, 0, 0], arr.size // 4))


@register
class FusedRNN(Initializer):
    """Fills the one packed vector of the `RNN` operator gate by gate, with `init` or the model's initializer."""

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._layout = PackedLayout(num_hidden, num_layers, mode, bidirectional)
        self._init = None if init is None else create(init)
        self._forget_bias = forget_bias
        layout = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        super().__init__(init=self._init and self._init.dumps(), **layout, forget_bias=forget_bias)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        model_init = getattr(name, "global_init", None)
        fill = self._init or model_init
        if fill is None or fill is self:
            raise ValueError(f"FusedRNN needs an `init` for the gates of {name}")
        parts = []
        for piece, shape in self._layout.pieces(self._layout.input_size(name, arr.size)):
            part = ndarray.zeros(shape, ctx=arr.context, dtype=arr.dtype)
            if piece.endswith("_f_bias"):
                assign(part, self._forget_bias)
            else:
                fill(InitDesc(piece, global_init=model_init), part)
            parts.append(part.asnumpy().ravel())
        assign(arr, np.concatenate(parts).reshape(arr.shape))
