"""A program split for training: a forward half that saves values, and a backward half that uses them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glueball.backends import Executable
from glueball.backends.interface import Conventions, Data
from glueball.compiler.plan import Plan
from glueball.compiler.simplify import simplify
from glueball.compiler.split import split_backward
from glueball.core import primitives as p
from glueball.core.autodiff import gradients
from glueball.core.graph import Graph
from glueball.core.primitives.indexing import SCATTER_ROWS
from glueball.core.tensor import Tensor, placeholder
from glueball.runtime.array import Array, SparseRows, Spec
from glueball.runtime.cache import Cache
from glueball.runtime.route import executable_for


def _as_rows(gradient: Tensor) -> tuple[Tensor, Tensor] | None:
    """The rows and values of a gradient that is a sum of scattered rows."""
    pieces, pending = [], [gradient]
    while pending:
        node = pending.pop()
        if node.primitive is SCATTER_ROWS:
            pieces.append(node.inputs)
        elif node.primitive is p.add:
            pending.extend(node.inputs)
        else:
            return None
    return p.concatenate([rows for _, rows in pieces], 0), p.concatenate([values for values, _ in pieces], 0)


def _as_saved(saved: Sequence[Data]) -> Conventions:
    """Saved values keep the layouts that forward gave them, which are the same in every call."""
    strides = [tuple(stride // value.itemsize for stride in value.strides) for value in saved]
    return Conventions(strides=dict(enumerate(strides)))


class Derivative:
    """The derivative of `program` with respect to the inputs where `needs` is true."""

    def __init__(self, program: Any, needs: Sequence[bool]) -> None:
        self.program = program
        self.recordable: Any = None  # the gradient as a program of its own, once a higher order asks for it
        self.cotangents = [placeholder(x.shape, x.dtype) for x in program.outputs]
        wanted = [position for position, needed in enumerate(needs) if needed]
        witnesses = [late.witness for late in program.deferred.values()]
        found = gradients(program.outputs, self.cotangents, [program.inputs[at] for at in wanted], witnesses)
        self.dense_gradients = {at: gradient for at, gradient in zip(wanted, found) if gradient is not None}
        reached = zip(program.deferred.items(), found[len(wanted) :])
        self.late_updates = {at: late.value for (at, late), gradient in reached if gradient is not None}

        results: list[Tensor] = []
        self._results_of: dict[int, range] = {}  # one result for a dense gradient, two for rows
        for position, gradient in self.dense_gradients.items():
            parts = _as_rows(gradient) or (gradient,)
            self._results_of[position] = range(len(results), len(results) + len(parts))
            results += parts
        self._specs = [Spec.of(x.shape, x.dtype, program.device) for x in results]

        inputs, outputs = (*program.inputs, *program.extras), (*program.outputs, *program.updates.values())
        joint = simplify(Graph((*inputs, *self.cotangents), (*outputs, *results, *self.late_updates.values())))
        volatile = set()
        if program.recomputes_from is not None:
            volatile = {x for at, x in enumerate(program.inputs) if at not in program.recomputes_from}
            volatile.update(joint.outputs[: len(outputs)])
        halves = split_backward(joint, len(inputs), len(outputs), volatile)
        self.forward_graph, self.backward_graph, self._saved_at = halves
        self.forward_conventions = Conventions(private_from=len(outputs))
        self._halves: Cache[Executable] = Cache(2)

    def _half(self, graph: Graph, conventions: Callable[[], Conventions]) -> Executable:
        device, threshold = self.program.device, self.program.threshold
        return self._halves.fill(graph, lambda: executable_for(graph, conventions(), device, threshold))

    def forward(self, data: list[Data]) -> tuple[list[Data], list[Data]]:
        """The outputs followed by the updates, and the values for `backward`."""
        run = self._halves.get(self.forward_graph) or self._half(self.forward_graph, lambda: self.forward_conventions)
        results = run(data)
        at_hand = data + results
        return results, [at_hand[index] for index in self._saved_at]

    def backward(
        self, saved: list[Data], cotangents: Sequence[Array], destinations: Mapping[int, Array], inputs: Sequence[Array]
    ) -> list[Any]:
        """A gradient or None for each input. A dense one is written to its destination, if it has one."""
        run = self._halves.get(self.backward_graph) or self._half(self.backward_graph, lambda: _as_saved(saved))
        direct = {
            self._results_of[position][0]: target
            for position, target in destinations.items()
            if len(self._results_of.get(position, ())) == 1
        }
        results = run([*saved, *[g._data for g in cotangents]], {at: target._data for at, target in direct.items()})
        for position, value in zip(self.late_updates, results[len(self._specs) :]):
            inputs[position]._data[...] = value
            inputs[position]._touch()
        found: list[Any] = [None] * len(inputs)
        for position, indices in self._results_of.items():
            if indices[0] in direct:
                found[position] = direct[indices[0]]
            elif len(indices) == 1:
                found[position] = Array._new(results[indices[0]], self._specs[indices[0]])
            else:
                rows, values = (Array._new(results[index], self._specs[index]) for index in indices)
                found[position] = SparseRows(rows, values, self.program.inputs[position].shape)
        return found

    def backward_conventions(self, forward: Plan) -> Conventions:
        """What `backward` finds on its first call, told from forward's plan instead."""
        first = len(self.forward_graph.inputs)
        results = {index: at - first for index, at in enumerate(self._saved_at) if at >= first}
        return Conventions(strides={index: forward.outputs[at].strides for index, at in results.items()})

    def spread(self, dense: Sequence[Array]) -> list[Array | None]:
        """The results of `recordable`, by input position."""
        by_position = dict(zip(self.dense_gradients, dense))
        return [by_position.get(position) for position in range(len(self.program.inputs))]
