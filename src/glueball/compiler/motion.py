"""Rewrites that bring element-wise work next to other element-wise work, so that fusion finds it."""

from collections.abc import Callable

from glueball.compiler.cost import element_cost
from glueball.compiler.strides import dense_strides, reshaped_strides
from glueball.core import primitives as p
from glueball.core.graph import Graph
from glueball.core.primitives.movement import BROADCAST, RESHAPE, SLICE
from glueball.core.primitives.reduction import Reduction
from glueball.core.tensor import SELECT, Kind, Tensor, attributed_to

Fusible = Callable[[Tensor], bool]

LARGEST_HOISTED_REGION = 24  # nodes; without a bound, a long chain of views would take quadratic time


def drop_empty(graph: Graph) -> Graph:
    """Tensors without elements become constants, so no kernel or library call ever sees one."""

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node.results is None and node.primitive is not SELECT and 0 in node.shape:
            return p.zeros_like(node)
        if isinstance(node.primitive, Reduction) and 0 in inputs[0].shape:
            return p.full(node.shape, node.primitive.identity(node.dtype), node.dtype)
        return None

    return graph.rewrite(rule)


def hoist_views(graph: Graph, fusible: Fusible) -> Graph:
    """view(f(a, b)) as f(view(a), view(b)): on operands in memory, a view is only index arithmetic."""
    old_of: dict[Tensor, Tensor] = {}

    def movable(tensor: Tensor, shape: tuple[int, ...]) -> bool:
        return tensor.kind is Kind.ELEMENTWISE and tensor.shape == shape and fusible(tensor)

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor:
        new = node.with_inputs(inputs)
        if node.kind is Kind.VIEW and node.primitive is not BROADCAST and movable(inputs[0], inputs[0].shape):
            siblings = graph.readers[node.inputs[0]]
            feeds_kernel = node.primitive is SLICE or all(x is not None and fusible(x) for x in graph.readers[node])
            only_views = all(x is not None and x.kind is Kind.VIEW for x in siblings)
            if feeds_kernel and only_views and (len(siblings) == 1 or element_cost(inputs[0]) <= 1):
                new = hoisted(new, cheap_only=len(siblings) > 1)
        old_of[new] = node
        return new

    def hoisted(view: Tensor, cheap_only: bool) -> Tensor:
        [top] = view.inputs
        region, leaves = [top], set()
        for member in region:
            for source in dict.fromkeys(member.inputs):
                private = source not in old_of or len(graph.readers[old_of[source]]) == 1
                affordable = len(region) < LARGEST_HOISTED_REGION and not (cheap_only and element_cost(source) > 1)
                if private and affordable and movable(source, top.shape) and source not in region:
                    region.append(source)
                elif source not in region:
                    leaves.add(source)
        if view.primitive is RESHAPE and not all(_reshapes_in_place(leaf, top, view) for leaf in leaves):
            return view
        moved = {
            leaf: view.primitive.bind(p.broadcast_to(leaf, top.shape), **view.params) if leaf.shape else leaf
            for leaf in sorted(leaves.difference(region), key=lambda tensor: tensor.serial)
        }
        for member in sorted(region, key=lambda tensor: tensor.serial):
            with attributed_to(member.origin):
                moved[member] = member.primitive.bind(*[moved[source] for source in member.inputs], **member.params)
        return p.broadcast_to(moved[top], view.shape)  # it is 0-d if all the leaves are

    return graph.rewrite(rule)


def _reshapes_in_place(leaf: Tensor, top: Tensor, view: Tensor) -> bool:
    strides = (0,) * (top.ndim - leaf.ndim) + dense_strides(leaf.shape)
    return reshaped_strides(top.shape, strides, view.shape) is not None


def sink_squeezes(graph: Graph, fusible: Fusible) -> Graph:
    """f(squeeze(r)) as squeeze(f(r)) after a reduction r, so that f runs in the reduction's kernel."""
    reduced: set[Tensor] = set()

    def squeezed_from(tensor: Tensor) -> Tensor | None:
        source = tensor.inputs[0] if tensor.primitive is RESHAPE else None
        same_axes = source in reduced and source is not None and _without_ones(source) == _without_ones(tensor)
        return source if same_axes else None

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor:
        new = node.with_inputs(inputs)
        if node.kind is Kind.REDUCTION or any(x in reduced and x.shape == node.shape for x in inputs):
            reduced.add(new)
        elif node.kind is Kind.ELEMENTWISE and fusible(node):
            found = [source for x in inputs if x.shape == node.shape and (source := squeezed_from(x)) is not None]
            if found:
                operands = [_reshaped(x, node, found[0].shape) for x in inputs]
                reduced.add(early := node.primitive.bind(*operands, **node.params))
                return p.reshape(early, node.shape)
        return new

    return graph.rewrite(rule)


def _without_ones(tensor: Tensor) -> list[int]:
    return [extent for extent in tensor.shape if extent != 1]


def _reshaped(operand: Tensor, node: Tensor, shape: tuple[int, ...]) -> Tensor:
    if operand.primitive is RESHAPE and operand.shape == node.shape:
        return p.reshape(operand.inputs[0], shape)
    return p.reshape(p.broadcast_to(operand, node.shape), shape) if operand.shape else operand


def duplicate_cheap_values(graph: Graph, fusible: Fusible) -> Graph:
    """Give each reader its own copy of a cheap function of one stored array, instead of storing the result too."""

    def worth_copying(node: Tensor) -> bool:
        readers = graph.readers[node]
        if node.kind is not Kind.ELEMENTWISE or len(readers) < 2 or element_cost(node) > 1 or not fusible(node):
            return False
        large = {source for source in node.inputs if source.size == node.size}
        stored = len(large) == 1 and not any(map(fusible, large))
        return stored and all(reader is not None and fusible(reader) for reader in readers)

    copied = {node for node in graph.nodes if worth_copying(node)}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor:
        own = {old: new.with_inputs(new.inputs) for old, new in zip(node.inputs, inputs) if old in copied}
        return node.with_inputs([own.get(old, new) for old, new in zip(node.inputs, inputs)])

    return graph.rewrite(rule) if copied else graph
