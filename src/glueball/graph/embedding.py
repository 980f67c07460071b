"""What the operators share that stand for a whole graph, whose variables, in order, are their inputs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from glueball.core.dtypes import DType
from glueball.core.errors import MXNetError, require
from glueball.core.extents import Shape
from glueball.core.tensor import Tensor
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, Subgraph, auxiliary_states, post_order, substitute
from glueball.graph.rewrites import rewrite
from glueball.graph.subgraphs import InnerGraph, infer_inputs
from glueball.ops import context
from glueball.ops.record import Updated


def only(subgraphs: Sequence[Subgraph]) -> Subgraph:
    require(len(subgraphs) == 1, f"it needs one subgraph, not {len(subgraphs)}")
    return subgraphs[0]


def rules_of(graph_of: Callable[[Any], Subgraph] = lambda at: only(at.subgraphs)) -> dict[str, Any]:
    """The fields of such an operator's record. `graph_of(at)` finds the graph among its attributes."""

    def sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
        graph = graph_of(at)
        sized = infer_inputs(graph, range(len(shapes)), shapes)
        return {graph.inputs[index].name: shape for index, shape in sized.items()}

    return {
        "inputs": lambda at: [node.name for node in graph_of(at).inputs],
        "outputs": lambda at: len(graph_of(at).heads),
        "mutates": lambda at: [node.name for node in auxiliary_states(post_order(graph_of(at).heads))],
        "sizes": sizes,
        "dtypes": lambda at, first: _input_dtypes(graph_of(at), first),
    }


@functools.lru_cache(64)
def _input_dtypes(graph: Subgraph, first: DType) -> dict[str, DType]:
    """Weights after a cast, and statistics beside float16 data, do not have the first input's dtype."""
    try:
        found = Inference(graph.heads, context.Mode()).solve({}, {})
        found.default_dtypes(first)
    except MXNetError:
        return {}  # it was only a guess, and tracing reports a real fault
    return {node.name: found.dtypes[Entry(node)] for node in graph.inputs}


def run_inline(graph: Subgraph, data: Sequence[Tensor]) -> Updated:
    inner = InnerGraph(graph, range(len(data)), [x.type for x in data])
    values = dict(enumerate(data))
    outputs = inner(values, [context.random_key()] if inner.is_random else [])
    return Updated(outputs, {at: values[at] for at in inner.changed})


def is_embedding(node: Node) -> bool:
    """Whether the node means just what its one subgraph does. Loops take theirs many times, and count their inputs."""
    return len(node.subgraphs) == 1 and not (
        hasattr(node.parsed, "num_args") or getattr(node.parsed, "quantized", False)
    )


def unpacked(heads: Sequence[Entry], chosen: Callable[[Node], bool] = is_embedding) -> list[Entry]:
    """The graph with each chosen node replaced by the operators of its subgraph."""

    def contents(node: Node, inputs: list[Entry]) -> list[Entry] | None:
        if not chosen(node):
            return None
        graph = only(node.subgraphs)
        return substitute(unpacked(graph.heads, chosen), dict(zip(graph.inputs, inputs, strict=True)))

    return rewrite(heads, contents)
