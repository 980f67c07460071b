"""Rough costs. They decide what is worth doing, never what is legal."""

from glueball.core.extents import size_of
from glueball.core.graph import Graph
from glueball.core.primitives import elementwise as e
from glueball.core.primitives.branch import BRANCH
from glueball.core.primitives.convolution import CONVOLUTION_WEIGHT_GRADIENT
from glueball.core.primitives.custom import HOST_CALL
from glueball.core.primitives.loop import SCAN
from glueball.core.primitives.matmul import MATMUL
from glueball.core.primitives.movement import SLICE, TRANSPOSE
from glueball.core.tensor import SELECT, Kind, Tensor

_ONE_INSTRUCTION = {
    e.add, e.subtract, e.multiply, e.maximum, e.minimum, e.negative, e.absolute, e.relu, e.WHERE, e.CAST,
    e.equal, e.not_equal, e.less, e.less_equal, e.bitwise_and, e.bitwise_or, e.bitwise_xor, e.bitwise_not,
}  # fmt: skip
_A_FEW_INSTRUCTIONS = {e.divide, e.sqrt}


def element_cost(node: Tensor) -> int:
    """Vector instructions for one element of an element-wise node or a view."""
    if node.kind is not Kind.ELEMENTWISE:
        return 0
    return 1 if node.primitive in _ONE_INSTRUCTION else 4 if node.primitive in _A_FEW_INSTRUCTIONS else 20


def work(graph: Graph) -> int:
    """About how many elements NumPy would touch to evaluate the graph."""
    return sum(map(node_work, graph.nodes)) + sum(x.size for x in graph.outputs if x.primitive in (TRANSPOSE, SLICE))


def node_work(node: Tensor) -> int:
    if node.primitive is MATMUL:
        return node.size * (1 + node.inputs[0].shape[-1] // 2)
    if node.primitive is HOST_CALL or node.primitive is SELECT:  # no plan makes these any quicker
        return 0
    if node.primitive is SCAN:
        loop = node.params["loop"]
        if any(inner.primitive is BRANCH for inner in loop.step.nodes):  # a while loop, which may end at once
            return work(loop.step)
        return work(loop.step) * node.inputs[loop.carries].shape[0]
    if node.primitive is BRANCH:
        return max(map(work, node.params["choice"].arms))
    if "window" in node.params:
        slid_over = node.inputs[1] if node.primitive is CONVOLUTION_WEIGHT_GRADIENT else node
        return 4 * max(slid_over.size, node.inputs[0].size) * size_of(node.params["window"].kernel)
    if node.kind is Kind.REDUCTION:
        return node.inputs[0].size
    return node.size if node.kind is Kind.ELEMENTWISE or node.kind is Kind.OPAQUE else 0
