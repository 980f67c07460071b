"""A compiled graph: one plan for what the stable inputs alone decide, and one for the rest."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from glueball.backends.interface import Conventions, Data
from glueball.compiler.plan import Plan
from glueball.compiler.planner import make_plan
from glueball.compiler.split import split_stable
from glueball.compiler.target import Target
from glueball.core.graph import Graph

# From a plan and the conventions that it was made for, to a function of (inputs, destinations).
Link: TypeAlias = Callable[[Plan, Conventions], Callable[..., list[Data]]]


def plan_for(graph: Graph, conventions: Conventions, target: Target) -> tuple[Graph | None, Plan]:
    """The graph that prepares the weights, if there is any such work, and the plan that runs in every call."""
    graph = target.choose_library_calls(graph, conventions.stable)
    preparation = None
    if conventions.stable:
        preparation, graph = split_stable(graph, conventions.stable)
    plan = make_plan(graph, target, conventions.donated, conventions.strides, conventions.private_from)
    return (preparation if preparation is not None and preparation.outputs else None), plan


class _Prepared:
    """Folded and packed weights. Plans for other batch sizes share them."""

    def __init__(self, graph: Graph, target: Target, link: Link) -> None:
        self._run = link(make_plan(graph, target, {}, {}, None), Conventions())
        self._current: tuple[Any, list[Data]] = (None, [])

    def get(self, inputs: Callable[[], Sequence[Data]], stamp: Any) -> list[Data]:
        known, values = self._current
        if stamp is None or stamp != known:
            # New arrays, never the old ones overwritten: another thread may still be reading those.
            values = self._run(inputs())
            self._current = stamp, values
        return values


_shared: "WeakValueDictionary[Hashable, _Prepared]" = WeakValueDictionary()


def _structure(graph: Graph, target: Target) -> Hashable:
    """Equal for graphs that compute the same from the same inputs."""
    number = {tensor: position for position, tensor in enumerate((*graph.inputs, *graph.nodes))}
    nodes = [(x.primitive, x.type, *map(number.get, x.inputs), *x.params.values()) for x in graph.nodes]
    return *[x.type for x in graph.inputs], *nodes, *map(number.get, graph.outputs), target.identity


class Compiled:
    def __init__(self, graph: Graph, conventions: Conventions, target: Target, link: Link) -> None:
        preparation, plan = plan_for(graph, conventions, target)
        self._run, self._stable = link(plan, conventions), conventions.stable
        self._prepared: _Prepared | None = None
        if preparation is not None:
            key = (conventions.keeper, _structure(preparation, target))
            self._prepared = _shared[key] = _shared.get(key) or _Prepared(preparation, target, link)

    def __call__(
        self,
        inputs: Sequence[Data],
        destinations: Mapping[int, Data] | None = None,
        stamp: Callable[[], Any] | None = None,
    ) -> list[Data]:
        if self._prepared is not None:
            stable = self._stable
            inputs = [*inputs, *self._prepared.get(lambda: [inputs[at] for at in stable], stamp and stamp())]
        return self._run(inputs, destinations)
