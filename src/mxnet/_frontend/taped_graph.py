"""What autograd recorded, as an operator graph."""

from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

from glueball.core.errors import MXNetError
from glueball.graph.node import Entry, Node, Subgraph, post_order, substitute
from glueball.ops import OPERATORS
from glueball.runtime.array import Array
from glueball.runtime.compiled_graph import GraphCall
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


def _outputs_of_graph(call: GraphCall, inputs: Sequence[Entry]) -> list[Entry]:
    given = dict(zip(call.variables, inputs, strict=True))
    operators = sum(node.operator is not None for node in post_order(call.heads))
    if call.inline_limit is None or operators <= call.inline_limit:
        return substitute(call.heads, given)
    # The node finds its inputs by name, and Gluon 2 calls many parameters just "weight".
    stand_ins = {node: Entry(Node(None, f"input{at}", node.attrs)) for at, node in enumerate(call.variables)}
    graph = Subgraph(substitute(call.heads, stand_ins))
    source_of = {stand_ins[node].node: entry for node, entry in given.items()}
    inputs = [source_of[node] for node in graph.inputs]
    return make_node(OPERATORS["_CachedOp"], "_CachedOp", inputs, {}, {"subgraphs": (graph,)}).outputs()


def taped_graph(array: Array) -> Entry:
    """The operators that computed `array`. Variables become var0, var1 …, and other arrays null0, null1 …."""
    if live_entry(array) is None:
        raise MXNetError("the array has no recorded history: compute it inside autograd.record(), before backward")
    outputs: dict[Hashable, list[Entry]] = {}

    def entry_of(source: Any, value: Array) -> Entry:
        key, index = source or (id(value), 0)
        if key not in outputs:
            outputs[key] = Node(None, f"{'var' if source else 'null'}{len(outputs)}").outputs()
        return outputs[key][index]

    for step in _steps_behind(array._entry):
        call = step.derivative.program.label if isinstance(step, ProgramStep) and not step.released else None
        if not isinstance(call, (Call, GraphCall)):
            raise MXNetError("a Symbol cannot hold a Function, a gradient or a released step")
        inputs = list(map(entry_of, step.sources, step.inputs))
        if isinstance(call, GraphCall):
            outputs[step] = _outputs_of_graph(call, inputs)
        else:
            attributes = call.with_scalars(step.data[len(inputs) :])
            outputs[step] = make_node(call.operator, call.operator.name, inputs, {}, attributes).outputs()
    return entry_of(array._entry, array)
