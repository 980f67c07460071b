"""An optimizer's step over many weights, as one program that writes them and their states in place."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.errors import MXNetError
from glueball.core.tensor import Origin, Tensor, attributed_to, placeholder
from glueball.ops.context import Mode, Trace, tracing
from glueball.ops.optimizers.formulas import Formula, step
from glueball.runtime.array import Array, SparseRows
from glueball.runtime.dispatch import _programs, placeholders
from glueball.runtime.program import Program
from glueball.runtime.route import GRAPH_THRESHOLD
from glueball.runtime.rows import gathered
from glueball.runtime.state import state


class Variable(NamedTuple):
    weight: Array
    gradient: Array | SparseRows  # with distinct rows; only those are then updated
    states: Sequence[Array]
    has_master: bool  # the last state is the weight at full precision
    numbers: Sequence[float]  # its own learning rate and the like


def update(formula: Formula, shared: Mapping[str, Any], names: Sequence[str], variables: Sequence[Variable]) -> None:
    """Apply `formula` to each variable, with the keywords `shared` and the variable's numbers under `names`.

    Only None and booleans shape the program. Numbers are its input, so a schedule never traces it again.
    """
    recording, state.recording = state.recording, False
    try:
        dense = [variable for variable in variables if type(variable.gradient) is not SparseRows]
        if dense:
            _run(formula, shared, names, dense)
        for variable in variables if len(dense) < len(variables) else ():
            if isinstance(variable.gradient, SparseRows):
                _run_on_rows(formula, shared, names, variable, variable.gradient)
    finally:
        state.recording = recording


def _run_on_rows(
    formula: Formula, shared: Mapping[str, Any], names: Sequence[str], variable: Variable, gradient: SparseRows
) -> None:
    if gradient.shape != variable.weight._spec.shape:
        raise MXNetError(f"a gradient of shape {gradient.shape} cannot update a weight {variable.weight._spec.shape}")
    with gathered(gradient, [variable.weight, *variable.states]) as (values, weight, *states):
        _run(formula, shared, names, [variable._replace(weight=weight, gradient=values, states=states)])


def _run(formula: Formula, shared: Mapping[str, Any], names: Sequence[str], variables: Sequence[Variable]) -> None:
    switches = {name: value for name, value in shared.items() if value is None or isinstance(value, (bool, np.bool_))}
    common = [name for name in shared if name not in switches]
    numbers = [shared[name] for name in common]
    arrays: list[Any] = []
    layout = []
    for weight, gradient, states, has_master, own in variables:
        arrays += (weight, gradient, *states)
        numbers += own
        layout.append((len(states), has_master))
    key: Hashable = (formula, *switches.items(), *common, *names, *layout, *[array._spec for array in arrays])
    program = _programs.get(key) or _programs.fill(
        key, lambda: _trace(formula, switches, common, names, layout, arrays)
    )
    program(arrays, [np.array(numbers, float64)], Array)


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
    positions = iter(range(numbers.size))

    def next_number() -> Tensor:

        number = p.reshape(p.slice_axis(numbers, 0, next(positions), 1), ())
        number.weak = True
        return number

    updates: dict[int, Tensor] = {}
    with tracing(trace), attributed_to(Origin(label)):
        shared, start = {name: next_number() for name in common}, 0
        for count, has_master in layout:
            weight, gradient, *states = inputs[start : start + 2 + count]
            own = {name: next_number() for name in names}
            stepped = step(formula, weight, gradient, states, has_master, **switches, **shared, **own)
            updates[start] = stepped.weight
            updates.update(enumerate(stepped.states, start + 2))
            start += 2 + count
    device = arrays[0]._spec.device
    return Program(
        inputs, [], device, scalars=[numbers], key=trace.key, updates=updates, threshold=GRAPH_THRESHOLD, label=label
    )
