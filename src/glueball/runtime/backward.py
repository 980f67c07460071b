"""The backward pass over the tape."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from glueball.core import primitives as p
from glueball.core.errors import MXNetError
from glueball.runtime import joint_backward, postponed
from glueball.runtime.array import Array, SparseRows, Spec, filled, owners_of
from glueball.runtime.dispatch import run_function
from glueball.runtime.rows import densified, joined
from glueball.runtime.state import set_training, state
from glueball.runtime.tape import Leaf, Step, live_entry

Gradient = Array | SparseRows


def backward(
    heads: Sequence[Array],
    head_gradients: Sequence[Array | None],
    *,
    variables: Sequence[Array] | None = None,
    retain_graph: bool = False,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[Array]:
    """Deliver the heads' gradients to every leaf, or return them for `variables` and leave the leaves alone."""
    if postponed.has_promised and variables is None:
        options: Any = {"retain_graph": retain_graph, "create_graph": create_graph, "train_mode": train_mode}
        joined = joint_backward.joined(heads, head_gradients, partial(backward, heads, head_gradients, **options))
        if joined is None:
            return []
        heads, head_gradients = joined
    elif postponed.tasks:
        postponed.require_ready(*heads)
    outer = state.recording, state.mode
    state.recording = create_graph
    set_training(train_mode)
    try:
        sweep = _Sweep(heads, head_gradients)
        if variables is None:
            sweep.run(retain_graph, direct=not create_graph)
            state.recording = False
            sweep.deliver()
            return []
        sweep.wanted = {sweep.entry_of_variable(index, variable) for index, variable in enumerate(variables)}
        sweep.run(retain_graph, direct=False)
        return [sweep.result_for(variable) for variable in variables]
    finally:
        state.recording, state.mode = outer


class _Sweep:
    def __init__(self, heads: Sequence[Array], head_gradients: Sequence[Array | None]) -> None:
        self.totals: dict[Any, Gradient] = {}
        self.wanted: set[Any] = set()
        self.uses: dict[Any, int] = {}
        self.summed: set[Any] = set()  # the entries whose gradients their steps may add in place
        self.read = {id(g._owner) for g in head_gradients if g is not None}  # memory that must not be written early
        self.steps: list[Step] = []
        for head, gradient in zip(heads, head_gradients, strict=True):
            if live_entry(head) is None:
                raise MXNetError(
                    "cannot differentiate an array that is not in a computational graph: compute it inside "
                    "autograd.record() from arrays with attach_grad(), and pass retain_graph=True to go back twice"
                )
            step, output = head._entry
            if gradient is not None and gradient._spec.shape != head._spec.shape:
                if not (isinstance(step, Step) and step.ignores(output)):
                    shapes = f"{head._spec.shape}, not {gradient._spec.shape}"
                    raise MXNetError(f"a head gradient must have its head's shape {shapes}")
                gradient = None  # programs for MXNet pass anything here, since it was never read
            self._accumulate(head._entry, _seed(head._spec, gradient))
        self._collect([head._entry for head in heads])

    def _collect(self, pending: list[Any]) -> None:
        seen, uses = set(), self.uses
        for entry in pending:
            uses[entry] = uses.get(entry, 0) + 1
            step = entry[0]
            if type(step) is not Leaf and step not in seen:
                if step.released:
                    raise MXNetError("an earlier backward released part of this graph; pass it retain_graph=True")
                seen.add(step)
                self.read.update(owners_of(step.inputs))
                pending.extend(filter(None, step.sources))
        self.steps = sorted(seen, key=attrgetter("serial"), reverse=True)
        if postponed.has_promised and postponed.Promise in map(type, seen):
            self.steps = joint_backward.latest_first(seen)

    def entry_of_variable(self, index: int, variable: Array) -> Any:
        if variable._entry is None:
            raise MXNetError(f"variable {index} has no gradient: call attach_grad() on it before recording")
        if variable._entry not in self.uses:
            raise MXNetError(f"variable {index} is unreachable from the heads, which were not computed from it")
        return variable._entry

    def run(self, retain_graph: bool, direct: bool) -> None:
        totals, wanted = self.totals, self.wanted
        for step in self.steps:
            entries = [(step, index) for index in range(len(step.specs))]
            found = [totals.get(entry) if entry in wanted else totals.pop(entry, None) for entry in entries]
            if [gradient for gradient in found if gradient is not None]:
                cotangents: list[Any] = found
                if not step.takes_rows:
                    cotangents = [filled(spec, 0) if g is None else densified(g) for g, spec in zip(found, step.specs)]
                gradients = step.pull_back(cotangents, self._destinations(step) if direct else {})
                for source, gradient in zip(step.sources, gradients):
                    if source is not None and gradient is not None:
                        if source in totals:
                            self._accumulate(source, gradient)
                        else:
                            totals[source] = gradient
            if not retain_graph:
                step.release()

    def _destinations(self, step: Step) -> dict[int, Array]:
        """The gradient buffers that this step alone fills, and so may write, or add to, directly."""
        found, uses, read = {}, self.uses, self.read
        for position, source in enumerate(step.sources):
            if source is None or type(leaf := source[0]) is not Leaf or uses[source] > 1:
                continue
            target = leaf.gradient
            owner = id(target if target._base is None else target._base)
            if owner in read or target._spec is not step.inputs[position]._spec or hasattr(target, "_accept_rows"):
                continue
            if leaf.request != "write":
                if not step.can_add:
                    continue
                self.summed.add(source)
            found[position] = target
            read.add(owner)  # two variables may share one buffer, and a plan reads the gradients that it has written
        return found

    def _accumulate(self, entry: Any, gradient: Gradient) -> None:
        earlier = self.totals.get(entry)
        if earlier is None:
            self.totals[entry] = gradient
        elif isinstance(earlier, SparseRows) and isinstance(gradient, SparseRows):
            self.totals[entry] = joined(earlier, gradient)
        else:
            self.totals[entry] = run_function(p.add, (densified(earlier), densified(gradient)))

    def deliver(self) -> None:
        for entry in self.uses:
            if type(leaf := entry[0]) is Leaf:
                gradient: Any = self.totals.get(entry)
                leaf.fresh = True
                if gradient is leaf.gradient and (leaf.request == "write" or entry in self.summed):
                    leaf.gradient._touch()
                else:
                    _deliver(leaf, gradient)

    def result_for(self, variable: Array) -> Array:
        gradient = self.totals.get(variable._entry)
        if gradient is None:
            return filled(variable._spec, 0)
        gradient = densified(gradient)
        return run_function(_identity, [gradient]) if id(gradient._owner) in self.read else gradient


def _deliver(leaf: Leaf, gradient: Gradient | None) -> None:
    target, add = leaf.gradient, leaf.request == "add"
    if hasattr(target, "_accept_rows"):
        target._accept_rows(gradient, add)
    elif add and gradient is not None:
        run_function(p.add, (target, densified(gradient)), out=target)
    elif not add:
        target._store(..., 0 if gradient is None else densified(gradient)._data)


def _seed(spec: Spec, gradient: Array | None) -> Array:
    if gradient is None:
        return filled(spec, 1)
    if gradient._stype != "default":
        gradient = Array._view_of(gradient, gradient._data)
    return gradient if gradient._spec.dtype == spec.dtype else run_function(p.cast, [gradient], spec.dtype)


def _identity(x: Any) -> Any:
    return x
