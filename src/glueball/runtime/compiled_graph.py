"""An operator graph as a function of arrays: the engine behind hybridized blocks and executors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from glueball.backends import CPU, Device
from glueball.core.errors import MXNetError
from glueball.graph.inference import Inference
from glueball.graph.lowering import lower
from glueball.graph.node import Entry, Node, post_order
from glueball.ops import OPERATORS
from glueball.ops.context import Trace
from glueball.ops.nn.shared_statistics import spans_devices
from glueball.ops.tensor.sparse import asks_for_sparse
from glueball.runtime.array import Array
from glueball.runtime.cache import Cache
from glueball.runtime.dispatch import invoke, placeholders, policy_on, prepare
from glueball.runtime.program import Program
from glueball.runtime.route import BLOCK_THRESHOLD
from glueball.runtime.state import state
from glueball.runtime.transfer import is_reachable, require_reachable, transfer

A = TypeVar("A", bound=Array)
Observer = Callable[[Node, Sequence[Array], Sequence[Array]], None]

PROGRAMS_PER_GRAPH = 32


def unshared(heads: Sequence[Entry], values: Sequence[A], cls: type[A]) -> list[A]:
    """The heads' values, of which none shares memory with another or with an input, as a program's results don't."""
    results, seen = list(values), set()
    for position, head in enumerate(heads):
        if head.node.operator is None or head in seen:
            [results[position]] = invoke(prepare(OPERATORS["_copy"], {})[0], [results[position]], (), cls)
        seen.add(head)
    return results


def _may_be_unsized(node: Node) -> bool:
    """It makes an array from nothing, and in some mode leaves extents for its consumers to tell."""
    shape = None if node.inputs else getattr(node.parsed, "shape", None)
    return isinstance(shape, tuple) and min(shape, default=0) <= 0


def _brought(node: Node, inputs: Sequence[Array], device: Device, cls: type[Array]) -> list[Array]:
    """An input that the operator changes stays where it is, and is refused there: a copy would lose the change."""
    mutated = node.mutated_positions()
    return [x if at in mutated or is_reachable(x, device) else transfer(x, device, cls) for at, x in enumerate(inputs)]


@dataclass(eq=False)
class GraphCall:
    """The label of a graph's programs. Read back from the tape, more than `inline_limit` operators stay one node."""

    heads: Sequence[Entry]
    variables: Sequence[Node]
    inline_limit: int | None = None

    def __str__(self) -> str:
        return "a compiled graph"


class CompiledGraph:
    """Computes `heads` from one array for each of `variables`, as one step of the tape.

    `stable` are the positions of the parameters: what is computed from them alone is kept until they change.
    `groups` has the device of each `ctx_group`, if they do not all share one memory.
    With less work than `threshold`, it is interpreted.
    """

    def __init__(
        self,
        heads: Sequence[Entry],
        variables: Sequence[Node],
        stable: Collection[int] = (),
        threshold: int = BLOCK_THRESHOLD,
        groups: Mapping[str, Device] | None = None,
    ) -> None:
        self.threshold, self.groups = threshold, groups or {}
        self.heads, self.variables, self.stable = list(heads), list(variables), sorted(stable)
        self.nodes, self.label = post_order(heads), GraphCall(self.heads, self.variables)
        given = set(variables)
        if missing := [node.name for node in self.nodes if node.operator is None and node not in given]:
            raise MXNetError(f"the graph needs values for {', '.join(missing)}")
        # Plans are concrete, so shapes that depend on values take the operators one by one.
        self.is_dynamic = any(node.operator is not None and node.operator.measure for node in self.nodes)
        self.is_dynamic |= bool(self.groups)  # a plan also keeps to one memory
        # So does training with an operator that waits for other devices, since a plan cannot pause.
        self._spans_devices = any(
            node.operator is not None and spans_devices(node.operator.name, node.parsed) for node in self.nodes
        )
        self._programs: Cache[Program] = Cache(PROGRAMS_PER_GRAPH)
        self._unsized = [node for node in self.nodes if _may_be_unsized(node)]
        self._sized: Cache[dict[Node, Node]] = Cache(PROGRAMS_PER_GRAPH)

    def __call__(
        self, arrays: Sequence[Array], cls: type[A], out: Sequence[A] | None = None, device: Device | None = None
    ) -> list[A]:
        """Only a whole program writes to `out`, so the caller copies any result that is not its destination."""
        if self.is_dynamic or state.recorder is not None or (self._spans_devices and state.mode.training):
            return self.run_stepwise(arrays, cls, device=device)
        return self.program_for(arrays, device)(arrays, (), cls, out)

    def program_for(self, arrays: Sequence[Array], device: Device | None = None) -> Program:
        key = (state.mode, device, *[array._spec for array in arrays])
        return self._programs.get(key) or self._programs.fill(key, lambda: self._program(arrays, device))

    def _program(self, arrays: Sequence[Array], device: Device | None) -> Any:
        dense = self._trace(arrays, device)
        makes_sparse = any(asks_for_sparse(node.operator, node.parsed) for node in self.nodes)
        if not makes_sparse and all(array._stype == "default" for array in arrays):
            return dense
        from glueball.runtime.sparse.graphs import SplitGraph  # it is built on this class

        return SplitGraph(self, arrays, dense)

    def _trace(self, arrays: Sequence[Array], device: Device | None) -> Program:
        device = device or (arrays[0]._spec.device if arrays else CPU)
        require_reachable(arrays, device, "the graph")
        tensors, trace = placeholders(arrays), Trace(state.mode)
        lowered = lower(self.heads, dict(zip(self.variables, tensors, strict=True)), trace, policy_on(arrays))
        position = {node: index for index, node in enumerate(self.variables)}
        return Program(
            tensors,
            lowered.outputs,
            device,
            key=trace.key,
            updates={position[node]: value for node, value in lowered.updates.items()},
            deferred={position[node]: value for node, value in lowered.deferred.items()},
            stable=self.stable,
            keeper=id(arrays[self.stable[0]]._owner) if self.stable else None,
            # The caller may refill its data before backward, which the operators one by one would not notice.
            recomputes_from={*self.stable, *(position[node] for node in lowered.deferred)},
            threshold=self.threshold,
            label=self.label,
        )

    def sized_nodes(self, arrays: Sequence[Array]) -> Mapping[Node, Node]:
        """An operator that runs apart from its consumers cannot ask them for a shape. These copies have theirs."""

        def infer() -> dict[Node, Node]:
            specs = dict(zip(self.variables, key[1:]))
            found = Inference(self.heads, state.mode).solve(
                {node: spec.shape for node, spec in specs.items()}, {node: spec.dtype for node, spec in specs.items()}
            )
            return {node: found.completed(node) for node in self._unsized}

        key: tuple[Any, ...] = (state.mode, *[array._spec for array in arrays])
        return (self._sized.get(key) or self._sized.fill(key, infer)) if self._unsized else {}

    def run_stepwise(
        self, arrays: Sequence[Array], cls: type[A], observe: Observer | None = None, device: Device | None = None
    ) -> list[A]:
        """Run one operator at a time, as imperative code would. `observe(node, inputs, outputs)` sees each."""
        return unshared(self.heads, self.head_values(arrays, cls, observe, device), cls)

    def head_values(
        self, arrays: Sequence[Array], cls: type[Array], observe: Observer | None, device: Device | None
    ) -> list[Any]:
        """`run_stepwise`, where a head that is a variable gives that variable's own array."""
        values: dict[Node, Sequence[Array]] = {node: [array] for node, array in zip(self.variables, arrays)}
        last_reader = {source: node for node in self.nodes for source, _ in node.inputs}
        kept, sized = {entry.node for entry in self.heads}, self.sized_nodes(arrays)
        device = device or (arrays[0]._spec.device if arrays else CPU)
        for node in self.nodes:
            if node.operator is not None:
                inputs = [values[source][index] for source, index in node.inputs]
                call, scalars = prepare(node.operator, sized.get(node, node).given)
                place = self.groups.get(node.attrs.get("__ctx_group__", ""), device)
                if self.groups:
                    inputs = _brought(node, inputs, place, cls)
                values[node] = invoke(call, inputs, scalars, cls, None, place, node.name)
                if observe:
                    observe(node, inputs, values[node])
                for source, _ in node.inputs:
                    if last_reader[source] is node and source not in kept:
                        values.pop(source, None)
        return [values[node][index] for node, index in self.heads]
