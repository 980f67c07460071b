"""From the operator graph to the primitive graph: run every body on abstract tensors."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from glueball.core.errors import MXNetError
from glueball.core.extents import UnknownExtent, is_known
from glueball.core.tensor import Tensor
from glueball.graph.inference import Inference, has_open_rank
from glueball.graph.node import Entry, Node, post_order
from glueball.ops.context import Trace


class Deferred(NamedTuple):
    """A new value for an input, to be written when a gradient passes through `witness`."""

    value: Tensor
    witness: Tensor


class Lowered(NamedTuple):
    values: dict[Node, list[Tensor]]  # every node's outputs
    outputs: list[Tensor]
    updates: dict[Node, Tensor]
    deferred: dict[Node, Deferred]


class _NeedsInference(Exception):
    """A body asked for a free extent, which only its consumers can tell."""


def lower(heads: Sequence[Entry], arguments: Mapping[Node, Tensor], trace: Trace) -> Lowered:
    """Trace the graph with a tensor for each variable."""
    try:
        return _lower(heads, arguments, trace, None)
    except _NeedsInference:
        shapes = {node: tensor.shape for node, tensor in arguments.items()}
        dtypes = {node: tensor.dtype for node, tensor in arguments.items()}
        inference = Inference(heads, trace.mode).solve(shapes, dtypes, with_dtypes=False)
        return _lower(heads, arguments, trace, inference)


def _lower(
    heads: Sequence[Entry],
    arguments: Mapping[Node, Tensor],
    trace: Trace,
    inference: Inference | None,
) -> Lowered:
    values: dict[Node, list[Tensor]] = {}
    updates: dict[Node, Tensor] = {}
    deferred: dict[Node, Deferred] = {}

    def next_free_extent() -> int:
        if inference is None:
            raise _NeedsInference
        extent = inference.free_extents.get(node, {}).get(next(asked))
        if extent is None and not all(is_known(*tensor.shape) for tensor in arguments.values()):
            raise UnknownExtent(node.name)  # a subgraph whose owner is still being inferred
        if extent is None:
            raise MXNetError("its shape is incomplete, and nothing that uses it completes it")
        return extent

    outer, trace.next_free_extent = trace.next_free_extent, next_free_extent
    try:
        for node in post_order(heads):
            if node.operator is None:
                values[node] = [arguments[node]]
                continue
            asked = itertools.count()
            inputs = [updates.get(source, values[source][index]) for source, index in node.inputs]
            late = node.operator.mutates_in == "backward"
            if late and trace.mode.training:
                # A layer that is used twice moves its statistics twice.
                for position in node.mutated_positions():
                    if node.inputs[position].node in deferred:
                        inputs[position] = deferred[node.inputs[position].node].value
            attributes = node.parsed
            if not inputs and has_open_rank(node, trace.mode):
                if inference is None:
                    raise _NeedsInference
                attributes = inference.completed(node).parsed
            values[node], changes = node.operator.trace(trace, inputs, attributes, node.name)
            for position, value in changes.items():
                target = node.inputs[position].node
                if target.operator is None and late:
                    deferred[target] = Deferred(value, values[node][0])
                elif target.operator is None:
                    updates[target] = value
    finally:
        trace.next_free_extent = outer
    return Lowered(values, [values[node][index] for node, index in heads], updates, deferred)
