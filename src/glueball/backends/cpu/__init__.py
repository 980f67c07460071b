"""The CPU back end: NumPy for tiny graphs; kernels and routines through LLVM for the rest."""

import numpy as np

from glueball.backends.cpu.interpreter import interpret
from glueball.backends.cpu.pool import empty, release, zeros
from glueball.backends.cuda.installation import survey
from glueball.backends.interface import CPU, Backend, Conventions, Executable
from glueball.compiler.plan import Plan
from glueball.core.dtypes import DType
from glueball.core.graph import Graph


class _Cpu:
    """LLVM loads with the first graph that is compiled, not with `import mxnet`."""

    memory = CPU
    adopt = staticmethod(np.asarray)
    interpret = staticmethod(interpret)
    empty = staticmethod(empty)
    zeros = staticmethod(zeros)
    release_memory = staticmethod(release)

    def synchronize(self) -> None:
        """Every call has finished when it returns."""

    def compile(self, graph: Graph, conventions: Conventions) -> Executable:
        from glueball.backends.cpu.compiled import CompiledForCpu

        return CompiledForCpu(graph, conventions)

    def plan(self, graph: Graph, conventions: Conventions) -> Plan:
        from glueball.backends.compiled import plan_for
        from glueball.backends.cpu.target import CpuTarget

        return plan_for(graph, conventions, CpuTarget())[1]


class _Pinned(_Cpu):
    """The same, but new arrays are page-locked if there is a GPU to read them."""

    @staticmethod
    def empty(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
        if not survey()[0]:
            return empty(shape, dtype)
        from glueball.backends.cuda.memory import pinned

        return pinned(shape, dtype)


BACKEND: Backend = _Cpu()
PINNED: Backend = _Pinned()
