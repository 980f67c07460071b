"""What a program adds to the profile itself: scopes, tasks, frames, events, counters and markers."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter_ns
from typing import Any, Self

from glueball.core.errors import InvalidValue, MXNetError
from glueball.tools.profiling import profiler
from glueball.tools.stopwatch import whereabouts

_REACHES = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}
_UNNAMED_SCOPE = "<unk>:"

_note = profiler.stopwatch.note


class _Named:
    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {type(self).__name__}'s name must be a string, not {type(name).__name__}")
        self.name = name

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A category under which tasks, frames, counters and markers are listed."""

    def new_task(self, name: str) -> "Task":
        return Task(self, name)

    def new_frame(self, name: str) -> "Frame":
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> "Counter":
        return Counter(self, name, value)

    def new_marker(self, name: str) -> "Marker":
        return Marker(self, name)


class _Interval(_Named):
    """The time from `start` to `stop`, or of a `with` statement. It may be used again and again."""

    def __init__(self, category: str, name: str) -> None:
        super().__init__(name)
        self._category = category
        self._started: int | None = None

    def start(self) -> None:
        """Begin the interval."""
        self._started = perf_counter_ns()

    def stop(self) -> None:
        """End the interval, and add it to the profile."""
        started, self._started = self._started, None
        if started is None:
            raise MXNetError(f"the {type(self).__name__.lower()} {self.name!r} was stopped without being started")
        _note("interval", self._category, self.name, started, perf_counter_ns() - started)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Task(_Interval):
    """A piece of work, which may overlap others."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(domain.name, name)


class Frame(_Interval):
    """One turn of something that repeats, such as a batch."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(f"{domain.name},frame", name)


class Event(_Interval):
    """A task without a domain."""

    def __init__(self, name: str) -> None:
        super().__init__("event", name)


class Counter(_Named):
    """A whole number that the trace draws over time. `+=` and `-=` change it."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(name)
        self._category, self._value = domain.name, 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: Any) -> None:
        """Change the number, and add the new one to the profile."""
        self._value = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
        _note("counter", self._category, self.name, perf_counter_ns(), self._value)

    def increment(self, delta: int = 1) -> None:
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        self.set_value(self._value - delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Named):
    """A moment, drawn in the trace."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain

    def mark(self, scope: str = "process") -> None:
        """`scope` is how far the line reaches: "global", "process" or "thread" (also "task" and "marker")."""
        if scope not in _REACHES:
            raise InvalidValue(f"a marker's scope must be one of {', '.join(_REACHES)}, not {scope!r}")
        _note("mark", self.domain.name, self.name, perf_counter_ns(), 0, reach=_REACHES[scope])


@contextmanager
def scope(name: str = _UNNAMED_SCOPE, append_mode: bool = True) -> Iterator[str]:
    """Time the `with` statement, and label the operators that this thread runs in it. It gives the scope's full name.

    That ends in a colon, and begins with the enclosing scope's unless `append_mode` is false.
    """
    outer, start = whereabouts.scope, perf_counter_ns()
    enclosing = outer if append_mode and outer != _UNNAMED_SCOPE else ""
    whereabouts.scope = full_name = f"{enclosing}{name.removesuffix(':')}:"
    try:
        yield full_name
    finally:
        whereabouts.scope = outer
        _note("span", "scope", full_name, start, perf_counter_ns() - start)
