"""Turning imperative code into an operator graph, by running it on arrays that have a type but no values."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from glueball.backends import Device
from glueball.core.errors import MXNetError
from glueball.core.interrupts import switched, undisturbed
from glueball.graph.node import Entry, Node, next_serial
from glueball.ops.attributes import to_text
from glueball.runtime.array import Array, Spec
from glueball.runtime.compiled_graph import CompiledGraph
from glueball.runtime.dispatch import Call, trace_call
from glueball.runtime.state import state

A = TypeVar("A", bound=Array)

# Outside a recording, the methods behind these operators give a view, which sees later writes to its source.
_VIEWING = frozenset(
    ("Reshape", "Flatten", "expand_dims", "squeeze", "slice", "slice_axis", "BlockGrad")
    + ("_np_reshape", "_npx_reshape", "_np_squeeze")
)


class Unrecordable(MXNetError):
    """The code did something that a graph cannot hold. The message completes "the forward …"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.places = places(traceback.walk_stack(sys._getframe(1)))  # where it did so, innermost first


class NeedsExamples(Unrecordable):
    """A result's shape depends on values, so the recording can go on only with examples of its inputs."""


def places(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[str, str, int]]:
    """The module, file and line of each frame."""
    return [(frame.f_globals.get("__name__", ""), frame.f_code.co_filename, line) for frame, line in frames]


class StandIn:
    """The `_data` of a recording array: its entry in the graph. Any attempt to get at its elements is refused."""

    __slots__ = ("entry", "outdated_by", "recorder", "sharing")

    def __init__(self, recorder: "Recorder", entry: Entry) -> None:
        self.recorder, self.entry = recorder, entry
        self.sharing: list[StandIn] | None = None  # all that would have been views of one buffer, the source first
        self.outdated_by: Unrecordable | None = None

    def _read(self, *_: Any, **__: Any) -> NoReturn:
        if self.recorder.is_open:
            self.recorder.refuse("reads the values of an array")
        raise MXNetError(
            "this array has no values: it was kept from the one run of a forward that hybridize() turned into a "
            "graph. Return it from forward, or call hybridize(False)"
        )

    __getattr__ = __getitem__ = __setitem__ = __array__ = __iter__ = __len__ = __bool__ = _read
    __float__ = __int__ = __index__ = __reduce_ex__ = _read


def is_recorded(array: Array) -> bool:
    return array._stype == "default" and type(array._data) is StandIn


class Captured(NamedTuple):
    """An array with values that the code used. `owner` is whatever its supplier passed to `Recorder.capture`."""

    variable: Node
    array: Array
    owner: Any


class Recorder:
    """Builds the graph of the operators that are called, on `device`, inside its `with` statement.

    `namer(name, hint)` names a node, from the name that the call gave it, if any, and its operator's.
    `examples` has values for the inputs, from which the shapes that depend on values are found.
    """

    def __init__(
        self, device: Device, namer: Callable[[str | None, str], str], examples: Mapping[Node, Array] | None = None
    ) -> None:
        self.device, self.namer, self.examples = device, namer, examples
        self.captured: dict[int, Captured] = {}
        self.is_open = False
        self._switches = (state.mode, state.recording)
        self._refusal: Unrecordable | None = None
        self._first_own_serial = 0  # nodes before it lie outside the loop or branch that is being recorded

    def __enter__(self) -> "Recorder":
        self._outer, state.recorder, self.is_open = state.recorder, self, True
        return self

    @undisturbed
    def __exit__(self, kind: Any, *_: Any) -> None:
        state.recorder, self.is_open = self._outer, False
        refusal, self._refusal = self._refusal, None
        if refusal is not None and (kind is None or issubclass(kind, Exception)):
            raise refusal  # also if the code caught it: what ran afterwards is not what values would have run

    def refuse(self, reason: str | Unrecordable) -> NoReturn:
        self._refusal = self._refusal or (Unrecordable(reason) if isinstance(reason, str) else reason)
        raise self._refusal

    @contextmanager
    def subgraph(self) -> Iterator[None]:
        """The scope of a loop's body or a branch. It runs any number of times, so it may write only to its own."""
        outer, self._first_own_serial = self._first_own_serial, next_serial()
        try:
            yield
        finally:
            self._first_own_serial = outer

    def array_for(self, entry: Entry, spec: Spec, cls: type[A]) -> A:
        """A recording array."""
        return cls._new(StandIn(self, entry), spec)

    def capture(self, array: Array, name: str | None = None, owner: Any = None) -> Entry:
        """The variable that stands for an array with values. It is the same for every use of that array."""
        if id(array) not in self.captured:
            if array._spec.device != self.device:
                self.refuse("uses arrays on several devices")
            self.captured[id(array)] = Captured(Node(None, name or self.namer(None, "constant")), array, owner)
        return Entry(self.captured[id(array)].variable)

    def stand_in_for(self, array: A, name: str, owner: Any) -> A:
        """A recording array for the variable that `capture` gives."""
        return self.array_for(self.capture(array, name, owner), array._spec, type(array))

    def entry_of(self, array: Array) -> Entry:
        if not is_recorded(array):
            return self.capture(array)
        data: Any = array._data
        if data.recorder is not self:
            self.refuse("uses an array that an earlier recording made")
        if data.outdated_by is not None:
            self.refuse(data.outdated_by)
        return data.entry

    def record(
        self,
        call: Call,
        inputs: Sequence[Array],
        scalars: Sequence[np.ndarray],
        cls: type[A],
        out: Sequence[A] | None,
        device: Device | None,
        name: str | None,
    ) -> list[A]:
        """`dispatch.invoke`, adding a node instead of computing."""
        specs = self._result_specs(call, inputs, device)
        operator = call.operator
        entries = [self.entry_of(array) for array in inputs]
        texts, subgraphs = attribute_texts(call, scalars, len(inputs)), call.given.get("subgraphs", ())
        node = Node(operator, self.namer(name, operator.name.lower()), texts, entries, subgraphs)
        if any(entries[position].node.operator is not None for position in node.mutated_positions()):
            self.refuse(f"has {call} update an array that it computed")
        if out is not None:
            if [target._spec for target in out] != specs:
                self.refuse(f"writes the result of {call} to an array of another shape or dtype")
            for index, target in enumerate(out):
                self._rebind(target, Entry(node, index))
            return list(out)
        results = [self.array_for(Entry(node, index), spec, cls) for index, spec in enumerate(specs)]
        if operator.name in _VIEWING:
            source: Any = inputs[0]._data if is_recorded(inputs[0]) else StandIn(self, entries[0])
            view: Any = results[0]._data
            source.sharing = view.sharing = source.sharing or [source]
            view.sharing.append(view)
        return results

    def _result_specs(self, call: Call, inputs: Sequence[Array], device: Device | None) -> list[Spec]:
        operator, (mode, recording) = call.operator, self._switches
        if state.mode.training != mode.training or state.recording != recording:
            self.refuse("switches autograd's recording or training mode")
        extents = self._measured(call, inputs) if operator.measure else ()
        if operator.mutates_in == "forward" and operator.mutated_inputs(call.attributes):
            self.refuse(f"calls {call}, which writes to its inputs")
        specs = trace_call(call, inputs, device, extents).specs
        if any(spec.device != self.device for spec in specs):
            self.refuse("uses arrays on several devices")
        if state.mode != mode:  # the whole graph will run in the mode that the recording began in
            inner, state.mode = state.mode, mode
            try:
                if trace_call(call, inputs, device, extents).specs != specs:
                    self.refuse(f"switches NumPy shapes on or off around {call}")
            finally:
                state.mode = inner
        return specs

    def _measured(self, call: Call, inputs: Sequence[Array]) -> tuple[int, ...]:
        """The extents that the call's results have for the examples."""
        if self.examples is None or self._first_own_serial:
            self.refuse(NeedsExamples(f"calls {call}, whose result's shape depends on values"))
        heads = [self.entry_of(array) for array in inputs]
        known = {**self.examples, **{one.variable: one.array for one in self.captured.values()}}
        with untracked():
            values = CompiledGraph(heads, list(known)).run_stepwise(list(known.values()), Array, device=self.device)
        return call.measured(values)

    def _rebind(self, target: Array, entry: Entry) -> None:
        """A write makes an intermediate stand for the new value. Its views keep the old one, so they are spent."""
        written: Any = target._data
        sharing = (written.sharing or [written]) if is_recorded(target) else []
        if not sharing or sharing[0].entry.node.operator is None or written.recorder is not self:
            self.refuse("writes in place to an array that it did not compute")
        if sharing[0].entry.node.serial < self._first_own_serial:
            self.refuse("writes, in a loop or branch, to an array from outside it")
        for other in sharing:
            if other is not written:
                other.outdated_by = Unrecordable("writes to memory that it later reads through another array")
        written.entry = entry


def attribute_texts(call: Call, scalars: Sequence[np.ndarray], input_count: int) -> dict[str, str]:
    """A node's attributes. None is left out where it only stands for the default."""
    operator, parsed = call.operator, vars(call.attributes)
    texts = {
        key: to_text(value)
        for key, value in call.with_scalars(scalars).items()
        if key != "subgraphs"
        and (value is not None or (key in operator.attributes and parsed[key] != operator.attributes[key].default))
    }
    if operator.count_attribute:
        texts.setdefault(operator.count_attribute, str(input_count))
    return texts


def suspended() -> switched:
    """A scope in which operators compute, even in the middle of a recording."""
    return switched(state, recorder=None)


def untracked() -> switched:
    """A scope for work that belongs neither on the tape nor in a graph that is being recorded."""
    return switched(state, recorder=None, recording=False, mode=state.mode._replace(training=False))
