"""What every operator that owns a subgraph needs: to lower it as a function of its inputs, and to infer through it."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, is_known
from glueball.core.graph import Graph
from glueball.core.tensor import Tensor, Type, placeholder
from glueball.graph.inference import Inference
from glueball.graph.lowering import lower
from glueball.graph.node import Entry, Subgraph, post_order
from glueball.ops import context


def _parse_subgraphs(value: Any) -> tuple[Subgraph, ...]:
    if not (isinstance(value, tuple) and all(isinstance(one, Subgraph) for one in value)):
        raise ValueError("made by mx.sym.contrib.foreach, while_loop or cond")
    return value


Subgraphs: TypeAlias = Annotated[tuple[Subgraph, ...], _parse_subgraphs]


def _check_wiring(subgraph: Subgraph, sources: Sequence[int], input_count: int) -> None:
    fits = len(sources) == len(subgraph.inputs) and all(0 <= source < input_count for source in sources)
    require(fits, f"the locations {tuple(sources)} do not fit a subgraph with {len(subgraph.inputs)} inputs")


class InnerGraph:
    """A subgraph, lowered once, as a function of its owner's inputs. `sources` says which of them it takes."""

    def __init__(self, subgraph: Subgraph, sources: Sequence[int], types: Sequence[Type]) -> None:
        _check_wiring(subgraph, sources, len(types))
        for node in post_order(subgraph.heads):
            measured = node.operator is not None and node.operator.measure
            require(not measured, f"{node!r} has a shape that depends on values, which a loop or branch cannot hold")
        inputs, trace = [placeholder(*types[source]) for source in sources], context.nested_trace()
        lowered = lower(subgraph.heads, dict(zip(subgraph.inputs, inputs)), trace)
        # There is no waiting for the backward pass in here, so BatchNorm's statistics move with each forward step.
        updates = lowered.updates | {node: late.value for node, late in lowered.deferred.items()}
        changes = {source: updates[node] for node, source in zip(subgraph.inputs, sources) if node in updates}
        self.sources, self.changed, self.is_random = sources, list(changes), trace.key is not None
        key = [] if trace.key is None else [trace.key]
        self.graph = Graph([*inputs, *key], [*lowered.outputs, *map(p.stop_gradient, changes.values())])

    def __call__(self, values: dict[int, Tensor], key: Sequence[Tensor], iteration: Tensor | int = 0) -> list[Tensor]:
        """The outputs. What the subgraph mutates is replaced in `values`."""
        own_key = [p.derive_key(key[0], iteration)] if self.is_random else []
        results = self.graph.inline([*(values[source] for source in self.sources), *own_key])
        count = len(results) - len(self.changed)
        values.update(zip(self.changed, results[count:]))
        return results[:count]


def infer_inputs(
    subgraph: Subgraph, sources: Sequence[int], shapes: Sequence[Shape | None], carried: Sequence[int] = ()
) -> dict[int, Any]:
    """What a subgraph tells of its owner's input shapes. Its last outputs are new values for the inputs `carried`."""
    _check_wiring(subgraph, sources, len(shapes))
    if all(shape is not None and is_known(*shape) for shape in shapes):
        return {}
    found = Inference(subgraph.heads, context.mode())
    variable_of = dict(zip(sources, map(Entry, subgraph.inputs)))
    for source, head in zip(reversed(carried), reversed(subgraph.heads)):
        if source in variable_of:
            found.tie(variable_of[source], head)
    given = {node: shapes[source] for node, source in zip(subgraph.inputs, sources) if shapes[source] is not None}
    found.solve(given, {}, with_dtypes=False)
    return {source: found.shapes[entry] for source, entry in variable_of.items() if entry in found.shapes}
