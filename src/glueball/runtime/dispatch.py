"""Imperative calls: one lookup from an operator's signature to the program that runs it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from glueball.backends import CPU, Device
from glueball.core.dtypes import float16, float32, float64, int64
from glueball.core.errors import MXNetError
from glueball.core.tensor import Tensor, placeholder
from glueball.graph.lowering import Deferred
from glueball.ops import OPERATORS, Attributes, Operator
from glueball.ops.attributes import plain_copy
from glueball.ops.context import Trace
from glueball.ops.mixed_precision import Policy, process, trace_mixed
from glueball.ops.nn.shared_statistics import spans_devices
from glueball.ops.tensor.sparse import STORAGE_ATTRIBUTES, asks_for_sparse
from glueball.runtime.array import UNSTAMPED, Array, spec_of
from glueball.runtime.cache import Cache
from glueball.runtime.postponed import tasks as waiting
from glueball.runtime.program import Program
from glueball.runtime.state import state
from glueball.runtime.transfer import require_reachable

A = TypeVar("A", bound=Array)

_calls: Cache["Call"] = Cache(8192)
programs: Cache[Program] = Cache(4096)


class Call:
    """An operator with its attributes. Of a `Scalar` attribute it fixes only whether it is an int or a float."""

    __slots__ = ("attributes", "given", "operator")

    def __init__(self, operator: Operator, given: Mapping[str, Any]) -> None:
        self.operator, self.given, self.attributes = operator, dict(given), operator.parse(given)

    def with_scalars(self, scalars: Sequence[np.ndarray]) -> dict[str, Any]:
        """The attributes as the user gave them, for a node of the operator graph."""
        return self.given | {name: value.item() for name, value in zip(self.operator.scalars, scalars)}

    def with_dense_result(self) -> "Call":
        asked = self.operator.attributes.keys() & STORAGE_ATTRIBUTES
        return prepare(self.operator, self.given | dict.fromkeys(asked, "default"))[0] if asked else self

    def measured(self, inputs: Sequence[Array]) -> tuple[int, ...]:
        """The extents of the results that depend on these inputs' values."""
        assert self.operator.measure is not None
        self.operator.checked_input_names(self.attributes, len(inputs), self.operator.name)
        return tuple(map(int, self.operator.measure(self.attributes, *[np.asarray(x._data) for x in inputs])))

    def __str__(self) -> str:
        return self.operator.name


def prepare(operator: Operator, given: dict[str, Any]) -> tuple[Call, list[np.ndarray]]:
    """The call for these attributes, and the values of its scalars."""
    scalars = []
    if operator.scalars:
        given = dict(given)
        for name in operator.scalars:
            value = given.get(name)
            if type(value) is not float:
                value = operator.parse_one(name, value)
                if not isinstance(value, (int, float)):
                    raise MXNetError(f"{operator.name}: the attribute {name!r} is required")
            scalars.append(np.array(value, int64 if type(value) is int else float64))
            given[name] = type(value)(0)
    # 1 equals 1.0, but may give another dtype.
    key: Hashable = (operator, *given.items(), *map(type, given.values())) if given else operator
    try:
        call = _calls.get(key)
    except (TypeError, ValueError):  # a list or a NumPy array among the values
        parsed = vars(operator.parse(given))
        key = (operator, *parsed.items(), *map(type, parsed.values()))
        # The call outlives the caller's list, which may change.
        call = _calls.fill(key, lambda: Call(operator, {name: plain_copy(value) for name, value in given.items()}))
    return call or _calls.fill(key, lambda: Call(operator, given)), scalars


def invoke(
    call: Call,
    inputs: Sequence[Array],
    scalars: Sequence[np.ndarray],
    cls: type[A],
    out: Sequence[A] | None = None,
    device: Device | None = None,
    name: str | None = None,
) -> list[A]:
    """Run an operator on the device of its first input, or on `device`. `name` is for a recorded graph's node."""
    if state.recorder is not None:
        return state.recorder.record(call, inputs, scalars, cls, out, device, name)
    key: tuple[Any, ...] = (call, state.mode, device, *map(spec_of, inputs))
    program = programs.get(key)
    if program is None:
        extents: tuple[int, ...] = ()
        if call.operator.measure:
            extents = call.measured(inputs)
            key += (extents,)
        program = programs.fill(key, lambda: _program_for(call, inputs, device, extents))
    if out is not None and process.policy and _differ_in_precision(out, getattr(program, "specs", ())):
        return _cast_into(out, program, inputs, scalars, cls)
    return program(inputs, scalars, cls, out)


def _differ_in_precision(out: Sequence[Array], specs: Sequence[Any]) -> bool:
    pairs = [(target._spec, spec) for target, spec in zip(out, specs)]
    return len(out) == len(specs) and any({a.dtype, b.dtype} == {float16, float32} for a, b in pairs)


def _cast_into(out: Sequence[A], program: Program, inputs: Sequence[Array], scalars: Any, cls: type[A]) -> list[A]:
    """Mixed precision chose the results' dtype, so a destination of the other one is not the caller's mistake."""

    def cast(x: Array, like: Array, into: Sequence[A] | None) -> A:
        return invoke(prepare(OPERATORS["Cast"], {"dtype": like._spec.dtype})[0], [x], (), cls, into)[0]

    # The tape may keep an input that is about to be overwritten.
    apart = [cast(x, x, None) if any(x._owner is target._owner for target in out) else x for x in inputs]
    return [cast(result, target, [target]) for result, target in zip(program(apart, scalars, cls, None), out)]


def invoke_pair(call: Call, a: Array, b: Array, cls: type[A]) -> A:
    """`invoke` for `a + b` and its like, where going through the general lists would take longer than the sum."""
    program = programs.get((call, state.mode, None, a._spec, b._spec))
    if program is None or program.plain is None or state.recording or state.recorder is not None or waiting:
        return invoke(call, (a, b), (), cls)[0]
    result = object.__new__(cls)  # as `_new` does, whose call would add a tenth
    [result._data], [result._spec] = program.plain((a._data, b._data)), program.specs
    result._base = result._entry = None
    result._version = UNSTAMPED
    return result


def invoke_with_number(call: Call, a: Array, number: float, cls: type[A]) -> A:
    """Likewise for `a * 2`."""
    scalar = np.array(number, float64 if type(number) is float else int64)
    program = programs.get((call, state.mode, None, a._spec))
    if program is None or program.plain is None or state.recording or state.recorder is not None or waiting:
        return invoke(call, (a,), (scalar,), cls)[0]
    return cls._new(program.plain((a._data, scalar))[0], program.specs[0])


def _program_for(call: Call, inputs: Sequence[Array], device: Device | None, extents: Sequence[int]) -> Any:
    """A sparse array's spec is not a dense one's, so only a miss of the cache has to tell them apart."""
    dense = trace_call(call, inputs, device, extents)
    if all(array._stype == "default" for array in inputs) and not asks_for_sparse(call.operator, call.attributes):
        return dense
    from glueball.runtime.sparse.calls import SparseProgram  # sparse forms are built on this module

    return SparseProgram(call, dense)


def trace_call(call: Call, inputs: Sequence[Array], device: Device | None, extents: Sequence[int] = ()) -> Program:
    operator, trace = call.operator, Trace(state.mode)
    if state.mode.training and spans_devices(operator.name, call.attributes):
        from glueball.runtime.shared_norm import SharedNorm  # it runs functions, and so imports this module

        alone = trace_call(Call(operator, call.given | {"ndev": 1}), inputs, device)
        return cast(Program, SharedNorm(call.attributes, alone))
    pending = list(reversed(extents))
    trace.next_free_extent = lambda: pending.pop() if pending else 0
    device = device or (inputs[0]._spec.device if inputs else CPU)
    require_reachable(inputs, device, operator.name)
    tensors = placeholders(inputs)
    scalars = {
        name: placeholder((), int64 if type(getattr(call.attributes, name)) is int else float64, weak=True)
        for name in operator.scalars
    }
    outputs, changes = trace_mixed(
        policy_on(inputs), operator, trace, tensors, Attributes(**vars(call.attributes) | scalars)
    )
    late = operator.mutates_in == "backward"
    return Program(
        tensors,
        outputs,
        device,
        scalars=list(scalars.values()),
        key=trace.key,
        updates={} if late else changes,
        deferred={position: Deferred(value, outputs[0]) for position, value in changes.items() if late},
        label=call,
    )


def policy_on(arrays: Sequence[Array]) -> Policy | None:
    """Mixed precision, if it is on. The forms for sparse arrays have no casts, so their dense twins get none."""
    return process.policy if all(array._stype == "default" for array in arrays) else None


def placeholders(arrays: Sequence[Array]) -> list[Tensor]:
    return [placeholder(array._spec.shape, array._spec.dtype) for array in arrays]


def run_function(function: Callable[..., Tensor], inputs: Sequence[Array], *static: Hashable, out: Any = None) -> Array:
    """Run `function(*tensors, *static)`, a body that is no operator, as operators are run."""
    key = (function, static, *map(spec_of, inputs))

    def build() -> Program:
        tensors = placeholders(inputs)
        return Program(tensors, [function(*tensors, *static)], inputs[0]._spec.device, label=function)

    program = programs.get(key) or programs.fill(key, build)
    return program(inputs, (), Array, None if out is None else [out])[0]


def clear_programs() -> None:
    """Forget every traced operator, so that a changed `GLUEBALL_COMPILE` takes effect."""
    programs.clear()
