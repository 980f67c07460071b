"""`_CachedOp`: a whole graph as one operator. It may come as JSON text, which is why it is registered here."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

from glueball.core.errors import require
from glueball.core.extents import Shape
from glueball.core.tensor import Tensor
from glueball.formats import symbol_json
from glueball.graph.control_flow import Routine, Subgraphs, infer_inputs
from glueball.graph.node import Subgraph, auxiliary_states, post_order
from glueball.ops import context
from glueball.ops.record import Updated, operator


@functools.lru_cache(16)
def _parse_graph(text: str) -> Subgraph:
    return Subgraph(symbol_json.loads(str(text), False, "the subgraph of _CachedOp"))


def _graph(subgraph: Subgraph | None, subgraphs: Sequence[Subgraph]) -> Subgraph:
    found = subgraphs or ([] if subgraph is None else [subgraph])
    require(len(found) == 1, "_CachedOp needs one subgraph")
    return found[0]


def _input_names(at: Any) -> list[str]:
    return [node.name for node in _graph(at.subgraph, at.subgraphs).inputs]


def _states(at: Any) -> list[str]:
    return [node.name for node in auxiliary_states(post_order(_graph(at.subgraph, at.subgraphs).heads))]


def _sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
    graph = _graph(at.subgraph, at.subgraphs)
    return {graph.inputs[index].name: shape for index, shape in infer_inputs(graph, range(len(shapes)), shapes).items()}


@operator(
    "_CachedOp",
    "_CachedOpThreadSafe",
    inputs=_input_names,
    outputs=lambda at: len(_graph(at.subgraph, at.subgraphs).heads),
    mutates=_states,
    sizes=_sizes,
)
def cached_op(
    *data: Tensor,
    subgraph: Annotated[Subgraph, _parse_graph] | None = None,
    subgraphs: Subgraphs = (),
    static_alloc: bool = False,
    static_shape: bool = False,
) -> Updated:
    """The outputs of a graph whose variables, in order, are these inputs. The two flags are tuning hints."""
    routine = Routine(_graph(subgraph, subgraphs), range(len(data)), [x.type for x in data])
    values = dict(enumerate(data))
    outputs = routine(values, [context.random_key()] if routine.is_random else [])
    return Updated(outputs, {at: values[at] for at in routine.changed})
