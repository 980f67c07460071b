"""Recurrent layers in one operator, whose weights lie in one flat vector."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Extent, Shape, agree_shapes, is_known, normalize_axis, size_of
from glueball.core.primitives import cast  # inside `rnn`, the name `p` is taken by an attribute
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.nn.activations import dropped
from glueball.ops.nn.checks import lengths_of, real
from glueball.ops.record import operator

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


class Stack(NamedTuple):
    """The dimensions of the layers. A cell is one direction of one layer."""

    mode: str
    units: int
    layers: int
    directions: int
    projection: int | None

    @property
    def cells(self) -> int:
        return self.layers * self.directions

    @property
    def width(self) -> int:
        """Of what a cell gives, and sees again in its next step."""
        return self.projection or self.units

    def parameter_shapes(self, features: Extent) -> list[Shape]:
        """In the order of the flat vector: every cell's matrices, then every cell's two biases."""
        rows = GATES[self.mode] * self.units
        shapes: list[Shape] = []
        for cell in range(self.cells):
            shapes += [(rows, features if cell < self.directions else self.width * self.directions), (rows, self.width)]
            shapes += [(self.width, self.units)] if self.projection else []
        return shapes + [(rows,)] * (2 * self.cells)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        require(len(data) == 3, f"the data must be (time, batch, features), not {data}")
        require(self.units > 0 and self.layers > 0, "state_size and num_layers must be positive")
        if self.projection is not None:
            require(self.mode == "lstm" and self.projection > 0, "only an LSTM takes a projection_size, a positive one")
        return {
            "parameters": (sum(map(size_of, self.parameter_shapes(data[2]))),),
            "state": (self.cells, data[1], self.width),
            "state_cell": (self.cells, data[1], self.units),
            "sequence_length": (data[1],),
        }


class Weights(NamedTuple):
    """One cell's parameters. The matrices are (inputs, outputs)."""

    of_input: Tensor
    input_bias: Tensor
    of_state: Tensor
    state_bias: Tensor
    projection: Tensor | None = None


def _unpack(parameters: Tensor, stack: Stack, features: Extent) -> Iterator[Weights]:
    shapes = stack.parameter_shapes(features)
    pieces = list(map(p.reshape, p.split(parameters, [size_of(shape) for shape in shapes], 0), shapes))
    matrices = (p.transpose(piece, (1, 0)) for piece in pieces if piece.ndim == 2)
    biases = (piece for piece in pieces if piece.ndim == 1)
    for _ in range(stack.cells):
        yield Weights(
            next(matrices), next(biases), next(matrices), next(biases), next(matrices) if stack.projection else None
        )


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return p.split(x, [x.shape[1] // count] * count, 1)


def _advance(mode: str, x: Tensor, states: list[Tensor], weights: list[Tensor], clip: Callable) -> list[Tensor]:
    """The states after one step, whose input has become `x` through its matrix and bias."""
    recurrent = p.matmul(states[0], weights[0])
    if mode == "gru":
        (reset_x, update_x, new_x), (reset_h, update_h, new_h) = _gates(x, 3), _gates(recurrent + weights[1], 3)
        candidate = p.tanh(new_x + p.sigmoid(reset_x + reset_h) * new_h)
        return [candidate + p.sigmoid(update_x + update_h) * (states[0] - candidate)]
    if mode != "lstm":
        return [(p.relu if mode == "rnn_relu" else p.tanh)(x + recurrent)]
    admit, retain, candidate, emit = _gates(x + recurrent, 4)
    memory = clip(p.sigmoid(retain) * states[1] + p.sigmoid(admit) * p.tanh(candidate))
    hidden = p.sigmoid(emit) * p.tanh(memory)
    return [p.matmul(hidden, weights[1]) if weights[1:] else hidden, memory]


def _run_cell(
    mode: str, x: Tensor, weights: Weights, states: list[Tensor], valid: list[Tensor], clip: Callable, reverse: bool
) -> tuple[list[Tensor], Tensor]:
    """The last states and the outputs. Where a mask in `valid` is off, the states stay and the output is 0."""

    def step(before: list[Tensor], items: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after = _advance(mode, items[0], before, constants, clip)
        if not valid:
            return after, after[:1]
        return [p.where(items[1], new, old) for new, old in zip(after, before)], [p.where(items[1], after[0], 0)]

    # Only a GRU's reset gate keeps the two biases apart.
    bias = weights.input_bias if mode == "gru" else weights.input_bias + weights.state_bias
    further = weights.state_bias if mode == "gru" else weights.projection
    constants = [weights.of_state] if further is None else [weights.of_state, further]
    projected = p.matmul(x, weights.of_input) + bias
    last, [outputs] = scan(step, states, [projected, *valid], constants, reverse, keep=context.is_training())
    return last, outputs


def _clipper(mode: str, low: float | None, high: float | None, clip_nan: bool) -> Callable[[Tensor], Tensor]:
    if low is None and high is None:
        return lambda memory: memory
    require(mode == "lstm", "only an LSTM has a cell state to clip")
    ordered = low is not None and high is not None and low <= high
    require(ordered, f"state clipping needs lstm_state_clip_min <= lstm_state_clip_max, not {low} and {high}")
    return lambda memory: p.clip(p.where(p.is_nan(memory), low, memory) if clip_nan else memory, low, high)


def _run_stack(
    stack: Stack, inputs: dict[str, Tensor], clip: Callable[[Tensor], Tensor], dropout: float
) -> tuple[Tensor, list[Tensor]]:
    """The last layer's outputs, and each kind of state for all cells."""
    x, valid = inputs["data"], []
    if "sequence_length" in inputs:
        lengths = lengths_of(inputs["sequence_length"], x.shape[1])
        valid = [p.positions(x.shape, 0) < p.reshape(lengths, (1, x.shape[1], 1))]
        x = p.where(valid[0], x, 0)  # a NaN in the padding would reach the weights' gradients
    kinds = [inputs[name] for name in ("state", "state_cell") if name in inputs]
    first_states = zip(*([p.squeeze(one, 0) for one in p.split(kind, [1] * stack.cells, 0)] for kind in kinds))
    cells = zip(_unpack(inputs["parameters"], stack, x.shape[2]), first_states)
    last_states = []
    for layer in range(stack.layers):
        x = dropped(x, dropout) if layer and context.is_training() else x
        outputs = []
        for direction, (weights, states) in enumerate(itertools.islice(cells, stack.directions)):
            last, output = _run_cell(stack.mode, x, weights, list(states), valid, clip, reverse=direction == 1)
            last_states.append([p.expand_dims(state, 0) for state in last])
            outputs.append(output)
        x = p.concatenate(outputs, 2)
    return x, [p.concatenate(kind, 0) for kind in zip(*last_states)]


def _sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    return Stack(at.mode, at.state_size, at.num_layers, 1 + at.bidirectional, at.projection_size).input_shapes(data)


def _outputs(at: Any) -> tuple[str, ...]:
    return ("output", "state_output", "statecell_output")[: 2 + (at.mode == "lstm") if at.state_outputs else 1]


@operator(
    "RNN",
    "_npx_rnn",
    outputs=_outputs,
    optional={"state_cell": lambda at: at.mode == "lstm", "sequence_length": lambda at: at.use_sequence_length},
    sizes=_sizes,
    precision="low",
    exact_inputs=("sequence_length",),
)
def rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Tensor | None = None,
    sequence_length: Tensor | None = None,
    *,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
    mode: Literal["gru", "lstm", "rnn_relu", "rnn_tanh"],
    p: float = 0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
) -> list[Tensor]:
    """Stacked recurrent layers over (time, batch, features). States are (layers * directions, batch, units).

    `parameters` holds the input, state and projection matrices of each layer and direction, and then the input
    and state biases of each. An LSTM's gates are ordered input, forget, candidate, output; a GRU's reset, update,
    candidate. In training, `p` is the dropout between layers. Past a sequence's length, its outputs are 0 and its
    states stay. An LSTM's cell state can be clipped; `lstm_state_clip_nan` turns a NaN there into the minimum.
    """
    require(0 <= p <= 1, f"p must lie between 0 and 1, not {p}")
    stack = Stack(mode, state_size, num_layers, 1 + bidirectional, projection_size)
    shapes = stack.input_shapes(data.shape)
    inputs = {"data": real(data)} | ({} if sequence_length is None else {"sequence_length": sequence_length})
    for name, x in (("parameters", parameters), ("state", state), ("state_cell", state_cell)):
        if x is not None:
            agree_shapes(x.shape, shapes[name], f"the shape of {name} must fit the data and the attributes")
            require(x.dtype == data.dtype, f"{name} must have the data's dtype, {data.dtype}, not {x.dtype}")
            inputs[name] = real(x)
    clip = _clipper(mode, lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    output, states = _run_stack(stack, inputs, clip, p)
    return [cast(x, data.dtype) for x in (output, *(states if state_outputs else ()))]


@operator("_rnn_param_concat", "_npi_rnn_param_concat", count_attribute="num_args")
def rnn_param_concat(*data: Tensor, dim: int = 1) -> Tensor:
    """Concatenation for the parameters of `RNN`: inference shares the missing length equally among unknown parts."""
    require(data, "there must be at least one input")
    # The unknown parts are the first layer's input matrices, one for each direction.
    unknown = [part for part in data if not is_known(part.shape[normalize_axis(dim, part.ndim)])]
    return p.concatenate([unknown[0] if part in unknown else part for part in data], dim)
