"""Initializers that know how recurrent layers lay out their gates."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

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
        return LayerLayout(self.mode, self.layers, self.hidden, len(self.directions) == 2).input_size(name, length)


class LayerLayout(NamedTuple):
    """The parts of a Gluon layer's parameters, each of which holds all gates."""

    mode: str
    num_layers: int
    hidden_size: int
    bidirectional: bool = False
    projection_size: int | None = None

    def shapes(self, input_size: int) -> dict[str, tuple[int, ...]]:
        """By names such as "l0_i2h_weight", a layer and a direction at a time."""
        rows, output_size = len(_GATES[self.mode]) * self.hidden_size, self.projection_size or self.hidden_size
        directions, shapes = "lr" if self.bidirectional else "l", dict[str, tuple[int, ...]]()
        for layer in range(self.num_layers):
            width = output_size * len(directions) if layer else input_size
            parts: dict[str, tuple[int, ...]] = {"i2h_weight": (rows, width), "h2h_weight": (rows, output_size)}
            parts |= {"i2h_bias": (rows,), "h2h_bias": (rows,)}
            if self.projection_size:
                parts["h2r_weight"] = (self.projection_size, self.hidden_size)
            shapes |= {f"{direction}{layer}_{part}": parts[part] for direction in directions for part in parts}
        return shapes

    def packed(self, input_size: int) -> Iterator[tuple[str, tuple[int, ...], slice]]:
        """Each part's name, shape and place in the `RNN` operator's vector, which has the biases last."""
        start = 0
        for name, shape in sorted(self.shapes(input_size).items(), key=lambda part: part[0].endswith("bias")):
            yield name, shape, slice(start, start := start + math.prod(shape))

    def length(self, input_size: int) -> int:
        return sum(map(math.prod, self.shapes(input_size).values()))

    def input_size(self, name: str, length: int) -> int:
        network = f"{self.num_layers} {self.mode} layers of {1 + self.bidirectional} x {self.hidden_size} units"
        input_size, surplus = divmod(length - self.length(0), self.length(1) - self.length(0))
        if input_size < 1 or surplus:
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


@register
class RNNFused(Initializer):
    """Gluon 2's `FusedRNN`: each kind of part has an initializer of its own, or else takes the model's."""

    def __init__(
        self,
        mode: str,
        num_layers: int,
        state_size: int,
        bidirectional: bool = False,
        projection_size: int | None = None,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = None,
        h2h_bias_initializer: Any = None,
        h2r_weight_initializer: Any = None,
    ) -> None:
        if mode not in _GATES:
            raise ValueError(f"mode must be one of {', '.join(_GATES)}, not {mode!r}")
        self._layout = LayerLayout(mode, num_layers, state_size, bool(bidirectional), projection_size)
        given = {
            "i2h_weight": i2h_weight_initializer,
            "h2h_weight": h2h_weight_initializer,
            "i2h_bias": i2h_bias_initializer,
            "h2h_bias": h2h_bias_initializer,
            "h2r_weight": h2r_weight_initializer,
        }
        self._by_part = {part: create(init) for part, init in given.items() if init is not None}
        layout = dict(zip(("mode", "num_layers", "state_size", "bidirectional", "projection_size"), self._layout))
        super().__init__(**layout, **{f"{part}_initializer": init.dumps() for part, init in self._by_part.items()})

    def _init_weight(self, name: str, arr: NDArray) -> None:
        model_init = getattr(name, "global_init", None)
        model_init = create("uniform") if model_init is None or model_init is self else model_init
        values = np.empty(arr.size, arr.dtype)
        for piece, shape, place in self._layout.packed(self._layout.input_size(name, arr.size)):
            part, own = ndarray.zeros(shape, dtype=arr.dtype), self._by_part.get(piece.partition("_")[2])
            model_init(InitDesc(piece, {"__init__": own or model_init}), part)
            values[place] = part.asnumpy().ravel()
        assign(arr, values)
