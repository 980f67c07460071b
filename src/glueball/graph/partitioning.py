"""Gathers chosen operators into subgraphs, with the cycle-safe grouping that fusion uses."""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from glueball.core.grouping import Grouping
from glueball.graph.node import Entry, Node, Subgraph, post_order
from glueball.graph.rewrites import detached
from glueball.ops.context import Mode
from glueball.ops.nn.shared_statistics import spans_devices

_PLACE = "__ctx_group__"


class Part(NamedTuple):
    """Connected operators as a graph of their own, and what its inputs and outputs are in the whole graph."""

    subgraph: Subgraph
    inputs: list[Entry]
    outputs: list[Entry]


def can_move(node: Node, mode: Mode) -> bool:
    """Whether the node means the same inside a subgraph, which is planned whole and knows nothing of what follows."""
    operator = node.operator
    if operator is None or operator.measure or spans_devices(operator.name, node.parsed):
        return False
    if operator.mutates_in == "forward" and not node.subgraphs and node.mutated_positions():
        return False  # readers of its target depend on the order of the whole graph
    shape = None if node.inputs else getattr(node.parsed, "shape", None)
    return shape is None or (-1 not in shape if mode.np_shape else bool(shape) and 0 not in shape)


def unused_name(name: str, taken: set[str]) -> str:
    """`name`, with a number if need be. It is taken from now on."""
    numbered = (f"{name}{number}" for number in itertools.count(1))
    found = next(one for one in itertools.chain([name], numbered) if one not in taken)
    taken.add(found)
    return found


def _groups(nodes: Sequence[Node], chosen: Collection[Node]) -> list[list[Node]]:
    """Every node in one group, and the groups in an order in which they can run."""
    grouping: Grouping[Node] = Grouping()
    for node in nodes:
        grouping.add(node, (source for source, _ in node.inputs))
        for source, _ in node.inputs if node in chosen else ():
            first, second = grouping.group_of[source], grouping.group_of[node]
            if source in chosen and first is not second and source.attrs.get(_PLACE) == node.attrs.get(_PLACE):
                grouping.merge(first, second)  # if it is refused, they stay apart
    return [group.members for group in grouping.schedule()]


def _part(members: Iterable[Node], outputs: list[Entry]) -> Part:
    names: set[str] = set()
    return Part(*detached(members, outputs, lambda entry: Node(None, unused_name(entry.name, names))), outputs)


def partition(heads: Sequence[Entry], chosen: Collection[Node], wrap: Callable[[Part], Node | None]) -> list[Entry]:
    """A graph over the same variables, in which each connected group of chosen nodes has become one.

    `wrap(part)` makes that node, which then gets its inputs and subgraph; or it gives None to leave the group as it is.
    """
    groups = _groups(post_order(heads), chosen)
    number = {node: index for index, members in enumerate(groups) for node in members}
    leaving = {*heads, *(entry for node in number for entry in node.inputs if number[entry.node] != number[node])}
    new: dict[Entry, Entry] = {}
    for members in groups:
        if members[0] in chosen:
            part = _part(members, [entry for node in members for entry in node.outputs() if entry in leaving])
            if (made := wrap(part)) is not None:
                place = {key: text for key, text in members[0].attrs.items() if key == _PLACE}
                inputs = [new[entry] for entry in part.inputs]
                whole = Node(made.operator, made.name, made.attrs | place, inputs, [part.subgraph])
                new.update(zip(part.outputs, whole.outputs(), strict=True))
                continue
        for node in members:
            kept = node.with_inputs([new[entry] for entry in node.inputs]) if node.operator else node
            new.update(zip(node.outputs(), kept.outputs()))
    return [new[head] for head in heads]
