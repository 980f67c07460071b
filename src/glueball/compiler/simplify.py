"""Exact local rewrites: drop gradient markers, fold constants, merge equal nodes and collapse views.

None of them changes a result's bits, apart from small powers becoming products.
"""

from collections.abc import Callable, Hashable

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import MXNetError
from glueball.core.extents import is_known
from glueball.core.graph import Graph
from glueball.core.primitives import elementwise as e
from glueball.core.primitives.custom import STOP_GRADIENT, marked_value
from glueball.core.primitives.effects import calls_host
from glueball.core.primitives.leaves import value_of
from glueball.core.primitives.movement import BROADCAST, CONCATENATE, RESHAPE, SLICE, TRANSPOSE
from glueball.core.tensor import SELECT, Kind, Primitive, Tensor

Rule = Callable[[Tensor], Tensor | None]


def simplify(graph: Graph) -> Graph:
    known: dict[Hashable, Tensor] = {}

    def canonical(node: Tensor, inputs: list[Tensor]) -> Tensor:
        """Apply the rules to `node` and to whatever they build, which is only ever a few nodes deep."""
        key = (node.primitive, *inputs, *node.params.values())
        found = known.get(key)
        if found is None:
            found = node.with_inputs(inputs)
            for rule in _RULES.get(node.primitive, ()) + _KIND_RULES.get(node.kind, ()):
                if (replacement := rule(found)) is not None:
                    found = settled(replacement)
                    break
            done.add(found)
            if not calls_host(node):
                known[key] = found
        return found

    def settled(node: Tensor) -> Tensor:
        return node if node in done else canonical(node, [settled(source) for source in node.inputs])

    done = set(graph.inputs)
    return graph.rewrite(canonical)


def _scalar(tensor: Tensor) -> float | None:
    value = value_of(tensor) if not tensor.shape else None
    return None if value is None else value.item()


def _fold_constants(node: Tensor) -> Tensor | None:
    values = [value_of(source) for source in node.inputs]
    if node.primitive is BROADCAST or node.primitive.evaluate is None or any(value is None for value in values):
        return None
    try:
        with np.errstate(all="ignore"):
            return p.constant(np.asarray(node.primitive.evaluate(*values, **node.params)), node.dtype)
    except MXNetError:
        return None  # it is raised when the graph runs


def _strip_broadcasts(node: Tensor) -> Tensor | None:
    """Element-wise primitives broadcast by themselves, so compute on the small operands and grow the result."""
    inputs = [source.inputs[0] if source.primitive is BROADCAST else source for source in node.inputs]
    inputs = [p.reshape(x, ()) if x.shape and x.size == 1 and value_of(x) is not None else x for x in inputs]
    if all(a is b for a, b in zip(inputs, node.inputs)):
        return None
    return p.broadcast_to(node.primitive.bind(*inputs, **node.params), node.shape)


def _drop_unit_factor(node: Tensor) -> Tensor | None:
    a, b = node.inputs
    if _scalar(b) == 1:
        return a
    return b if _scalar(a) == 1 and node.primitive is e.multiply else None


def _expand_small_power(node: Tensor) -> Tensor | None:
    base, exponent = node.inputs[0], _scalar(node.inputs[1])
    if exponent == 1:
        return base
    if exponent in (2, 3, 4):
        square = base * base
        return square if exponent == 2 else square * (base if exponent == 3 else square)
    return None


def _drop_idle_cast(node: Tensor) -> Tensor | None:
    [source] = node.inputs
    if source.dtype == node.dtype:
        return source
    if source.primitive is e.CAST and source.params["implicit"] and source.inputs[0].dtype == node.dtype:
        return source.inputs[0]
    return None


def _merge_reshapes(node: Tensor) -> Tensor | None:
    [source] = node.inputs
    if source.primitive is RESHAPE:
        return p.reshape(source.inputs[0], node.shape)
    if source.primitive is BROADCAST and source.inputs[0].size == 1:
        return p.broadcast_to(p.reshape(source.inputs[0], ()), node.shape)
    return None


def _merge_transposes(node: Tensor) -> Tensor | None:
    [source] = node.inputs
    if source.primitive is not TRANSPOSE:
        return None
    return p.transpose(source.inputs[0], [source.params["axes"][axis] for axis in node.params["axes"]])


def _merge_broadcasts(node: Tensor) -> Tensor | None:
    [source] = node.inputs
    return p.broadcast_to(source.inputs[0], node.shape) if source.primitive is BROADCAST else None


def _slice_one_part(node: Tensor) -> Tensor | None:
    """A slice of a concatenation that lies in one of its parts, as a recurrent layer's weights do."""
    [source], starts, steps = node.inputs, list(node.params["starts"]), node.params["steps"]
    if source.primitive is not CONCATENATE or not is_known(*source.shape, *starts, *node.shape) or 0 in node.shape:
        return None
    axis = source.params["axis"]
    reach = (node.shape[axis] - 1) * steps[axis]
    for part in source.inputs:
        if 0 <= starts[axis] < part.shape[axis] and 0 <= starts[axis] + reach < part.shape[axis]:
            return p.strided_slice(part, starts, node.shape, steps)
        starts[axis] -= part.shape[axis]
    return None


_RULES: dict[Primitive, tuple[Rule, ...]] = {
    SLICE: (_slice_one_part,),
    STOP_GRADIENT: (marked_value,),
    SELECT: (marked_value,),
    e.multiply: (_drop_unit_factor,),
    e.divide: (_drop_unit_factor,),
    e.power: (_expand_small_power,),
    e.CAST: (_drop_idle_cast,),
    RESHAPE: (_merge_reshapes,),
    TRANSPOSE: (_merge_transposes,),
    BROADCAST: (_merge_broadcasts,),
}
_KIND_RULES: dict[Kind, tuple[Rule, ...]] = {
    Kind.ELEMENTWISE: (_fold_constants, _strip_broadcasts),
    Kind.VIEW: (_fold_constants,),
}
