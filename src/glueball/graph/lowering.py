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
from glueball.ops.mixed_precision import Policy, trace_mixed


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


def lower(
    heads: Sequence[Entry], arguments: Mapping[Node, Tensor], trace: Trace, policy: Policy | None = None
) -> Lowered:
    """Trace the graph with a tensor for each variable, in mixed precision if there is a `policy`."""
    try:
        return _lower(heads, arguments, trace, None, policy)
    except _NeedsInference:
        shapes = {node: tensor.shape for node, tensor in arguments.items()}
        dtypes = {node: tensor.dtype for node, tensor in arguments.items()}
        inference = Inference(heads, trace.mode).solve(shapes, dtypes, with_dtypes=False)
        return _lower(heads, arguments, trace, inference, policy)


def _lower(
    heads: Sequence[Entry],
    arguments: Mapping[Node, Tensor],
    trace: Trace,
    inference: Inference | None,
    policy: Policy | None,
) -> Lowered:
    values: dict[Node, list[Tensor]] = {}
    updates: dict[Node, Tensor] = {}
    deferred: dict[Node, Deferred] = {}
    uses: dict[Node, dict[Node, list[Tensor]]] = {}  # of each deferred variable: the nodes, with their inputs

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
            attributes = node.parsed
            if not inputs and has_open_rank(node, trace.mode):
                if inference is None:
                    raise _NeedsInference
                attributes = inference.completed(node).parsed
            values[node], changes = trace_mixed(policy, node.operator, trace, inputs, attributes, node.name)
            if trace.translate:
                values[node] = trace.translate(trace, node, inputs, values[node])
            for position, value in changes.items():
                target = node.inputs[position].node
                if target.operator is None and late:
                    deferred[target] = Deferred(value, values[node][0])
                    uses.setdefault(target, {})[node] = inputs
                elif target.operator is None:
                    updates[target] = value
        for target, users in uses.items():
            if len(users) > 1:
                deferred[target] = deferred[target]._replace(
                    value=_moved_by_all(target, users, deferred[target], trace)
                )
    finally:
        trace.next_free_extent = outer
    return Lowered(values, [values[node][index] for node, index in heads], updates, deferred)


def _moved_by_all(target: Node, users: Mapping[Node, list[Tensor]], by_last: Deferred, trace: Trace) -> Tensor:
    """A layer that is used several times moves its statistics each time, in the order of the backward pass."""
    value = by_last.value
    for node in list(users)[-2::-1]:
        position = next(at for at in node.mutated_positions() if node.inputs[at].node is target)
        inputs = [value if at == position else tensor for at, tensor in enumerate(users[node])]
        assert node.operator is not None
        value = node.operator.trace(trace, inputs, node.parsed, node.name).updates[position]
    return value
