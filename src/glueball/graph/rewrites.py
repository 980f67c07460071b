"""Passes that give a changed copy of an operator graph."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from glueball.graph.node import Entry, Node, Subgraph, new_node, post_order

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


def detached(
    members: Iterable[Node], heads: Sequence[Entry], variable_for: Callable[[Entry], Node]
) -> tuple[Subgraph, list[Entry]]:
    """A copy of some operators, given in order, as a graph of its own; and the entry that each input stands for."""
    copies: dict[Node, Node] = {}
    stand_ins: dict[Entry, Node] = {}

    def copied(entry: Entry) -> Entry:
        if entry.node in copies:
            return Entry(copies[entry.node], entry.output)
        if entry not in stand_ins:
            stand_ins[entry] = variable_for(entry)
        return Entry(stand_ins[entry])

    for node in members:
        copies[node] = node.with_inputs(list(map(copied, node.inputs)))
    subgraph = Subgraph(list(map(copied, heads)))
    outer = {node: entry for entry, node in stand_ins.items()}
    return subgraph, [outer[node] for node in subgraph.inputs]


def cut(heads: Sequence[Entry], first_serial: int) -> tuple[Subgraph, list[Entry]]:
    """`detached`, for the operators made since `first_serial`. Variables keep their annotations."""

    def variable_for(entry: Entry) -> Node:
        return Node(None, entry.name, None if entry.node.operator else entry.node.attrs)

    members = post_order(heads, lambda node: node.operator is not None and node.serial >= first_serial)
    return detached(members, heads, variable_for)


def merge_equal_nodes(heads: Sequence[Entry], is_pure: Callable[[Node], bool]) -> list[Entry]:
    """Pure nodes with the same operator, attributes and inputs become one. Outputs that meet are kept apart."""
    known: dict[Hashable, list[Entry]] = {}

    def merged(node: Node, inputs: list[Entry]) -> list[Entry] | None:
        if node.operator is None or not is_pure(node):
            return None
        key = (node.operator, tuple(inputs), frozenset(node.attrs.items()), node.subgraphs)
        return known.get(key) or known.setdefault(key, node.with_inputs(inputs).outputs())

    distinct: dict[Entry, None] = {}
    for head in rewrite(heads, merged):
        copy = new_node("_copy", f"{head.node.name}_copy{len(distinct)}", head)
        distinct[Entry(copy) if head in distinct else head] = None
    return list(distinct)
