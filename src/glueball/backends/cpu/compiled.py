"""A graph compiled for the CPU: one plan for what the stable inputs alone decide, and one for the rest."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from glueball.backends.cpu.runner import Runner
from glueball.backends.cpu.target import CpuTarget
from glueball.backends.cpu.threads import threads
from glueball.backends.interface import Conventions, Data
from glueball.compiler.plan import Plan
from glueball.compiler.planner import choose_library_calls, make_plan
from glueball.compiler.simplify import simplify
from glueball.compiler.split import split_stable
from glueball.core.graph import Graph


def plan_for(graph: Graph, conventions: Conventions, target: CpuTarget) -> tuple[Graph | None, Plan]:
    """The graph that prepares the weights, if there is any such work, and the plan that runs in every call."""
    graph = choose_library_calls(graph, conventions.stable, target)
    preparation = None
    if conventions.stable:
        preparation, graph = split_stable(graph, conventions.stable)
    plan = make_plan(graph, target, conventions.donated, conventions.strides, conventions.private_from)
    return (preparation if preparation is not None and preparation.outputs else None), plan


def _compile_inner(graph: Graph) -> "Compiled":
    return Compiled(simplify(graph), Conventions())


class _Prepared:
    """Folded and packed weights. Plans for other batch sizes share them."""

    def __init__(self, graph: Graph, target: CpuTarget) -> None:
        self._run = Runner(make_plan(graph, target, {}, {}, None), {}, target, _compile_inner)
        self._current: tuple[Any, list[Data]] = (None, [])

    def get(self, inputs: Callable[[], Sequence[Data]], stamp: Any) -> list[Data]:
        known, values = self._current
        if stamp is None or stamp != known:
            # New arrays, never the old ones overwritten: another thread may still be reading those.
            values = self._run(inputs())
            self._current = stamp, values
        return values


_shared: "WeakValueDictionary[Hashable, _Prepared]" = WeakValueDictionary()


def _structure(graph: Graph, target: CpuTarget) -> Hashable:
    """Equal for graphs that compute the same from the same inputs."""
    number = {tensor: position for position, tensor in enumerate((*graph.inputs, *graph.nodes))}
    nodes = [(x.primitive, x.type, *map(number.get, x.inputs), *target.identifying_params(x)) for x in graph.nodes]
    return *[x.type for x in graph.inputs], *nodes, *map(number.get, graph.outputs), target.threads


class Compiled:
    def __init__(self, graph: Graph, conventions: Conventions) -> None:
        self._graph, self._conventions = graph, conventions
        self._build()

    def _build(self) -> None:
        target, conventions = CpuTarget(), self._conventions
        preparation, plan = plan_for(self._graph, conventions, target)
        self._run = Runner(plan, conventions.donated, target, _compile_inner)
        self._prepared: _Prepared | None = None
        if preparation is not None:
            key = (conventions.keeper, _structure(preparation, target))
            self._prepared = _shared[key] = _shared.get(key) or _Prepared(preparation, target)
        self._threads = target.threads

    def __call__(
        self,
        inputs: Sequence[Data],
        destinations: Mapping[int, Data] | None = None,
        stamp: Callable[[], Any] | None = None,
    ) -> list[Data]:
        if self._threads != threads.count:
            self._build()
        if self._prepared is not None:
            stable = self._conventions.stable
            inputs = [*inputs, *self._prepared.get(lambda: [inputs[at] for at in stable], stamp and stamp())]
        return self._run(inputs, destinations)
