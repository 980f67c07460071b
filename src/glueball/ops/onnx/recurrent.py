"""RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.onnx.indexing import reverse_sequence
from glueball.ops.onnx.rules import RULES, rule

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[Tensor], Tensor]
# (what the input gives the gates, the states, the recurrent weights and their bias and peepholes, the activations)
Cell = Callable[[Tensor, list[Tensor], list[Tensor], Sequence[Activation]], list[Tensor]]


def _activation(name: str, clip: float | None) -> Activation:
    name = name.capitalize()
    require(name in ("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus"), f"the activation {name} is not supported")
    return lambda x: RULES[name].body(x if clip is None else p.clip(x, -clip, clip))


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = p.reshape(x, (x.size // x.shape[-1], x.shape[-1]))
    return p.reshape(p.matmul(rows, p.swap_axes(weight, 0, 1)) + bias, (*x.shape[:-1], weight.shape[0]))


def _parts(x: Tensor, count: int, axis: int = -1) -> list[Tensor]:
    return p.split(x, [x.shape[axis] // count] * count, axis % x.ndim)


def _one_way(
    cell: Cell,
    gates: Tensor,
    lengths: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    activations: list[Activation],
) -> list[Tensor]:
    """The outputs and the last states. A sequence that has ended keeps its states, and gives zeros."""

    def step(carries: list[Tensor], items: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        following, is_live = cell(items[0], carries, constants, activations), items[1]
        return [p.where(is_live, new, old) for new, old in zip(following, carries)], [p.where(is_live, following[0], 0)]

    live = p.positions(gates.shape, 0) < p.reshape(lengths, (1, lengths.size, 1))
    finals, stacks = scan(step, states, [gates, live], weights, keep=context.is_training())
    return [*stacks, *finals]


def _layer(
    cell: Cell,
    inputs: Sequence[Any],
    initial: Sequence[Any],
    activations: Sequence[str],
    clip: float | None,
    direction: str,
    hidden_size: int,
    layout: int,
) -> list[Tensor]:
    x, weight, recurrent, bias, lengths, *peepholes = inputs
    x, ways, width = p.swap_axes(x, 0, 1) if layout else x, 1 + (direction == "bidirectional"), recurrent.shape[2]
    require(hidden_size in (0, width), f"hidden_size is {hidden_size}, but the weights are for {width}")
    bias = p.full((ways, 2 * weight.shape[1]), 0, x.dtype) if bias is None else bias
    lengths = p.full(x.shape[1:2], x.shape[0], int64) if lengths is None else p.cast(lengths, int64)
    zeros = p.full((ways, x.shape[1], width), 0, x.dtype)
    initial = [zeros if state is None else p.swap_axes(state, 0, 1) if layout else state for state in initial]
    functions, results = [_activation(name, clip) for name in activations], []
    for way in range(ways):
        own = [p.squeeze(p.slice_axis(y, 0, way, 1), 0) for y in (weight, recurrent, bias, *peepholes, *initial)]
        is_reversed, (input_bias, state_bias) = way == 1 or direction == "reverse", _parts(own[2], 2)
        gates = _linear(reverse_sequence(x, lengths) if is_reversed else x, own[0], input_bias)
        weights, states = [own[1], state_bias, *own[3 : -len(initial)]], own[-len(initial) :]
        outputs, *finals = _one_way(cell, gates, lengths, states, weights, functions[way * len(functions) // ways :])
        results.append([reverse_sequence(outputs, lengths) if is_reversed else outputs, *finals])
    outputs, *finals = (p.concatenate([p.expand_dims(y, 0) for y in column], 0) for column in zip(*results))
    if layout:
        return [p.transpose(outputs, (2, 1, 0, 3)), *(p.swap_axes(state, 0, 1) for state in finals)]
    return [p.swap_axes(outputs, 0, 1), *finals]


def _both_ways(activations: Sequence[str] | None, usual: list[str], direction: str) -> Sequence[str]:
    return activations or usual * (1 + (direction == "bidirectional"))


@rule("RNN")
def _rnn(
    x: Tensor, weight: Tensor, recurrent: Tensor, bias: Any = None, lengths: Any = None, hidden: Any = None, *,
    activations: Any = None, clip: Any = None, direction: Direction = "forward", hidden_size: int = 0, layout: int = 0,
) -> list[Tensor]:  # fmt: skip
    def cell(gates: Tensor, states: list[Tensor], weights: list[Tensor], f: Sequence[Activation]) -> list[Tensor]:
        return [f[0](gates + _linear(states[0], *weights))]

    names = _both_ways(activations, ["Tanh"], direction)
    return _layer(cell, (x, weight, recurrent, bias, lengths), [hidden], names, clip, direction, hidden_size, layout)


@rule("GRU")
def _gru(
    x: Tensor, weight: Tensor, recurrent: Tensor, bias: Any = None, lengths: Any = None, hidden: Any = None, *,
    activations: Any = None, clip: Any = None, direction: Direction = "forward", hidden_size: int = 0, layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:  # fmt: skip
    def cell(gates: Tensor, states: list[Tensor], weights: list[Tensor], f: Sequence[Activation]) -> list[Tensor]:
        [state], fed = states, _parts(gates, 3)
        own = _parts(_linear(state, *weights), 3)
        update, reset = f[0](fed[0] + own[0]), f[0](fed[1] + own[1])
        if linear_before_reset:
            candidate = f[1](fed[2] + reset * own[2])
        else:
            candidate = f[1](fed[2] + _linear(reset * state, *(_parts(one, 3, 0)[2] for one in weights)))
        return [(1 - update) * candidate + update * state]

    names = _both_ways(activations, ["Sigmoid", "Tanh"], direction)
    return _layer(cell, (x, weight, recurrent, bias, lengths), [hidden], names, clip, direction, hidden_size, layout)


@rule("LSTM")
def _lstm(
    x: Tensor, weight: Tensor, recurrent: Tensor, bias: Any = None, lengths: Any = None, hidden: Any = None,
    memory: Any = None, peepholes: Any = None, *,
    activations: Any = None, clip: Any = None, direction: Direction = "forward", hidden_size: int = 0, layout: int = 0,
    input_forget: Literal[0] = 0,
) -> list[Tensor]:  # fmt: skip
    def cell(gates: Tensor, states: list[Tensor], weights: list[Tensor], f: Sequence[Activation]) -> list[Tensor]:
        enter, leave, forget, candidate = _parts(gates + _linear(states[0], *weights[:2]), 4)
        peeks = _parts(weights[2], 3) if weights[2:] else None
        if peeks:
            enter, forget = enter + peeks[0] * states[1], forget + peeks[2] * states[1]
        kept = f[0](forget) * states[1] + f[0](enter) * f[1](candidate)
        return [f[0](leave + peeks[1] * kept if peeks else leave) * f[2](kept), kept]

    names = _both_ways(activations, ["Sigmoid", "Tanh", "Tanh"], direction)
    inputs = (x, weight, recurrent, bias, lengths, *([] if peepholes is None else [peepholes]))
    return _layer(cell, inputs, [hidden, memory], names, clip, direction, hidden_size, layout)
