"""Nodes of the operator graph, and walks over it."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from glueball.ops import Attributes, Operator, find_operator
from glueball.ops.attributes import to_text

# Users write these annotations bare, and graphs keep them between double underscores.
HIDDEN_KEYS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")


# Nodes are numbered as they are made, which is how a loop tells its body from what was there before.
next_serial = itertools.count().__next__


def stored_key(key: str) -> str:
    return f"__{key}__" if key in HIDDEN_KEYS else key


def is_annotation(key: str) -> bool:
    return key.startswith("__") and key.endswith("__")


def is_attribute(operator: Operator, key: str) -> bool:
    if key in operator.attributes or key == operator.count_attribute:
        return True
    return operator.takes_any_attribute and not is_annotation(key)


class Entry(NamedTuple):
    """One output of a node."""

    node: "Node"
    output: int = 0

    @property
    def name(self) -> str:
        return self.node.output_name(self.output)


class Subgraph:
    """A graph that a node owns, such as a loop's body. Its inputs are its variables, in `post_order`."""

    __slots__ = ("heads", "inputs")

    def __init__(self, heads: Sequence[Entry]) -> None:
        self.heads = list(heads)
        self.inputs = variables(heads)


class Node:
    """A variable (without an operator) or one use of an operator.

    `attrs` holds text, as saved graphs do: the operator's attributes and annotations such as `__lr_mult__`.
    """

    __slots__ = (
        "__weakref__",
        "_output_names",
        "_parsed",
        "attrs",
        "inputs",
        "name",
        "operator",
        "serial",
        "subgraphs",
    )

    def __init__(
        self,
        operator: Operator | None,
        name: str,
        attrs: Mapping[str, str] | None = None,
        inputs: Sequence[Entry] = (),
        subgraphs: Sequence[Subgraph] = (),
    ) -> None:
        self.operator = operator
        self.name = name
        self.attrs = dict(attrs or {})
        self.inputs = list(inputs)
        self.subgraphs = tuple(subgraphs)
        self.serial = next_serial()
        self._parsed: Attributes | None = None
        self._output_names: Sequence[str] | None = None

    @property
    def given(self) -> dict[str, Any]:
        """What the operator is called with: the attributes without the annotations, and the subgraphs."""
        operator = self.operator
        if operator is None:
            return {}
        given: dict[str, Any] = {key: text for key, text in self.attrs.items() if is_attribute(operator, key)}
        return given | {"subgraphs": self.subgraphs} if self.subgraphs else given

    @property
    def parsed(self) -> Attributes:
        if self._parsed is None:
            self._parsed = self.operator.parse(self.given) if self.operator else Attributes()
        return self._parsed

    def set_attrs(self, attrs: Mapping[str, str]) -> None:
        self.attrs.update(attrs)
        self._parsed = self._output_names = None

    def with_inputs(self, inputs: Sequence[Entry]) -> "Node":
        twin = Node(self.operator, self.name, self.attrs, inputs, self.subgraphs)
        twin._parsed = self._parsed
        return twin

    def input_names(self) -> Sequence[str]:
        return self.operator.input_names(self.parsed, len(self.inputs)) if self.operator else ()

    def _suffixes(self) -> Sequence[str]:
        if self._output_names is None:
            self._output_names = self.operator.output_names(self.parsed) if self.operator else [""]
        return self._output_names

    def output_count(self) -> int:
        """Without building the names, of which a damaged file may claim millions."""
        outputs = self.operator.outputs if self.operator else 1
        outputs = outputs(self.parsed) if callable(outputs) else outputs
        return outputs if isinstance(outputs, int) else len(outputs)

    def output_name(self, index: int) -> str:
        return f"{self.name}_{self._suffixes()[index]}" if self.operator else self.name

    def output_names(self) -> list[str]:
        return [self.output_name(index) for index in range(len(self._suffixes()))]

    def outputs(self) -> list[Entry]:
        return [Entry(self, index) for index in range(self.output_count())]

    def mutated_positions(self) -> list[int]:
        mutated = set(self.operator.mutated_inputs(self.parsed)) if self.operator else ()
        return [position for position, name in enumerate(self.input_names()) if name in mutated] if mutated else []

    def __repr__(self) -> str:
        return f"<{self.operator.name if self.operator else 'variable'} {self.name}>"


def new_node(operator: str, name: str, *inputs: Entry, **attributes: Any) -> Node:
    """A node for a pass to add, from its operator's name and its attributes as Python values."""
    return Node(find_operator(operator), name, {key: to_text(value) for key, value in attributes.items()}, inputs)


def post_order(heads: Iterable[Entry], within: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node after its inputs, depth first and left to right. Arguments and saved nodes have this order.

    The walk does not enter nodes for which `within` is false.
    """
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(None, iter(heads))]
    while stack:
        for source, _ in stack[-1][1]:
            if source not in seen and (within is None or within(source)):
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
            copies[node] = node.with_inputs([copied(entry) for entry in node.inputs])
    return [copied(entry) for entry in heads]
