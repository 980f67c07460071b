"""All layers and steps in one operator."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import ndarray
from mxnet import symbol as sym
from mxnet.initializer.recurrent import FusedRNN, PackedLayout
from mxnet.ndarray import NDArray
from mxnet.rnn._base import BaseRNNCell, RNNParams, Steps, Unrolled, arranged, taken, time_axis
from mxnet.rnn._composite import BidirectionalCell, SequentialRNNCell
from mxnet.rnn._gated import GRUCell, LSTMCell, RNNCell
from mxnet.rnn._modifiers import DropoutCell
from mxnet.symbol import Symbol


class FusedRNNCell(BaseRNNCell):
    """A stack as one `RNN` operator, with one vector of weights. It can only be unrolled.

    `mode` is "lstm", "gru", "rnn_tanh" or "rnn_relu". `dropout` acts between layers. Without `get_next_state`,
    `unroll` gives an empty list of states.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._layout = PackedLayout(num_hidden, num_layers, mode, bidirectional)
        self._num_hidden, self._num_layers, self._mode = num_hidden, num_layers, mode
        self._bidirectional, self._dropout = bidirectional, dropout
        self._get_next_state, self._forget_bias = get_next_state, forget_bias
        initializer = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=initializer)

    @property
    def state_info(self) -> list[dict[str, Any]]:
        shape = (self._num_layers * len(self._layout.directions), 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(2 if self._mode == "lstm" else 1)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return self._layout.gates

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        arrays, name, start = dict(args), str(self._parameter.name), 0
        packed = taken(arrays, name)
        for piece, shape in self._layout.pieces(self._layout.input_size(name, packed.size)):
            stop = start + math.prod(shape)
            arrays[f"{self._prefix}{piece}"], start = packed[start:stop].reshape(shape).copy(), stop
        return arrays

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        arrays, parts = dict(args), []
        first, _ = next(self._layout.pieces(0))
        for piece, shape in self._layout.pieces(taken(dict(args), f"{self._prefix}{first}").shape[-1]):
            part = taken(arrays, f"{self._prefix}{piece}")
            if part.shape != shape:
                raise ValueError(f"{self._prefix}{piece} must have shape {shape}, not {part.shape}")
            parts.append(part.reshape((-1,)))
        return arrays | {str(self._parameter.name): ndarray.concatenate(parts)}

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        self.reset()
        if time_axis(layout) > 1:
            raise ValueError(f"the layout must be 'TNC' or 'NTC', not {layout!r}")

        def swapped_if_needed(sequence: Symbol) -> Symbol:  # the operator has time first
            return sym.swapaxes(sequence, dim1=0, dim2=1) if time_axis(layout) else sequence

        outputs, *states = sym.RNN(
            swapped_if_needed(arranged(inputs, length, layout, merged=True)),
            self._parameter,
            *(self.begin_state() if begin_state is None else begin_state),
            mode=self._mode,
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=self._bidirectional,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        for state in states:  # a Module joins its contexts' parts along N
            state._set_attr(__layout__="LNC")
        return arranged(swapped_if_needed(outputs), length, layout, merge_outputs), states

    def _plain_cell(self, name: str) -> BaseRNNCell:
        prefix = f"{self._prefix}{name}_"
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

    def unfuse(self) -> SequentialRNNCell:
        """An equivalent stack of plain cells. Its weights are `stack.pack_weights(self.unpack_weights(args))`."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            cell = self._plain_cell(f"l{layer}")
            if self._bidirectional:
                cell = BidirectionalCell(cell, self._plain_cell(f"r{layer}"), None, f"{self._prefix}bi_l{layer}_")
            stack.add(cell)
        return stack
