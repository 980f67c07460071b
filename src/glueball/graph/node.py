"""Nodes of the operator graph, and walks over it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from glueball.ops import Attributes, Operator


class Entry(NamedTuple):
    """One output of a node."""

    node: "Node"
    output: int = 0


class Node:
    """A variable (without an operator) or one use of an operator.

    `attrs` holds text, as saved graphs do: the operator's attributes and annotations such as `__lr_mult__`.
    """

    __slots__ = ("__weakref__", "_parsed", "attrs", "inputs", "name", "operator")

    def __init__(
        self, operator: Operator | None, name: str, attrs: Mapping[str, str] | None = None, inputs: Sequence[Entry] = ()
    ) -> None:
        self.operator = operator
        self.name = name
        self.attrs = dict(attrs or {})
        self.inputs = list(inputs)
        self._parsed: Attributes | None = None

    @property
    def parsed(self) -> Attributes:
        if self._parsed is None:
            self._parsed = self.operator.parse(self.attrs) if self.operator else Attributes()
        return self._parsed

    def set_attrs(self, attrs: Mapping[str, str]) -> None:
        self.attrs.update(attrs)
        self._parsed = None

    def input_names(self) -> Sequence[str]:
        return self.operator.input_names(self.parsed, len(self.inputs)) if self.operator else ()

    def output_names(self) -> list[str]:
        if self.operator is None:
            return [self.name]
        return [f"{self.name}_{suffix}" for suffix in self.operator.output_names(self.parsed)]

    def outputs(self) -> list[Entry]:
        return [Entry(self, index) for index in range(len(self.output_names()))]

    def mutated_positions(self) -> list[int]:
        mutated = self.operator.mutated_inputs(self.parsed) if self.operator else ()
        return [position for position, name in enumerate(self.input_names()) if name in mutated] if mutated else []

    def __repr__(self) -> str:
        return f"<{self.operator.name if self.operator else 'variable'} {self.name}>"


def post_order(heads: Iterable[Entry]) -> list[Node]:
    """Every node after its inputs, depth first and left to right. Arguments and saved nodes have this order."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(None, iter(heads))]
    while stack:
        for source, _ in stack[-1][1]:
            if source not in seen:
                seen.add(source)
                stack.append((source, iter(source.inputs)))  # type: ignore[arg-type]
                break
        else:
            if (finished := stack.pop()[0]) is not None:
                order.append(finished)
    return order


def variables(heads: Iterable[Entry]) -> list[Node]:
    return [node for node in post_order(heads) if node.operator is None]


def auxiliary_states(nodes: Iterable[Node]) -> set[Node]:
    """The variables that one of `nodes` mutates."""
    mutated = (node.inputs[position].node for node in nodes for position in node.mutated_positions())
    return {node for node in mutated if node.operator is None}


def substitute(heads: Sequence[Entry], replacements: Mapping[Node, Entry]) -> list[Entry]:
    """A copy of the graph in which some variables are replaced."""
    copies: dict[Node, Node] = {}

    def copied(entry: Entry) -> Entry:
        return replacements.get(entry.node) or Entry(copies[entry.node], entry.output)

    for node in post_order(heads):
        if node not in replacements:
            copies[node] = Node(node.operator, node.name, node.attrs, [copied(entry) for entry in node.inputs])
    return [copied(entry) for entry in heads]
