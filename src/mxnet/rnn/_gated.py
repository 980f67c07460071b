"""The plain, LSTM and GRU recurrences, over any pair of linear maps, and their fully connected cells."""

from collections.abc import Sequence
from typing import Any

from mxnet import symbol as sym
from mxnet.initializer import LSTMBias
from mxnet.rnn._base import BaseRNNCell, RNNParams, Unrolled
from mxnet.symbol import Symbol


class ProjectingCell(BaseRNNCell):
    """A cell that maps its input and its state linearly, each to all gates at once."""

    _gates: Sequence[str] = ()
    _state_count = 1
    _gate_axis = 1
    _activation: Any = "tanh"

    def _declare(self, num_hidden: int, **initializers: Any) -> None:
        self._num_hidden = num_hidden
        self._iW, self._iB, self._hW, self._hB = (
            self.params.get(name, init=initializers.get(name))
            for name in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")
        )

    @property
    def _gate_names(self) -> Sequence[str]:
        return self._gates

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return [{"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(self._state_count)]

    def _project(self, inputs: Symbol, state: Symbol, step: str) -> tuple[Symbol, Symbol]:
        width = self._num_hidden * len(self._gate_names)
        return (
            sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=width, name=f"{step}i2h"),
            sym.FullyConnected(state, self._hW, self._hB, num_hidden=width, name=f"{step}h2h"),
        )

    def _by_gate(self, projected: Symbol, name: str) -> Symbol:
        return sym.SliceChannel(projected, num_outputs=len(self._gate_names), axis=self._gate_axis, name=name)

    def _activated(self, value: Symbol, name: str | None = None) -> Symbol:
        return self._get_activation(value, self._activation, name=name)


def _gate(value: Symbol, name: str) -> Symbol:
    return sym.Activation(value, act_type="sigmoid", name=name)


class PlainRecurrence(ProjectingCell):
    _gates = ("",)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        step = self._next_step()
        from_input, from_state = self._project(inputs, states[0], step)
        hidden = self._activated(from_input + from_state, f"{step}out")
        return hidden, [hidden]


class LSTMRecurrence(ProjectingCell):
    _gates = ("_i", "_f", "_c", "_o")
    _state_count = 2

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        step = self._next_step()
        from_input, from_state = self._project(inputs, states[0], step)
        admit, keep, proposal, reveal = self._by_gate(from_input + from_state, f"{step}slice")
        kept = _gate(keep, f"{step}f") * states[1]
        admitted = _gate(admit, f"{step}i") * self._activated(proposal, f"{step}c")
        memory = sym.elemwise_add(kept, admitted, name=f"{step}state")
        hidden = sym.elemwise_mul(_gate(reveal, f"{step}o"), self._activated(memory), name=f"{step}out")
        return hidden, [hidden, memory]


class GRURecurrence(ProjectingCell):
    _gates = ("_r", "_z", "_o")

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        step = self._next_step()
        inner = f"{step}_"  # MXNet's names for a GRU's inner nodes have two underscores
        from_input, from_state = self._project(inputs, states[0], inner)
        x, h = self._by_gate(from_input, f"{inner}i2h_slice"), self._by_gate(from_state, f"{inner}h2h_slice")
        recall, keep = _gate(x[0] + h[0], f"{inner}r_act"), _gate(x[1] + h[1], f"{inner}z_act")
        proposal = self._activated(x[2] + recall * h[2], f"{inner}h_act")
        hidden = sym.elemwise_add((1.0 - keep) * proposal, keep * states[0], name=f"{step}out")
        return hidden, [hidden]


class RNNCell(PlainRecurrence):
    """An Elman cell. `activation` is a name, or a function of a Symbol."""

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden)
        self._activation = activation


class LSTMCell(LSTMRecurrence):
    """An LSTM. Its states are the output and the memory; the forget gate's bias starts at `forget_bias`."""

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, i2h_bias=LSTMBias(forget_bias))


class GRUCell(GRURecurrence):
    """A GRU that applies its reset gate after the state's linear map, as the `RNN` operator does."""

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden)
