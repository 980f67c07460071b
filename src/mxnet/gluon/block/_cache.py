"""The traces of one hybridized block, and which of them serves a call."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

from glueball.backends import Device
from glueball.runtime.recorder import NeedsExamples
from glueball.runtime.state import state
from mxnet import autograd
from mxnet._api import API_2
from mxnet.base import MXNetError
from mxnet.context import device_of
from mxnet.gluon._shared import first_call
from mxnet.gluon.block._backends import OptimizedTraces, warn_of_inner_backends
from mxnet.gluon.block._nesting import NONE, ONE, Opaque, _flatten, template_of
from mxnet.gluon.block._recording import Obstacle, Signature, record
from mxnet.gluon.block._trace import Trace
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array, is_np_default_dtype

RECORDINGS_PER_BLOCK = 32

Bound = tuple[Trace, list[NDArray], Device]  # a trace, the arrays for its variables, and where it runs


def device_for(inputs: Sequence[NDArray]) -> Device:
    """The one device of a call's arrays. Pinned and shared memory belong to the CPU of the same id."""
    if not inputs:
        return device_of(None)
    device = inputs[0]._spec.device
    for array in inputs:
        other = array._spec.device
        if other != device and (other.id != device.id or "gpu" in (other.kind, device.kind)):
            raise ValueError(f"a hybridized block's inputs must share a context, not {inputs[0].ctx} and {array.ctx}")
    return device


def _trimmed(fmt: list[Any]) -> list[Any]:
    """Leaving out the last arguments is the same as passing None for them."""
    return _trimmed(fmt[:-1]) if fmt and fmt[-1] == NONE else fmt


def _switches() -> Hashable:
    """The settings of this thread that a recording depends on."""
    return state.mode, state.recording, is_np_array(), is_np_default_dtype()


class TraceCache:
    """It holds no reference to its block, so a block that is deleted frees its memory at once."""

    def __init__(self) -> None:
        self.has_warned = False
        self.clear()

    def clear(self) -> None:
        self.uses_symbols: bool | None = None
        self.symbolic: Trace | None = None
        self.recorded: dict[tuple[Signature, Hashable], Trace] = {}
        self.obstacles: dict[Hashable, Obstacle] = {}  # by mode: a forward may read values only in training
        self.latest: Signature | None = None
        self.examples: list[NDArray] | None = None  # that call's arrays, if an export will need their values
        self.optimized = OptimizedTraces()

    def holds(self, array: NDArray) -> bool:
        return any(kept is array for trace in self.recorded.values() for kept in trace.constants.values())

    def _follow(self, block: Any, trace: Trace | None = None) -> None:
        for member in (*block._walk(), *(trace.parameters.values() if trace else ())):
            member._dependents.add(self)

    def _adopt(self, block: Any, trace: Trace) -> None:
        self._follow(block, trace)
        trace.graph.label.inline_limit = block._inline_limit

    def bind(self, block: Any, args: tuple[Any, ...]) -> Bound | Obstacle:
        """What runs this call, traced now if need be; or what keeps it from being compiled."""
        uses_symbols = self.uses_symbols
        if uses_symbols is None:
            with first_call:
                self._follow(block)
                warn_of_inner_backends(block)
                uses_symbols = self.uses_symbols = not (API_2 or any(member._is_gluon2 for member in block._walk()))
        bound = self._bind_symbolic(block, args) if uses_symbols else self._bind_recorded(block, args)
        return self.for_backends(block, bound) if block._backends else bound

    def for_backends(self, block: Any, bound: Bound | Obstacle) -> Bound:
        if isinstance(bound, Obstacle):
            raise MXNetError(f"the backend {block._backends[0].name!r} needs a whole graph of {block.name!r}: {bound}")
        return self.optimized.bind(block._backends, *bound)

    def _bind_symbolic(self, block: Any, args: tuple[Any, ...]) -> Bound:
        inputs: Any
        if len(args) == 1 and isinstance(args[0], NDArray):
            inputs, fmt = args, [ONE]
        else:
            flat, fmt = _flatten(args, "input")
            inputs = [array for array in flat if array is not None]
        device, trace = device_for(inputs), self.symbolic
        if trace is None:
            with first_call:
                trace = self.symbolic or block._trace_symbols(args, fmt)
                self._adopt(block, trace)
                self.symbolic = trace
        if fmt != block._in_format and _trimmed(fmt) != _trimmed(block._in_format):
            raise ValueError(
                f"{block.name or type(block).__name__} was traced for arguments nested as {block._in_format}, but got "
                f"{fmt} (0 is an array, -1 is None); hybridize() traces it anew"
            )
        if not trace.is_ready_on(device):
            block._initialize_deferred(trace.parameters.values(), args)
            trace.prepare(device)
        if state.recorder is not None:  # a parameter must show the recorder that the array is its own
            return trace, [*inputs, *[one.data(inputs[0].ctx) for one in trace.parameters.values()]], device
        return trace, trace.arrays(inputs, device), device

    def _bind_recorded(self, block: Any, args: tuple[Any, ...]) -> Bound | Obstacle:
        switches = _switches()
        if switches in self.obstacles:
            return self.obstacles[switches]
        inputs: list[NDArray] = []
        try:
            template = template_of(args, inputs)
        except Opaque as kind:
            return Obstacle(f"is given a {kind}")
        if any(array.stype != "default" for array in inputs):
            return Obstacle("is given a sparse array")
        device = device_for(inputs)
        signature = self.latest = Signature(template, tuple([(type(x), x._spec) for x in inputs]), device)
        trace, self.examples = self.recorded.get((signature, switches)), None
        if trace is None:
            with first_call:
                try:
                    trace = self.recorded.get((signature, switches)) or record(block, signature)
                except Exception as error:  # the run with values tells a fault of the code from a limit of recording
                    if isinstance(error, NeedsExamples):
                        self.examples = [copy.copy(array) for array in inputs]
                    return Obstacle.from_error(error)
                self._adopt(block, trace)
                self.recorded[signature, switches], self.latest = trace, signature
                if len(self.recorded) > RECORDINGS_PER_BLOCK:
                    del self.recorded[next(iter(self.recorded))]
        return trace, trace.arrays(inputs, device), device

    def remember(self, obstacle: Obstacle) -> None:
        """Stop trying to record in this mode, unless it was only this call's arguments that were in the way."""
        self.has_warned = True
        if obstacle.is_lasting:
            self.obstacles[_switches()] = obstacle

    def for_export(self, block: Any) -> Trace:
        """The graph of symbols, or a recording for prediction with the latest call's arguments."""
        if self.symbolic is not None:
            return self.symbolic
        if self.latest is None:
            raise AssertionError(f"{block.name!r} has no graph to export yet: call hybridize(), then the block once")
        with first_call, autograd.pause():
            try:
                return record(block, self.latest, self.examples)
            except Exception as error:
                raise RuntimeError(f"{block.name!r} cannot be exported: {Obstacle.from_error(error)}") from error
