"""Which routine runs a node."""

from collections.abc import Collection, Sequence

from glueball.backends.cpu.routines import product, sliding, winograd
from glueball.compiler.strides import Order
from glueball.core.dtypes import float32
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT
from glueball.core.primitives.matmul import MATMUL
from glueball.core.primitives.movement import TRANSPOSE
from glueball.core.tensor import Tensor

_CONVOLUTIONS = (CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT)
_COVERED = frozenset([MATMUL, *_CONVOLUTIONS, *sliding.POOLS])


def has_routine(node: Tensor) -> bool:
    if node.primitive not in _COVERED:
        return "routine" in node.params
    return node.dtype == float32 and all(x.size for x in (node, *node.inputs))


def _order_read(readers: Sequence[Tensor | None]) -> Order | None:
    """If a result is only read transposed, as attention's heads are, that order may spare a copy."""
    reader = readers[0]
    if len(readers) > 1 or reader is None or reader.primitive is not TRANSPOSE:
        return None
    return reader.params["axes"]


def assign_routines(graph: Graph, fixed: Collection[Tensor]) -> Graph:
    """Turn each such node into nodes that name their routine. Weights in `fixed` are packed by nodes of their own."""

    def rule(old: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if not has_routine(old) or "routine" in old.params:
            return None
        node = old.with_inputs(inputs)
        if node.primitive in sliding.POOLS:
            return sliding.pooling(node)
        has_fixed_weight = old.inputs[1] in fixed and node.primitive is not CONVOLUTION_WEIGHT_GRADIENT
        if node.primitive in _CONVOLUTIONS:
            if sliding.is_depthwise(node):
                return sliding.depthwise(node, has_fixed_weight)
            if tile := winograd.tile_for(node, has_fixed_weight):
                return winograd.convolution(node, tile, has_fixed_weight)
        return product.product(node, has_fixed_weight, _order_read(graph.readers[old]))

    return graph.rewrite(rule)
