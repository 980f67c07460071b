"""The CPU back end: NumPy for tiny graphs; LLVM kernels and oneDNN for the rest."""

from glueball.backends.cpu.interpreter import interpret
from glueball.backends.cpu.pool import empty, release
from glueball.backends.interface import Backend, Conventions, Executable
from glueball.compiler.plan import Plan
from glueball.core.graph import Graph


class _Cpu:
    """LLVM and oneDNN load with the first graph that is compiled, not with `import mxnet`."""

    interpret = staticmethod(interpret)
    empty = staticmethod(empty)
    release_memory = staticmethod(release)

    def compile(self, graph: Graph, conventions: Conventions) -> Executable:
        from glueball.backends.cpu.compiled import Compiled

        return Compiled(graph, conventions)

    def plan(self, graph: Graph, conventions: Conventions) -> Plan:
        from glueball.backends.cpu.compiled import plan_for
        from glueball.backends.cpu.target import CpuTarget

        return plan_for(graph, conventions, CpuTarget())[1]


BACKEND: Backend = _Cpu()
