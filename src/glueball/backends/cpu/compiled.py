"""A graph compiled for the CPU. Its plans hold a number of threads, so they are made again when that changes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glueball.backends.compiled import Compiled
from glueball.backends.cpu.runner import Runner
from glueball.backends.cpu.target import CpuTarget
from glueball.backends.cpu.threads import threads
from glueball.backends.interface import Conventions, Data
from glueball.compiler.plan import Plan
from glueball.compiler.simplify import simplify
from glueball.core.graph import Graph


def _compile_inner(graph: Graph) -> "CompiledForCpu":
    return CompiledForCpu(simplify(graph), Conventions())


class CompiledForCpu:
    def __init__(self, graph: Graph, conventions: Conventions) -> None:
        self._graph, self._conventions = graph, conventions
        self._build()

    def _build(self) -> None:
        target = CpuTarget()

        def link(plan: Plan, conventions: Conventions) -> Runner:
            return Runner(plan, conventions.donated, target, _compile_inner)

        self._run = Compiled(self._graph, self._conventions, target, link)
        self._threads = target.threads

    def __call__(
        self,
        inputs: Sequence[Data],
        destinations: Mapping[int, Data] | None = None,
        stamp: Callable[[], Any] | None = None,
    ) -> list[Data]:
        if self._threads != threads.count:
            self._build()
        return self._run(inputs, destinations, stamp)
