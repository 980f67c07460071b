"""A GPU, as the compiler sees it."""

from collections.abc import Collection, Hashable, Sequence

from glueball.backends.cuda import lowering
from glueball.backends.cuda.depthwise import expand_depthwise
from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.kernels import windows
from glueball.backends.cuda.kernels.arithmetic import rules_for
from glueball.backends.cuda.kernels.tiling import GRID_TILING
from glueball.backends.cuda.libraries import cublas, cudnn
from glueball.backends.cuda.settings import current_settings
from glueball.compiler.layout import COPY
from glueball.compiler.motion import drop_empty
from glueball.compiler.products import transpose_products
from glueball.compiler.simplify import simplify
from glueball.compiler.split import fixed_tensors
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, row_major
from glueball.core import primitives as p
from glueball.core.dtypes import NAME_OF, is_float
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT
from glueball.core.primitives.elementwise import CAST
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import Tensor

CONVOLUTIONS = (CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT)


class CudaTarget:
    tiling = GRID_TILING

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.settings = gpu, current_settings()
        self.identity: Hashable = (gpu, self.settings)

    def choose_library_calls(self, graph: Graph, stable: Sequence[int]) -> Graph:
        graph = drop_empty(graph) if any(0 in node.shape for node in (*graph.inputs, *graph.nodes)) else graph
        graph = expand_depthwise(graph)
        fixed = fixed_tensors(graph, stable)
        graph = simplify(graph.rewrite(lambda node, inputs: self._lowered(node, node.with_inputs(inputs), fixed)))
        return transpose_products(graph).rewrite(
            lambda node, inputs: (
                lowering.with_whole_batches(node.with_inputs(inputs)) if node.primitive is MATMUL else None
            )
        )

    def _lowered(self, old: Tensor, node: Tensor, fixed: Collection[Tensor]) -> Tensor | None:
        if node.primitive not in CONVOLUTIONS or not all(x.size and is_float(x.dtype) for x in node.inputs):
            return lowering.as_kernels(node)
        if lowering.is_pointwise(node.params["window"]) and node.params["groups"] == 1:
            return lowering.convolution_as_product(node)
        if old.inputs[1] in fixed and node.primitive is not CONVOLUTION_WEIGHT_GRADIENT:
            data, weight = node.inputs  # as a node of its own, the weight's change of layout is done once and kept
            node = node.with_inputs([data, p.move_axis(COPY.bind(p.move_axis(weight, 1, -1)), -1, 1)])
        return node if self.has_library_call(node) or not windows.fits(node) else lowering.convolution_as_product(node)

    def can_generate(self, node: Tensor) -> bool:
        return node.primitive in (CAST, COPY) or node.primitive.name in rules_for(NAME_OF[node.inputs[-1].dtype])

    def has_library_call(self, node: Tensor) -> bool:
        if node.primitive is MATMUL:
            return cublas.accepts(node)
        if node.primitive in CONVOLUTIONS:
            return all(x.size for x in node.inputs) and cudnn.accepts(self.gpu, node, self.settings)
        return node.primitive in windows.WINDOWS and windows.fits(node)

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        if node.primitive is MATMUL:
            return None if cublas.factor_of(node, position, strides) else row_major(len(shape))
        order = self.result_order(node)
        return None if node.primitive in windows.WINDOWS or strides == dense_strides(shape, order) else order

    def result_order(self, node: Tensor) -> Order:
        return (row_major if node.primitive is MATMUL else channels_last)(node.ndim)

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides]) -> int:
        """None in the plan: which engine runs, and so what it needs, depends on where the operands come to lie."""
        return 0
