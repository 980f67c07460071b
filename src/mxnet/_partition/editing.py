"""The graph that a pass edits."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from glueball.graph.node import Entry, Node, post_order
from mxnet._frontend.symbolic import Heads
from mxnet._partition.views import NodeView, Types, symbol_of
from mxnet.base import MXNetError

if TYPE_CHECKING:
    from mxnet.symbol import Symbol


def _entry_of(value: Any) -> Entry:
    if not (isinstance(value, Heads) and len(value._heads) == 1):
        raise TypeError(f"expected a Symbol with one output, such as node.outputs[0], not {value!r}")
    return value._heads[0]


class EditedGraph:
    """`params` has the parameters' arrays by name. To add one, put it there and use `mx.sym.var` of that name.

    It changes the nodes that it is given, so those are a copy.
    """

    def __init__(self, heads: Sequence[Entry], params: dict[str, Any], types: Types) -> None:
        self.params, self._types = params, types
        self._root = Node(None, "the outputs", None, heads)  # reads the heads, which makes them like any other use
        self._readers: dict[Node, dict[Node, None]] = {}  # has a key for each node that the outputs need
        self._adopt(self._root)

    @property
    def nodes(self) -> list[NodeView]:
        """The operators as they are now, each after its inputs."""
        return [NodeView(node, self._types) for node in post_order(self._root.inputs) if node.operator]

    @property
    def outputs(self) -> list["Symbol"]:
        return [symbol_of([entry]) for entry in self._root.inputs]

    def producer(self, value: "Symbol") -> NodeView:
        return NodeView(_entry_of(value).node, self._types)

    def consumers(self, value: "Symbol") -> list[NodeView]:
        """The operators that read it."""
        return [NodeView(node, self._types) for node in self._reading(_entry_of(value)) if node is not self._root]

    def is_output(self, value: "Symbol") -> bool:
        return _entry_of(value) in self._root.inputs

    def replace(self, old: "Symbol", new: "Symbol") -> None:
        """Whatever read `old` reads `new`, which may itself be built on `old`. What nothing needs any more goes."""
        before, after = _entry_of(old), _entry_of(new)
        for reader in self._reading(before):
            reader.inputs = [after if entry == before else entry for entry in reader.inputs]
            self._adopt(reader)
            if all(source is not before.node for source, _ in reader.inputs):
                del self._readers[before.node][reader]
        self._release([before.node])

    def _reading(self, entry: Entry) -> list[Node]:
        return [node for node in self._readers.get(entry.node, ()) if entry in node.inputs]

    def _adopt(self, reader: Node) -> None:
        for node in (*post_order(reader.inputs, lambda node: node not in self._readers), reader):
            self._readers.setdefault(node, {})
            for source, _ in node.inputs:
                self._readers[source][node] = None

    def _release(self, candidates: Iterable[Node]) -> None:
        waiting = list(candidates)
        while waiting:
            node = waiting.pop()
            if self._readers.get(node) == {}:
                del self._readers[node]
                for source, _ in node.inputs:
                    self._readers[source].pop(node, None)
                    waiting.append(source)

    def _finished(self, title: str) -> list[Entry]:
        position = {node: index for index, node in enumerate(post_order(self._root.inputs))}
        for node, index in position.items():
            if any(position[source] >= index for source, _ in node.inputs):
                raise MXNetError(f"{title} made a cycle through {node.name!r}: a value was replaced by a later one")
        return self._root.inputs
