"""The CPU, as the compiler sees it."""

from collections.abc import Hashable, Sequence

from glueball.backends.cpu.llvm.arithmetic import rules_for
from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines.integers import assign_byte_products
from glueball.backends.cpu.routines.selection import assign_routines, has_routine
from glueball.backends.cpu.threads import threads
from glueball.backends.cpu.tiling import CacheTiling
from glueball.compiler.epilogue import attach_epilogues
from glueball.compiler.invariants import prepare_loops
from glueball.compiler.layout import COPY
from glueball.compiler.motion import drop_empty
from glueball.compiler.plan import LibraryLaunch
from glueball.compiler.precision import widen_products
from glueball.compiler.products import (
    exchange_large_kernels,
    reduce_vector_products,
    transpose_products,
    unmerge_batches,
)
from glueball.compiler.split import fixed_tensors
from glueball.compiler.strides import Order, Strides
from glueball.compiler.subsampling import skip_unread_places
from glueball.core.dtypes import NAME_OF
from glueball.core.graph import Graph
from glueball.core.primitives.elementwise import CAST
from glueball.core.tensor import Tensor


class CpuTarget:
    tiling = CacheTiling()
    has_library_call = staticmethod(has_routine)

    def __init__(self) -> None:
        self.threads = threads.count
        self.identity: Hashable = ("cpu", self.threads)

    def choose_library_calls(self, graph: Graph, stable: Sequence[int]) -> Graph:
        graph = drop_empty(graph) if any(0 in node.shape for node in (*graph.inputs, *graph.nodes)) else graph
        graph = assign_byte_products(widen_products(graph), stable)
        if any(map(has_routine, graph.nodes)):
            graph = skip_unread_places(unmerge_batches(transpose_products(graph)))
            graph = exchange_large_kernels(graph)
            graph = reduce_vector_products(graph, fixed_tensors(graph, stable))
            graph = attach_epilogues(graph, fixed_tensors(graph, stable), self)
            graph = assign_routines(graph, fixed_tensors(graph, stable))
        return prepare_loops(graph, self)

    def can_generate(self, node: Tensor) -> bool:
        return node.primitive in (CAST, COPY) or node.primitive.name in rules_for(NAME_OF[node.inputs[-1].dtype])

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        return node.params["routine"].operand_order(node, position, strides)

    def result_order(self, node: Tensor) -> Order:
        return node.params["routine"].result_order(node)

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides]) -> int:
        return node.params["routine"].scratch_bytes(node, strides, self.threads)

    def native_calls(self, launch: LibraryLaunch) -> list[NativeCall]:
        return launch.node.params["routine"].calls(launch, self.threads)
