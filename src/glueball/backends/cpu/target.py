"""The CPU, as the compiler sees it."""

from collections.abc import Hashable, Sequence

from glueball.backends.cpu.llvm.arithmetic import rules_for
from glueball.backends.cpu.loops import prepare_loops
from glueball.backends.cpu.onednn import nodes
from glueball.backends.cpu.onednn.library import library
from glueball.backends.cpu.threads import threads
from glueball.compiler.geometry import CacheTiling
from glueball.compiler.layout import COPY
from glueball.compiler.planner import choose_library_calls
from glueball.compiler.precision import widen_products
from glueball.compiler.strides import Strides
from glueball.core.dtypes import NAME_OF
from glueball.core.graph import Graph
from glueball.core.primitives.elementwise import CAST
from glueball.core.tensor import Tensor


class CpuTarget:
    tiling = CacheTiling()
    operand_order = staticmethod(nodes.operand_order)
    result_order = staticmethod(nodes.result_order)

    def __init__(self) -> None:
        self.dnnl = library()
        self.threads = threads.count
        self.identity: Hashable = ("cpu", self.threads)

    def choose_library_calls(self, graph: Graph, stable: Sequence[int]) -> Graph:
        return prepare_loops(choose_library_calls(widen_products(graph), stable, self), self)

    def can_generate(self, node: Tensor) -> bool:
        return node.primitive in (CAST, COPY) or node.primitive.name in rules_for(NAME_OF[node.inputs[-1].dtype])

    def has_library_call(self, node: Tensor) -> bool:
        return self.dnnl is not None and nodes.accepts(node)

    def with_packed_operands(self, node: Tensor) -> Tensor:
        assert self.dnnl is not None
        return nodes.prepared(self.dnnl, self.threads, node)

    def bindings(self, node: Tensor, strides: Sequence[Strides]) -> tuple[list[nodes.Binding], int]:
        assert self.dnnl is not None
        return nodes.bindings(self.dnnl, self.threads, node, strides)

    def identifying_params(self, node: Tensor) -> Sequence[Hashable]:
        """The parameters that decide a node's value. Packed weights depend on their layout, not on the batch."""
        if node.primitive is nodes.PACK and self.dnnl is not None:
            return [nodes.packed_layout(self.dnnl, self.threads, node)]
        return [*node.params.values()]

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides]) -> int:
        return self.bindings(node, strides)[1]
