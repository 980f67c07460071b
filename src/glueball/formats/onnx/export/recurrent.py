"""The `RNN` operator as ONNX's LSTM, GRU and RNN, one node for each layer."""

from collections.abc import Sequence
from typing import Any

from glueball.core import primitives as p
from glueball.core.extents import size_of
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import LAYER_RULES, OPERATOR_RULES, natives
from glueball.ops.nn.recurrent import Stack

# The operator, and where each of its gates lies among MXNet's.
_CELLS = {
    "lstm": ("LSTM", (0, 3, 1, 2)),
    "gru": ("GRU", (1, 0, 2)),
    "rnn_tanh": ("RNN", (0,)),
    "rnn_relu": ("RNN", (0,)),
}


def _regated(directions: Sequence[Tensor], order: Sequence[int]) -> Tensor:
    """Each direction's matrix or bias, stacked, with the gates in ONNX's order."""
    stacked = p.concatenate([p.expand_dims(x, 0) for x in directions], 0)
    gates = p.split(stacked, [stacked.shape[1] // len(order)] * len(order), 1)
    return p.concatenate([gates[index] for index in order], 1)


@LAYER_RULES.add("RNN")
def _rnn(at: Any, outputs: list[Tensor], x: Tensor, parameters: Tensor, *states: Tensor) -> list[Tensor] | None:
    # Runtimes zero the states of an empty sequence, where MXNet keeps them, so lengths too go through a loop.
    if at.projection_size or at.lstm_state_clip_min is not None or at.use_sequence_length:
        return None
    stack = Stack(at.mode, at.state_size, at.num_layers, 1 + at.bidirectional, None)
    (op_type, order), (time, batch, features) = _CELLS[at.mode], x.shape
    attributes: dict[str, Any] = {
        "hidden_size": stack.units,
        "direction": "bidirectional" if at.bidirectional else "forward",
    }
    if at.mode == "gru":
        attributes["linear_before_reset"] = 1
    elif op_type == "RNN":
        attributes["activations"] = ("Relu" if at.mode == "rnn_relu" else "Tanh",) * stack.directions
    shapes, last_states = stack.parameter_shapes(features), []
    pieces = list(map(p.reshape, p.split(parameters, [size_of(shape) for shape in shapes], 0), shapes))
    matrices, biases = pieces[: 2 * stack.cells], pieces[2 * stack.cells :]
    for layer, first in enumerate(zip(*(p.split(kind, [stack.directions] * stack.layers, 0) for kind in states))):
        own = slice(layer * stack.directions, (layer + 1) * stack.directions)
        kinds = (matrices[::2], matrices[1::2], biases[::2], biases[1::2])
        of_input, of_state, input_bias, state_bias = (_regated(kind[own], order) for kind in kinds)
        operands = [x, of_input, of_state, p.concatenate([input_bias, state_bias], 1), None, *first]
        types = [((time, stack.directions, batch, stack.units), x.dtype), *(state.type for state in first)]
        steps, *last = natives(op_type, operands, types, **attributes)
        x = p.reshape(p.swap_axes(steps, 1, 2) if at.bidirectional else steps, outputs[0].shape)
        last_states.append(last)
    return [x, *(p.concatenate(kind, 0) for kind in zip(*last_states))][: len(outputs)]


@OPERATOR_RULES.add("_rnn_param_concat")
def _parameters(at: Any, outputs: list[Tensor], *parts: Tensor) -> Tensor:
    """The body takes parts of unknown length for equal, which serves only inference."""
    return p.concatenate(parts, at.dim)
