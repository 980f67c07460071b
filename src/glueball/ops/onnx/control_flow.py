"""Branches and loops. A branch is chosen and a loop unrolled while they are traced, so shapes may differ in them."""

from collections.abc import Callable, Sequence
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, int64
from glueball.core.errors import require
from glueball.core.extents import normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import Value, rule, value_of

Subgraph = Callable[[Sequence[Tensor]], list[Tensor]]

_MOST_ROUNDS = 100_000


def stacked(items: Sequence[Tensor], axis: int) -> Tensor:
    axis = normalize_axis(axis, items[0].ndim + 1)
    return p.concatenate([p.expand_dims(item, axis) for item in items], axis)


@rule("If")
def _if(condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Tensor]:
    return (then_branch if condition.item() else else_branch)([])


@rule("Loop")
def _loop(limit: Value = None, condition: Value = None, *initial: Tensor, body: Subgraph) -> list[Tensor]:
    def round_(index: int, carries: Sequence[Tensor]) -> list[Tensor]:
        return body([p.constant(index, int64), p.constant(True, boolean), *carries])

    carries, count = list(initial), len(initial)
    rows: list[list[Tensor]] = []
    goes_on = condition is None or condition.item()
    while goes_on and (limit is None or len(rows) < limit.item()):
        require(len(rows) < _MOST_ROUNDS, f"it has not ended after {_MOST_ROUNDS} rounds")
        verdict, *results = round_(len(rows), carries)
        carries, goes_on = results[:count], condition is None or value_of(verdict).item()
        rows.append(results[count:])
    if not rows:
        return [*carries, *(p.full((0, *x.shape), 0, x.dtype) for x in round_(0, carries)[1 + count :])]
    return [*carries, *(stacked(column, 0) for column in zip(*rows))]


@rule("Scan", first_opset=9)
def _scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
    outputs: int,
) -> list[Tensor]:
    count, zeros = len(inputs) - num_scan_inputs, [0] * (len(inputs) + outputs)
    carries, sequences = list(inputs[:count]), []
    for x, axis, backwards in zip(inputs[count:], scan_input_axes or zeros, scan_input_directions or zeros):
        sequences.append(p.move_axis(p.flip(x, axis) if backwards else x, axis, 0))
    require(sequences[0].shape[0] != 0, "an empty sequence is not supported")
    rows = []
    for index in range(int(sequences[0].shape[0])):
        results = body([*carries, *(p.squeeze(p.slice_axis(x, 0, index, 1), 0) for x in sequences)])
        carries = results[:count]
        rows.append(results[count:])
    columns = zip(zip(*rows), scan_output_axes or zeros, scan_output_directions or zeros)
    return [*carries, *(stacked(items[::-1] if backwards else items, axis) for items, axis, backwards in columns)]
