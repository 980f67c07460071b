"""A program split for training: a forward half that saves values, and a backward half that uses them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from glueball.backends.interface import Conventions, Data
from glueball.compiler.plan import Plan
from glueball.compiler.simplify import simplify
from glueball.compiler.split import split_backward
from glueball.core import primitives as p
from glueball.core.autodiff import gradients
from glueball.core.graph import Graph
from glueball.core.primitives.indexing import SCATTER_ROWS
from glueball.core.tensor import Tensor, attributed_to, placeholder
from glueball.runtime.array import Array, SparseRows, Spec, data_of, owners_of, touch_all
from glueball.runtime.watching import Executables, Job, watchers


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


def _strides_of(saved: Sequence[Data]) -> dict[int, tuple[int, ...]]:
    """Saved values keep the layouts that forward gave them, which are the same in every call."""
    return {index: tuple(stride // value.itemsize for stride in value.strides) for index, value in enumerate(saved)}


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
        self._halves = Executables(8)
        watchers.enrol(self)

        self._dense_at = {position: found[0] for position, found in self._results_of.items() if len(found) == 1}
        saved_as = {origin: index for index, origin in enumerate(self._saved_at)}
        self._late_at = {position: index for index, position in enumerate(self.late_updates, len(results))}
        self._late_donors = {index: saved_as[at] for at, index in self._late_at.items() if at in saved_as}

    def rewatch(self) -> None:
        self._halves.rewatch()

    def forward(self, data: list[Data]) -> tuple[list[Data], list[Data]]:
        """The outputs followed by the updates, and the values for `backward`."""
        run = self._halves.get(None) or self._halves.fill_with(
            None, lambda: Job(self.program, self.forward_graph, self.forward_conventions)
        )
        results = run(data)
        return results, list(map((data + results).__getitem__, self._saved_at))

    def _backward_half(self, saved: Sequence[Data], sums: Sequence[int], updates_in_place: bool) -> Job:
        """For each input in `sums` it takes one more array, and adds that input's gradient to it."""
        inputs, outputs = list(self.backward_graph.inputs), list(self.backward_graph.outputs)
        donated = dict(self._late_donors) if updates_in_place else {}
        for index in map(self._dense_at.__getitem__, sums):
            donated[index] = len(inputs)
            inputs.append(placeholder(outputs[index].shape, outputs[index].dtype))
            with attributed_to(outputs[index].origin):
                outputs[index] = outputs[index] + inputs[-1]
        conventions = Conventions(donated, strides=_strides_of(saved))
        return Job(self.program, Graph(inputs, outputs), conventions, is_backward=True)

    def backward(
        self,
        saved: list[Data],
        cotangents: Sequence[Array],
        destinations: Mapping[int, Array],
        sums: tuple[int, ...],
        inputs: Sequence[Array],
    ) -> list[Any]:
        """A gradient or None for each input. A dense one is written to its destination, or if in `sums`, added."""
        dense_at, data = self._dense_at, [*saved, *map(data_of, cotangents)]
        direct = {dense_at[at]: target._data for at, target in destinations.items() if at in dense_at}
        if sums:
            sums = tuple(filter(dense_at.__contains__, sums))
            data += [direct.pop(dense_at[position]) for position in sums]
        key = (sums, bool(self._late_donors) and self._are_updated_apart(inputs, cotangents))
        run = self._halves.get(key) or self._halves.fill_with(key, lambda: self._backward_half(saved, *key))
        try:
            results = run(data, direct)
            touch_all(map(inputs.__getitem__, self._late_at))
        except BaseException:  # not `finally`, since Ctrl-C may strike in `touch_all` too
            touch_all(map(inputs.__getitem__, self._late_at))
            raise
        for position, index in self._late_at.items():
            if results[index] is not (array := inputs[position])._data:
                array._store(..., results[index])
        found: list[Any] = [None] * len(inputs)
        for position, index in dense_at.items():
            target = destinations.get(position)
            found[position] = Array._new(results[index], self._specs[index]) if target is None else target
        for position, indices in self._results_of.items() if len(dense_at) < len(self._results_of) else ():
            if len(indices) > 1:
                rows, values = (Array._new(results[index], self._specs[index]) for index in indices)
                found[position] = SparseRows(rows, values, self.program.inputs[position].shape)
        return found

    def _are_updated_apart(self, inputs: Sequence[Array], cotangents: Sequence[Array]) -> bool:
        """Whether the inputs that backward updates share memory with nothing else that it reads."""
        owners = owners_of((*inputs, *cotangents))
        if len(set(owners)) == len(owners):
            return True
        counts = Counter(owners)
        return all(counts[owners[position]] == 1 for position in self._late_at)

    def backward_conventions(self, forward: Plan) -> Conventions:
        """What `backward` finds on its first call, told from forward's plan instead."""
        first = len(self.forward_graph.inputs)
        results = {index: at - first for index, at in enumerate(self._saved_at) if at >= first}
        return Conventions(strides={index: forward.outputs[at].strides for index, at in results.items()})

    def spread(self, dense: Sequence[Array]) -> list[Array | None]:
        """The results of `recordable`, by input position."""
        by_position = dict(zip(self.dense_gradients, dense))
        return [by_position.get(position) for position in range(len(self.program.inputs))]
