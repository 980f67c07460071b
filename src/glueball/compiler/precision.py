"""Products of float16 keep their dtype in the graph, so that hardware for them can be used where there is some."""

from glueball.compiler.simplify import simplify
from glueball.core.dtypes import float16
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT
from glueball.core.primitives.elementwise import narrow, widen
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import Tensor

_PRODUCTS = (MATMUL, CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT)


def widen_products(graph: Graph) -> Graph:
    """The graph with those products in float32, like all other arithmetic on float16."""
    halves = {node for node in graph.nodes if node.primitive in _PRODUCTS and node.dtype == float16}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        return narrow(node.primitive.bind(*map(widen, inputs), **node.params), float16) if node in halves else None

    return simplify(graph.rewrite(rule)) if halves else graph
