"""An optimizer's step over many weights, as one program that writes them and their states in place."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.errors import MXNetError
from glueball.core.tensor import Origin, Tensor, attributed_to, placeholder
from glueball.ops.context import Mode, Trace, tracing
from glueball.ops.optimizers.formulas import Formula, step
from glueball.runtime.array import Array, SparseRows, spec_of
from glueball.runtime.dispatch import placeholders, programs
from glueball.runtime.program import Program
from glueball.runtime.route import GRAPH_THRESHOLD
from glueball.runtime.rows import gathered
from glueball.runtime.state import state


class Variables(NamedTuple):
    """Lists with an item for each weight."""

    weights: Sequence[Array]
    gradients: Sequence[Array | SparseRows]  # rows are distinct; only those are then updated
    states: Sequence[Sequence[Array]]
    has_master: Sequence[bool]  # the last state is the weight at full precision
    numbers: Mapping[str, Sequence[float]]  # each one's own learning rate and the like

    def chosen(self, positions: Sequence[int]) -> "Variables":
        lists: Any = [[items[at] for at in positions] for items in (*self[:4], *self.numbers.values())]
        return Variables(*lists[:4], dict(zip(self.numbers, lists[4:])))  # type: ignore[call-arg]


def update(formula: Formula, shared: Mapping[str, Any], variables: Variables) -> None:
    """Apply `formula` to each weight, with the keywords `shared` and the weight's own numbers.

    Only None and booleans shape the program. Numbers are its input, so a schedule never traces it again.
    """
    recording, state.recording = state.recording, False
    try:
        if SparseRows not in map(type, variables.gradients):
            _run(formula, shared, variables)
            return
        gradients = list(enumerate(variables.gradients))
        _run(formula, shared, variables.chosen([at for at, one in gradients if not isinstance(one, SparseRows)]))
        for position, gradient in gradients:
            if isinstance(gradient, SparseRows):
                _run_on_rows(formula, shared, variables.chosen([position]), gradient)
    finally:
        state.recording = recording


def _run_on_rows(formula: Formula, shared: Mapping[str, Any], variable: Variables, gradient: SparseRows) -> None:
    [table], [tables] = variable.weights, variable.states
    if gradient.shape != table._spec.shape:
        raise MXNetError(f"a gradient of shape {gradient.shape} cannot update a weight {table._spec.shape}")
    with gathered(gradient, [table, *tables]) as (values, weight, *states):
        _run(formula, shared, variable._replace(weights=[weight], gradients=[values], states=[states]))


def _run(formula: Formula, shared: Mapping[str, Any], variables: Variables) -> None:
    weights, gradients, states, has_master, own = variables
    if not weights:
        return
    switches = {name: value for name, value in shared.items() if value is None or isinstance(value, (bool, np.bool_))}
    common = [name for name in shared if name not in switches]
    numbers = np.array([*map(shared.__getitem__, common), *chain.from_iterable(own.values())], float64)
    arrays: list[Any] = [*weights, *gradients, *chain.from_iterable(states)]
    counts = tuple(map(len, states))
    key: Hashable = (formula, *switches.items(), *common, *own, counts, *has_master, *map(spec_of, arrays))
    program = programs.get(key) or programs.fill(
        key, lambda: _trace(formula, switches, common, list(own), list(zip(counts, has_master)), arrays)
    )
    program(arrays, [numbers], Array)


def _trace(
    formula: Formula,
    switches: Mapping[str, Any],
    common: Sequence[str],
    names: Sequence[str],
    layout: Sequence[tuple[int, bool]],
    arrays: Sequence[Array],
) -> Program:
    inputs, trace, label = placeholders(arrays), Trace(Mode()), f"{formula.__name__}_update"
    numbers = placeholder((len(common) + len(names) * len(layout),), float64)

    def number(position: int) -> Tensor:
        value = p.reshape(p.slice_axis(numbers, 0, position, 1), ())
        value.weak = True
        return value

    updates: dict[int, Tensor] = {}
    with tracing(trace), attributed_to(Origin(label)):
        shared, start = {name: number(position) for position, name in enumerate(common)}, 2 * len(layout)
        for index, (count, has_master) in enumerate(layout):
            weight, gradient, states = inputs[index], inputs[len(layout) + index], inputs[start : start + count]
            own = {name: number(len(common) + row * len(layout) + index) for row, name in enumerate(names)}
            stepped = step(formula, weight, gradient, states, has_master, **switches, **shared, **own)
            updates[index] = stepped.weight
            updates.update(enumerate(stepped.states, start))
            start += count
    device = arrays[0]._spec.device
    return Program(
        inputs, [], device, scalars=[numbers], key=trace.key, updates=updates, threshold=GRAPH_THRESHOLD, label=label
    )
