"""Other forms of matrix products and convolutions, for targets whose own code reads factors with any strides."""

from collections.abc import Collection

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.extents import size_of
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import CONVOLUTION_DATA_GRADIENT, Ints, Window, convolution_data_gradient
from glueball.core.primitives.linalg import transposed
from glueball.core.primitives.matmul import MATMUL
from glueball.core.primitives.movement import RESHAPE, TRANSPOSE
from glueball.core.tensor import Tensor

LANES = 8  # fewer columns than this take a product as long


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


def _reached(places: Ints, window: Window) -> Ints:
    """The extents of the padded data that some tap meets."""
    return tuple(
        (count - 1) * stride + (kernel - 1) * dilation + 1
        for count, kernel, stride, dilation in zip(places, *window[:3])
    )


def exchange_large_kernels(graph: Graph) -> Graph:
    """In a transposed convolution, the gradient and the kernel can change places, and the smaller should slide.

    Otherwise nearly all of a large kernel would meet only the zeros around the gradient.
    """

    def gains(node: Tensor) -> bool:
        (g, weight), window = node.inputs, node.params["window"]
        if weight.shape[1] == 1 < node.params["groups"]:  # depthwise windows pass over the zeros
            return False
        as_it_is = size_of(node.shape[2:]) * size_of(window.kernel) / size_of(window.stride)
        exchanged = size_of(_reached(g.shape[2:], window)) * size_of(g.shape[2:]) / size_of(window.dilation)
        return exchanged * max(LANES / g.shape[0], 1) * 2 < as_it_is * max(LANES / weight.shape[1], 1)

    chosen = {node for node in graph.nodes if node.primitive is CONVOLUTION_DATA_GRADIENT and gains(node)}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node not in chosen:
            return None
        (g, weight), window, groups = inputs, node.params["window"], node.params["groups"]
        space, zeros = _reached(g.shape[2:], window), (0,) * len(window.kernel)
        other = Window(g.shape[2:], window.dilation, window.stride, zeros, zeros)
        found = convolution_data_gradient(p.swap_axes(weight, 0, 1), p.swap_axes(g, 0, 1), other, groups, space)
        found = p.swap_axes(p.reshape(found, (weight.shape[1], groups, g.shape[0], *space)), 0, 2)
        unreached = [(0, whole - part) for whole, part in zip(window.padded_space(node.shape[2:]), space)]
        padded = p.pad(p.reshape(found, (*node.shape[:2], *space)), [(0, 0), (0, 0), *unreached])
        return p.strided_slice(padded, (0, 0, *window.before), node.shape, (1,) * node.ndim)

    return graph.rewrite(rule) if chosen else graph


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


def transpose_products(graph: Graph) -> Graph:
    """(AB)ᵀ as BᵀAᵀ. The operands' transposes are only strides, while the result's would be a copy."""

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node.primitive is not TRANSPOSE or inputs[0].primitive is not MATMUL:
            return None
        a, b = inputs[0].inputs
        swaps_last_two = node.params["axes"] == (*range(node.ndim - 2), node.ndim - 1, node.ndim - 2)
        if not swaps_last_two or a.ndim != b.ndim or len(graph.readers[node.inputs[0]]) > 1:
            return None
        return p.matmul(transposed(b), transposed(a))

    return graph.rewrite(rule)
