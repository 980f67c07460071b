"""The CPU back end: NumPy for tiny graphs; LLVM kernels and oneDNN for the rest."""

from glueball.backends.cpu.interpreter import interpret
from glueball.backends.cpu.pool import empty, release
from glueball.backends.interface import Backend, Conventions, Executable
from glueball.core.graph import Graph


class _Cpu:
    interpret = staticmethod(interpret)
    empty = staticmethod(empty)
    release_memory = staticmethod(release)

    def compile(self, graph: Graph, conventions: Conventions) -> Executable:
        return interpret(graph, conventions)


BACKEND: Backend = _Cpu()
