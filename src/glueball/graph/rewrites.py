"""Passes that give a changed copy of an operator graph."""

from collections.abc import Callable, Sequence

from glueball.graph.node import Entry, Node, post_order

_AMP_CASTS = ("amp_cast", "amp_multicast")


def rewrite(heads: Sequence[Entry], rule: Callable[[Node, list[Entry]], Sequence[Entry] | None]) -> list[Entry]:
    """`rule(node, new_inputs)` gives what stands for the node's outputs, or None to keep the node."""
    new: dict[Node, Sequence[Entry]] = {}
    for node in post_order(heads):
        inputs = [new[source][index] for source, index in node.inputs]
        found = rule(node, inputs)
        new[node] = (node if inputs == node.inputs else node.with_inputs(inputs)).outputs() if found is None else found
    return [new[node][index] for node, index in heads]


def without_amp_casts(heads: Sequence[Entry]) -> list[Entry]:
    return rewrite(heads, lambda node, inputs: inputs if node.operator and node.operator.name in _AMP_CASTS else None)
