"""Variational dropout, the projected LSTM, and unrolling as a loop."""

from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn._base import RecurrentCell, States
from mxnet.gluon.rnn.rnn_cell import BidirectionalCell, LSTMCell, ModifierCell, _DenseCell

__all__ = ["LSTMPCell", "VariationalDropoutCell"]


def _dropped_alike(sequence: Any, rate: float, axis: int) -> Any:
    """Dropout of a merged sequence, with one mask for all its steps."""
    return sequences.operators_for(sequence).Dropout(sequence, p=rate, axes=(axis,)) if rate else sequence


class VariationalDropoutCell(ModifierCell):
    """Dropout of a cell's inputs, first state and outputs, with masks that stay the same throughout a sequence.

    `unroll` draws new masks. If you step the cell yourself, call `reset` between sequences.
    """

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        if drop_states and any(isinstance(block, BidirectionalCell) for block in base_cell._walk()):
            raise ValueError("drop_states works step by step, so it goes around the cells inside a BidirectionalCell")
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def hybridize(self, *args: Any, **kwargs: Any) -> None:
        """Hybridize the wrapped cell only: a graph of one step would draw new masks for each."""
        super().hybridize(*args, **kwargs)
        self._active = False

    def _masked(self, F: Any, x: Any, role: str) -> Any:
        rate, mask = getattr(self, f"drop_{role}"), getattr(self, f"drop_{role}_mask")
        if not rate:
            return x
        if type(mask) is not type(x):  # there is none yet, or a trace left a symbol
            mask = F.Dropout(F.ones_like(x), p=rate)
            setattr(self, f"drop_{role}_mask", mask)
        return x * mask

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> tuple[Any, States]:
        F = flavoured(F, inputs)
        states = [*(self._masked(F, first, "states") for first in states[:1]), *states[1:]]
        output, after = self.base_cell(self._masked(F, inputs, "inputs"), states)
        return self._masked(F, output, "outputs"), after

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        """Without `drop_states`, the wrapped cell unrolls itself, so it may be bidirectional."""
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        self.reset()
        axis = sequences.time_axis(layout)
        dropped = _dropped_alike(sequences.merged(inputs, axis), self.drop_inputs, axis)
        with self._unwrapped():
            outputs, states = self.base_cell.unroll(
                length, dropped, begin_state, layout, True, valid_length=valid_length
            )
        return sequences.arranged(_dropped_alike(outputs, self.drop_outputs, axis), merge_outputs, length, axis), states

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.drop_outputs}, p_state={self.drop_states})"


class LSTMPCell(_DenseCell):
    """An LSTM whose output, which is also its first state, is projected to `projection_size` by `h2r_weight`."""

    _gate_count = 4
    _activation, _recurrent_activation = "tanh", "sigmoid"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._projection_size, self._input_size = hidden_size, projection_size, input_size
        rows = self._gate_count * hidden_size
        self._declare(
            i2h_weight=((rows, input_size), i2h_weight_initializer),
            h2h_weight=((rows, projection_size), h2h_weight_initializer),
            h2r_weight=((projection_size, hidden_size), h2r_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _alias(self) -> str:
        return "lstmp"

    def _settings(self) -> str:
        return f" -> {self._projection_size}"

    def _named(self, part: str) -> str:
        """The node "out" is the projection, and no longer the LSTM's own result."""
        return super()._named({"out": "hidden", "projection": "out"}.get(part, part))

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        sizes = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: States,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> tuple[Any, States]:
        lstm_step: Any = LSTMCell.hybrid_forward
        hidden, (_, memory) = lstm_step(self, F, inputs, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        output = flavoured(F, inputs).FullyConnected(
            hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=self._named("projection")
        )
        return output, [output, memory]


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: States,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, States]:
    """`cell.unroll` with merged outputs, as a `foreach` loop, so that one graph serves sequences of any length.

    Dropout of the inputs and of the outputs uses one mask for all steps.
    """
    axis = sequences.time_axis(layout)
    inputs = sequences.merged(inputs, axis)
    F = sequences.operators_for(inputs)
    foreach: Any = (symbol if isinstance(inputs, symbol.Symbol) else ndarray).contrib.foreach

    def swapped(sequence: Any) -> Any:
        return F.swapaxes(sequence, dim1=0, dim2=axis) if axis else sequence

    def step_within_length(x: Any, carried: States) -> tuple[Any, States]:
        *before, remaining = carried
        output, after = cell(x, before)
        is_valid = F.relu(remaining)
        return output, [*(F.where(is_valid, new, old) for new, old in zip(after, before)), remaining - 1]

    steps = swapped(_dropped_alike(inputs, drop_inputs, axis))
    if valid_length is None:
        outputs, states = foreach(cell, steps, list(begin_state))
    else:
        outputs, (*states, _) = foreach(step_within_length, steps, [*begin_state, valid_length])
        outputs = sequences.masked(outputs, valid_length, 0)
    return _dropped_alike(swapped(outputs), drop_outputs, axis), states
