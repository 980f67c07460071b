"""How the profiler sees the steps of a plan, on any back end."""

from collections.abc import Callable

from glueball.compiler.plan import Step


class _Watch:
    """While there is an observer, plans run step by step, and tell it when each began and ended.

    The times are those of `perf_counter_ns`. An asynchronous back end waits for each step.
    """

    observer: Callable[[Step, int, int], None] | None = None


watch = _Watch()
