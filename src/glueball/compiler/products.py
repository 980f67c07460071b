"""Other forms of matrix products, for targets whose own code reads factors with any strides."""

from collections.abc import Collection

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.graph import Graph
from glueball.core.primitives.matmul import MATMUL
from glueball.core.primitives.movement import RESHAPE, TRANSPOSE
from glueball.core.tensor import Tensor


def reduce_vector_products(graph: Graph, fixed: Collection[Tensor]) -> Graph:
    """With one row or column, nothing is used twice, so a fused sum of products beats packing the factors.

    A right factor that is `fixed` is packed already, for the other batch sizes too.
    """

    def is_thin(node: Tensor) -> bool:
        a, b = node.inputs
        uses_each_once = node.size * a.shape[-1] == b.size
        return node.shape[-1] == 1 or (uses_each_once and b not in fixed)

    thin = {node for node in graph.nodes if node.primitive is MATMUL and node.dtype == float32 and is_thin(node)}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node not in thin:
            return None
        a, b = inputs
        terms = a * p.swap_axes(b, -1, -2)
        return p.reshape(p.reduce_sum(terms, (terms.ndim - 1,), keepdims=True), node.shape)

    return graph.rewrite(rule) if thin else graph


def unmerge_batches(graph: Graph) -> Graph:
    """Attention merges samples and heads into one axis, which takes a copy. A product can keep them apart."""

    def batch_before(factor: Tensor) -> tuple[int, ...] | None:
        """The batch axes that a reshape has merged, if a transpose came first."""
        while factor.primitive is TRANSPOSE and factor.params["axes"] == (0, 2, 1):
            [factor] = factor.inputs
        if factor.primitive is not RESHAPE or factor.inputs[0].primitive is not TRANSPOSE:
            return None
        [source] = factor.inputs
        return source.shape[:-2] if source.ndim > 3 and source.shape[-2:] == factor.shape[1:] else None

    def unmerged(factor: Tensor, batch: tuple[int, ...]) -> Tensor:
        if factor.primitive is TRANSPOSE and factor.params["axes"] == (0, 2, 1):
            return p.swap_axes(unmerged(factor.inputs[0], batch), -1, -2)
        source = factor.inputs[0] if factor.primitive is RESHAPE else factor
        return p.reshape(source, (*batch, *factor.shape[1:]))

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node.primitive is RESHAPE and inputs[0].primitive is RESHAPE:
            return p.reshape(inputs[0].inputs[0], node.shape)
        if node.primitive is not MATMUL or any(x.ndim != 3 or x.shape[0] != node.shape[0] for x in inputs):
            return None
        batch = next(filter(None, map(batch_before, inputs)), None)
        return None if batch is None else p.reshape(p.matmul(*[unmerged(x, batch) for x in inputs]), node.shape)

    has_batches = any(node.primitive is MATMUL and node.ndim == 3 for node in graph.nodes)
    return graph.rewrite(rule) if has_batches else graph
