"""What a body may ask about the call that it is traced for. Bodies write `from glueball.ops import context`."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.extents import Extent, Shape
from glueball.core.interrupts import switched
from glueball.core.tensor import Tensor, placeholder


class Mode(NamedTuple):
    """The switches that change what operators compute. They are part of every cache key."""

    training: bool = False
    np_shape: bool = False  # 0-d arrays exist, and an unknown extent is -1 instead of 0


class Trace:
    """The state that the bodies of one primitive graph share."""

    def __init__(self, mode: Mode) -> None:
        self.mode = mode
        self.key: Tensor | None = None  # becomes an input of the graph once a body asks for randomness
        self.streams = 0
        self.next_free_extent: Callable[[], Extent] = lambda: 0
        # `translate(trace, node, inputs, outputs)` may replace the outputs of a graph's nodes, as an export does.
        self.translate: Callable[[Trace, Any, list[Tensor], list[Tensor]], list[Tensor]] | None = None


class _Current(threading.local):
    trace: Trace = None  # type: ignore[assignment]


_current = _Current()


def tracing(trace: Trace) -> switched:
    return switched(_current, trace=trace)


def nested_trace() -> Trace:
    """A trace for a subgraph of the current one."""
    trace = Trace(mode())
    trace.translate = _current.trace.translate
    return trace


def mode() -> Mode:
    return _current.trace.mode


def is_training() -> bool:
    return mode().training


def is_np_shape() -> bool:
    return mode().np_shape


def random_key() -> Tensor:
    """A key that no other request gets, in this call or any other."""
    trace = _current.trace
    if trace.key is None:
        trace.key = placeholder((), int64)
    trace.streams += 1
    return p.derive_key(trace.key, trace.streams)


def free_extent() -> Extent:
    """An extent that the inputs' shapes do not give.

    It is the next result of the record's `measure`, if it has one. Otherwise a graph infers it from the
    result's consumers, and in an imperative call it is 0.
    """
    return _current.trace.next_free_extent()


def open_shape(shape: Sequence[int]) -> Shape:
    """A shape attribute, with a free extent for each one that it leaves unknown."""
    unknown = -1 if is_np_shape() else 0
    return tuple(free_extent() if extent == unknown else extent for extent in shape)
