"""Storage types on the operator graph, and running a graph in which some values are sparse."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from glueball.graph.node import Entry, Node, post_order
from glueball.graph.rewrites import detached, rewrite
from glueball.runtime import postponed
from glueball.runtime.array import Array, Spec
from glueball.runtime.compiled_graph import CompiledGraph, unshared
from glueball.runtime.program import Program
from glueball.runtime.sparse.arrays import DENSE, ROWS, possible_stype
from glueball.runtime.sparse.forms import Form, form_for, is_dense
from glueball.runtime.state import state


class StorageTypes:
    """The storage type of every value of a graph, from those of its variables. One that is not given is dense."""

    def __init__(self, heads: Sequence[Entry], given: Mapping[Node, str]) -> None:
        self.heads, self.nodes = heads, post_order(heads)
        self.forms: dict[Node, Form] = {}
        self._found = dict(given)
        for node in self.nodes:
            if node.operator and (form := form_for(node.operator, node.parsed, list(map(self.of, node.inputs)))):
                self.forms[node], self._found[node] = form, form.stype

    def of(self, entry: Entry) -> str:
        return self._found.get(entry.node, DENSE)

    def touches_sparse(self, node: Node) -> bool:
        return not is_dense(self.of(Entry(node)), *map(self.of, node.inputs))

    def of_gradients(self) -> dict[Node, str]:
        """A node's gradient is row-sparse if every use of the node gives it rows."""
        found = dict.fromkeys((entry.node for entry in self.heads), DENSE)
        for node in reversed(self.nodes):
            form = self.forms.get(node, Form(DENSE))
            for position, (source, _) in enumerate(node.inputs):
                gives_rows = position in form.rows_for or (form.passes_rows and found[node] == ROWS)
                found[source] = ROWS if gives_rows and found.get(source) != DENSE else DENSE
        return found


class SplitGraph:
    """Stands where a graph's `Program` would, for one signature.

    The operators that touch sparse values run one by one, with all that they need. The rest, which in most networks
    is everything after the first layer, is compiled as any dense graph is.
    """

    def __init__(self, whole: CompiledGraph, arrays: Sequence[Array], dense: Program) -> None:
        self._dense = dense
        sized = whole.sized_nodes(arrays)
        heads = rewrite(whole.heads, lambda node, inputs: sized[node].outputs() if node in sized else None)
        types = StorageTypes(heads, {node: array._stype for node, array in zip(whole.variables, arrays)})
        self.specs = [
            Spec.of(x.shape, x.dtype, x.device, possible_stype(types.of(head), x.shape))
            for x, head in zip(dense.specs, heads)
        ]
        early = set(post_order(Entry(node) for node in types.nodes if types.touches_sparse(node)))
        self._is_late = [head.node not in early for head in heads]

        members = [node for node in types.nodes if node.operator is not None and node not in early]
        late_heads = [head for head in heads if head.node not in early]
        late, crossing = detached(members, late_heads, lambda entry: Node(None, entry.name))
        parameters = {whole.variables[position] for position in whole.stable}
        stable = [position for position, entry in enumerate(crossing) if entry.node in parameters]
        self._late = CompiledGraph(late.heads, late.inputs, stable)
        self._early = CompiledGraph([*crossing, *(head for head in heads if head.node in early)], whole.variables)

    def __call__(self, arrays: Sequence[Array], scalars: Any, cls: Any, out: Sequence[Array] | None = None) -> Any:
        device, count = self._dense.device, len(self._late.variables)
        found = self._early.head_values(arrays, cls, None, device)
        early = iter(unshared(self._early.heads[count:], found[count:], cls))
        late = iter(self._late(found[:count], cls, None, device) if self._late.heads else ())
        results = [next(late if is_late else early) for is_late in self._is_late]
        for target, result in zip(self._dense._checked(out), results):
            assign = functools.partial(target._assign, result)
            if not (postponed.tasks and postponed.later(assign, [result], [target])):
                assign()
            target._entry = result._entry if state.recording else target._entry
        return results if out is None else list(out)

    def __getattr__(self, name: str) -> Any:
        """Whether it is random, what it updates and the like are as for the dense graph."""
        return getattr(self._dense, name)
