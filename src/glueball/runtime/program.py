"""A traced operator or graph for one signature: what dispatch finds, and runs."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from glueball.backends import Device, Executable
from glueball.backends.interface import Conventions, Data
from glueball.compiler.simplify import simplify
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.tensor import Tensor
from glueball.graph.lowering import Deferred
from glueball.runtime import keys, postponed
from glueball.runtime.array import SHARED, Array, Spec, data_of, owners_of, stamps_of, touch_all
from glueball.runtime.cache import Cache
from glueball.runtime.derivative import Derivative
from glueball.runtime.route import OPERATOR_THRESHOLD
from glueball.runtime.state import state
from glueball.runtime.tape import Step, live_entries, live_entry
from glueball.runtime.watching import Executables, Job, watchers

A = TypeVar("A", bound=Array)

IN_PLACE_WHILE_RECORDING = (
    "in-place operations (+=, x[:] = …, out=) on an array that autograd tracks are not supported while recording; "
    "write x = x + y instead, or use autograd.pause()"
)


def _has_other_shared_owner(arrays: Sequence[Array], owner: int) -> bool:
    """Memory that came from outside may have come twice, and then has two owners."""
    return any(x._owner._version == SHARED and id(x._owner) != owner for x in arrays)


class Program:
    """A primitive graph over (arrays, scalars, key), with what it writes back to its inputs.

    `stable` and `keeper` are as in `Conventions`. `label` tells tape readers what was called. Backward may recompute
    values from the inputs at positions `recomputes_from`, and by default from any input or output.
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        device: Device,
        *,
        scalars: Sequence[Tensor] = (),
        key: Tensor | None = None,
        updates: Mapping[int, Tensor] | None = None,
        deferred: Mapping[int, Deferred] | None = None,
        stable: Sequence[int] = (),
        keeper: Hashable = None,
        recomputes_from: Collection[int] | None = None,
        threshold: int = OPERATOR_THRESHOLD,
        label: Any = None,
    ) -> None:
        self.inputs = tuple(inputs)
        self.extras = (*scalars, *([] if key is None else [key]))
        self.is_random = key is not None
        self.outputs = tuple(outputs)
        self.updates = dict(updates or {})
        self.deferred = dict(deferred or {})
        self.stable = [position for position in stable if position not in self.updates]
        self.keeper, self.recomputes_from = keeper, recomputes_from
        self.device, self.threshold, self.label = device, threshold, label
        self.specs = [Spec.of(tensor.shape, tensor.dtype, device) for tensor in outputs]
        self.plain: Executable | None = None  # set once the outputs are known to need only the data and the scalars
        self._executables = Executables(8)
        self._derivatives: Cache[Derivative] = Cache(8)
        watchers.enrol(self)

    def rewatch(self) -> None:
        self._executables.rewatch()
        self.plain = None

    def graph(self) -> Graph:
        """Simplified, giving the outputs and then the updates."""
        return simplify(Graph((*self.inputs, *self.extras), (*self.outputs, *self.updates.values())))

    def conventions(self, donated: Sequence[tuple[int, int]] = ()) -> Conventions:
        overwritten = dict(donated) | dict(enumerate(self.updates, len(self.outputs)))
        return Conventions(overwritten, self.stable, self.keeper)

    def _executable(self, donated: tuple[tuple[int, int], ...]) -> Executable:
        return self._executables.fill_with(donated, lambda: Job(self, self.graph(), self.conventions(donated)))

    def derivative(self, needs: tuple[bool, ...]) -> Derivative:
        return self._derivatives.get(needs) or self._derivatives.fill(needs, lambda: Derivative(self, needs))

    def __call__(
        self, inputs: Sequence[Array], scalars: Sequence[Data], cls: type[A], out: Sequence[A] | None = None
    ) -> list[A]:
        """The results as new arrays of class `cls`, or written to `out`. Recorded if autograd is recording."""
        if postponed.tasks and (promised := self._postponed(inputs, scalars, cls, out)) is not None:
            return promised
        data = [*map(data_of, inputs), *scalars]
        if self.is_random:
            data.append(keys.next_key(self.device))
        if state.recording:
            sources = live_entries(inputs)
            if out is not None and any(map(live_entry, out)):
                raise MXNetError(IN_PLACE_WHILE_RECORDING)
            if any(sources):
                return self._record(inputs, data, sources, cls, out)
        if out is not None or self.updates:
            return self._write(inputs, data, cls, out)
        run = self._executables.get(()) or self._executable(())
        if self.stable:
            return list(map(cls._new, run(data, None, self._stamper(inputs)), self.specs))
        if not self.is_random:
            self.plain = run
        results = run(data)
        return [cls._new(results[0], self.specs[0])] if len(results) == 1 else list(map(cls._new, results, self.specs))

    def _postponed(
        self, inputs: Sequence[Array], scalars: Sequence[Data], cls: type[A], out: Sequence[A] | None
    ) -> list[A] | None:
        updated = [inputs[position] for position in self.updates]
        return postponed.later_call(lambda: self(inputs, scalars, cls, out), inputs, self.specs, cls, out, updated)

    def _stamper(self, inputs: Sequence[Array]) -> Callable[[], Any]:
        return lambda: stamps_of(map(inputs.__getitem__, self.stable))

    def _write(self, inputs: Sequence[Array], data: list[Data], cls: type[A], out: Sequence[A] | None) -> list[A]:
        """Run, writing straight into each `out` that overlaps nothing but the one input that it replaces."""
        owners, updates = owners_of(inputs), self.updates
        overlap = bool(updates) and len(set(owners)) < len(owners)
        written = set(map(owners.__getitem__, updates)) if overlap or out else set()
        if overlap:  # inputs that overlap an updated one must not see the update
            for position, owner in enumerate(owners):
                if owner in written and position not in updates:
                    data[position] = data[position].copy()
        donated, destinations = [], {}
        for index, target in enumerate(self._checked(out)):
            owner = id(target._owner)
            if owner in written or target._spec is not self.specs[index]:
                continue
            written.add(owner)
            if target._owner._version == SHARED and _has_other_shared_owner(inputs, owner):
                continue
            if owner not in owners:
                destinations[index] = target._data
            elif owners.count(owner) == 1 and data[owners.index(owner)] is target._data and not self.stable:
                donated.append((index, owners.index(owner)))
        run = self._executables.get(tuple(donated)) or self._executable(tuple(donated))
        changed: list[Array] = [*map(inputs.__getitem__, updates), *(out or ())]
        try:
            results = run(data, destinations, self._stamper(inputs) if self.stable else None)
            touch_all(changed)
        except BaseException:  # not `finally`, since Ctrl-C may strike in `touch_all` too
            touch_all(changed)
            raise
        return self._deliver(results, cls, out)

    def _checked(self, out: Sequence[A] | None) -> Sequence[A]:
        if out is None:
            return ()
        if len(out) != len(self.specs):
            raise MXNetError(f"{self.label}: out= must hold {len(self.specs)} arrays, not {len(out)}")
        for target, spec in zip(out, self.specs):
            if target._spec is not spec and (target._spec.shape, target._spec.dtype) != (spec.shape, spec.dtype):
                raise MXNetError(
                    f"{self.label}: out= must have the result's shape and dtype, {spec.shape} {spec.dtype}, "
                    f"but it is {target._spec.shape} {target._spec.dtype}"
                )
        return out

    def _deliver(self, results: Sequence[Data], cls: type[A], out: Sequence[A] | None) -> list[A]:
        if out is None:
            return list(map(cls._new, results, self.specs))
        for target, result in zip(out, results):
            target._overwrite(result)
        return list(out)

    def _record(
        self, inputs: Sequence[Array], data: list[Data], sources: list[Any], cls: type[A], out: Sequence[A] | None
    ) -> list[A]:
        if out is not None:  # backward needs the old values
            overwritten = owners_of(self._checked(out))
            data[: len(inputs)] = [x._data.copy() if id(x._owner) in overwritten else x._data for x in inputs]
        derivative = self.derivative(tuple(map(bool, sources)))
        outer, state.companions = state.companions, []
        try:
            results, saved = derivative.forward(data)
        finally:
            companions, state.companions = state.companions, outer
        for position, value in zip(self.updates, results[len(self.specs) :]):
            inputs[position]._store(..., value)
        outputs = self._deliver(results, cls, out)
        step = ProgramStep(sources, derivative, inputs, data, saved)
        step.companions = companions
        for index, array in enumerate(outputs):
            array._entry = (step, index)
        return outputs


class ProgramStep(Step):
    """One recorded call of a program. What it saved belongs to this call alone."""

    __slots__ = ("companions", "data", "derivative", "saved")
    companions: list[Any] | None
    can_add = True

    def __init__(
        self, sources: list[Any], derivative: Derivative, inputs: Sequence[Array], data: list[Data], saved: list[Data]
    ) -> None:
        super().__init__(sources, derivative.program.specs, inputs)
        self.derivative, self.data, self.saved = derivative, data, saved

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        derivative = self.derivative
        if not state.recording:
            sources = self.sources
            sums = tuple([position for position in destinations if sources[position][0].request == "add"])
            return derivative.backward(self.saved, cotangents, destinations, sums, self.inputs)
        # The derivative is recorded in turn, as a function of the inputs as they were at the call.
        inputs = [Array._view_of(array, data) for array, data in zip(self.inputs, self.data)]
        for array, source in zip(inputs, self.sources):
            array._entry = source
        return derivative.spread(self._gradient_program()([*inputs, *cotangents], self.data[len(inputs) :], Array))

    def _gradient_program(self) -> Program:
        derivative, program = self.derivative, self.derivative.program
        if derivative.recordable is None:
            derivative.recordable = Program(
                (*program.inputs, *derivative.cotangents),
                list(derivative.dense_gradients.values()),
                program.device,
                scalars=program.extras,
                updates=derivative.late_updates,
                threshold=program.threshold,
                label=f"the gradient of {program.label}",
            )
        return derivative.recordable

    def ignores(self, output: int) -> bool:
        graph = self.derivative.backward_graph
        return not graph.readers[graph.inputs[output - len(self.specs)]]

    def release(self) -> None:
        super().release()
        self.data = self.saved = self.companions = []
