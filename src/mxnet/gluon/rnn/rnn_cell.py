"""The Elman, LSTM and GRU cells. All other cells can be imported from here too."""

from typing import Any

from mxnet.gluon._flavour import flavoured
from mxnet.gluon._promoted import promoted
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, States
from mxnet.gluon.rnn._composite import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from mxnet.gluon.rnn._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell
from mxnet.gluon.rnn._sequences import split

__all__ = [
    "BidirectionalCell",
    "DropoutCell",
    "GRUCell",
    "HybridRecurrentCell",
    "HybridSequentialRNNCell",
    "LSTMCell",
    "ModifierCell",
    "RNNCell",
    "RecurrentCell",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
]

__getattr__ = promoted(__name__)


class _DenseCell(HybridRecurrentCell):
    """A cell whose gates come from two dense layers: "i2h" of the input, and "h2h" of the last output."""

    _gate_count = _state_count = _channel_axis = 1
    _activation: Any = "tanh"
    _recurrent_activation: Any = "sigmoid"
    i2h_weight: Any

    def _declare(self, **shapes_and_initializers: tuple[tuple[int, ...], Any]) -> None:
        for name, (shape, init) in shapes_and_initializers.items():
            setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _add_parameters(self, hidden_size: int, input_size: int, *initializers: Any) -> None:
        self._hidden_size, self._input_size = hidden_size, input_size
        rows = self._gate_count * hidden_size
        shapes = {
            "i2h_weight": (rows, input_size),
            "h2h_weight": (rows, hidden_size),
            "i2h_bias": (rows,),
            "h2h_bias": (rows,),
        }
        self._declare(**{name: (shapes[name], init) for name, init in zip(shapes, initializers, strict=True)})

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"} for _ in range(self._state_count)]

    def _fit_input(self, position: int, x: Any, is_bidirectional: bool) -> None:
        if not self.i2h_weight._has_full_shape:
            below = self._output_size(0) * (2 if is_bidirectional else 1)  # Gluon 2 takes a stack's cells to be alike
            self.i2h_weight.shape = (0, below if position else x.shape[-1])

    def _named(self, part: str) -> str:
        return f"t{self._counter}_{part}"

    def _dense(self, F: Any, part: str, x: Any, weight: Any, bias: Any) -> Any:
        return F.FullyConnected(
            x, weight, bias, num_hidden=self._gate_count * self._hidden_size, name=self._named(part)
        )

    def _settings(self) -> str:
        return ""

    def __repr__(self) -> str:
        rows, inputs = self.i2h_weight.shape
        return f"{type(self).__name__}({inputs or None} -> {rows}{self._settings()})"


class RNNCell(_DenseCell):
    """Elman's cell: the new state, which is also the output, is `activation(i2h(x) + h2h(state))`."""

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._add_parameters(hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "rnn"

    def _settings(self) -> str:
        return f", {self._activation}"

    def hybrid_forward(
        self, F: Any, inputs: Any, states: States, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> tuple[Any, States]:
        F = flavoured(F, inputs)
        total = F.elemwise_add(
            self._dense(F, "i2h", inputs, i2h_weight, i2h_bias), self._dense(F, "h2h", states[0], h2h_weight, h2h_bias)
        )
        hidden = self._get_activation(F, total, self._activation, name=self._named("out"))
        return hidden, [hidden]


class LSTMCell(_DenseCell):
    """Long short-term memory. Its states are the output and the memory.

    The weights hold the input gate, the forget gate, the candidate and the output gate, in that order. The gates use
    `recurrent_activation`; the candidate, and the memory on its way out, use `activation`.
    """

    _gate_count, _state_count = 4, 2

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._add_parameters(hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "lstm"

    def hybrid_forward(
        self, F: Any, inputs: Any, states: States, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> tuple[Any, States]:
        F = flavoured(F, inputs)
        hidden, memory = states
        total = F.elemwise_add(
            self._dense(F, "i2h", inputs, i2h_weight, i2h_bias), self._dense(F, "h2h", hidden, h2h_weight, h2h_bias)
        )
        functions = dict.fromkeys("ifco", self._recurrent_activation) | {"c": self._activation}
        parts = split(total, 4, self._channel_axis, name=self._named("slice"))
        write, keep, candidate, show = (
            self._get_activation(F, part, function, name=self._named(letter))
            for part, (letter, function) in zip(parts, functions.items())
        )
        memory = F.elemwise_add(F.elemwise_mul(keep, memory), write * candidate, name=self._named("state"))
        hidden = F.elemwise_mul(show, self._get_activation(F, memory, self._activation), name=self._named("out"))
        return hidden, [hidden, memory]


class GRUCell(_DenseCell):
    """The gated recurrent unit, in the form that applies the reset gate after the state's dense layer.

    The weights hold the reset gate, the update gate and the candidate, in that order. The gates use
    `recurrent_activation`, and the candidate `activation`.
    """

    _gate_count = 3

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
        *,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._add_parameters(hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "gru"

    def hybrid_forward(
        self, F: Any, inputs: Any, states: States, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> tuple[Any, States]:
        F = flavoured(F, inputs)
        axis = self._channel_axis
        new = split(self._dense(F, "i2h", inputs, i2h_weight, i2h_bias), 3, axis, name=self._named("i2h_slice"))
        old = split(self._dense(F, "h2h", states[0], h2h_weight, h2h_bias), 3, axis, name=self._named("h2h_slice"))
        reset, keep = (
            self._get_activation(
                F, F.elemwise_add(new[at], old[at]), self._recurrent_activation, name=self._named(f"{gate}_act")
            )
            for at, gate in enumerate("rz")
        )
        candidate = self._get_activation(F, new[2] + reset * old[2], self._activation, name=self._named("h_act"))
        hidden = F.elemwise_add((1 - keep) * candidate, keep * states[0], name=self._named("out"))
        return hidden, [hidden]
