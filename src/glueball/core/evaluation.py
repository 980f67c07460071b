"""Evaluating a graph without a back end: for portable loops and branches, and for values that shape one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core.graph import Graph
from glueball.core.primitives.custom import marked_value
from glueball.core.tensor import Tensor


def without_markers(graph: Graph) -> Graph:
    """The graph without its gradient markers, and without what only they refer to."""
    return graph.rewrite(lambda node, inputs: marked_value(node.with_inputs(inputs)))


def evaluate_graph(graph: Graph, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs of a graph without markers. They may share memory with the inputs."""
    values: dict[Tensor, Any] = dict(zip(graph.inputs, arrays))
    for node in graph.nodes:
        assert node.primitive.evaluate is not None
        values[node] = node.primitive.evaluate(*[values[source] for source in node.inputs], **node.params)
    return [values[output] for output in graph.outputs]
