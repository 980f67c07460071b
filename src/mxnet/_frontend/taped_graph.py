"""What autograd recorded, as an operator graph."""

from collections.abc import Hashable
from operator import attrgetter
from typing import Any

from glueball.core.errors import MXNetError
from glueball.graph.node import Entry, Node
from glueball.runtime.array import Array
from glueball.runtime.dispatch import Call
from glueball.runtime.program import ProgramStep
from glueball.runtime.tape import Leaf, live_entry
from mxnet._frontend.symbolic import make_node


def _steps_behind(entry: Any) -> list[Any]:
    seen, pending = set(), [entry]
    while pending:
        step, _ = pending.pop()
        if not isinstance(step, Leaf) and step not in seen:
            seen.add(step)
            pending.extend(filter(None, step.sources))
    return sorted(seen, key=attrgetter("serial"))


def taped_graph(array: Array) -> Entry:
    """The operators that computed `array`. Variables become var0, var1 …, and other arrays null0, null1 …."""
    if live_entry(array) is None:
        raise MXNetError("the array has no recorded history: compute it inside autograd.record(), before backward")
    nodes: dict[Hashable, Node] = {}

    def entry_of(source: Any, value: Array) -> Entry:
        key, index = source or (id(value), 0)
        if key not in nodes:
            nodes[key] = Node(None, f"{'var' if source else 'null'}{len(nodes)}")
        return Entry(nodes[key], index)

    for step in _steps_behind(array._entry):
        call = step.derivative.program.label if isinstance(step, ProgramStep) and not step.released else None
        if not isinstance(call, Call):
            raise MXNetError("a Symbol cannot hold a Function, a hybridized block, a gradient or a released step")
        inputs = list(map(entry_of, step.sources, step.inputs))
        attributes = call.with_scalars(step.data[len(inputs) :])
        nodes[step] = make_node(call.operator, call.operator.name, inputs, {}, attributes)
    return entry_of(array._entry, array)
