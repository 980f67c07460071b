"""Cutting one graph into two that run at different times."""

from collections.abc import Sequence

from glueball.compiler.cost import element_cost
from glueball.core.graph import Graph, ancestors
from glueball.core.primitives.convolution import CONVOLUTION
from glueball.core.primitives.effects import calls_host
from glueball.core.primitives.elementwise import add, relu
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import INPUT, SELECT, Kind, Tensor, placeholder

# Recomputing a value in backward may cost this many instructions an element; storing it costs two trips to memory.
RECOMPUTE_BUDGET = 16


def split_backward(
    joint: Graph, input_count: int, output_count: int, volatile: set[Tensor]
) -> tuple[Graph, Graph, list[int]]:
    """The forward and backward halves of a graph from (inputs, cotangents) to (outputs, gradients).

    Forward gives the outputs, then the further values that it saves. Backward takes the saved values, then the
    cotangents. The list tells where each saved value is among forward's inputs followed by its results.
    Inputs and outputs in `volatile` may change before backward, so it recomputes from a copy of them, if at all.
    """
    inputs, cotangents = joint.inputs[:input_count], joint.inputs[input_count:]
    outputs, gradients = joint.outputs[:output_count], joint.outputs[output_count:]
    early = {*ancestors(outputs), *inputs}
    # One call gives all of a bundle's results, so those that only backward reads are saved too.
    early.update(node for node in joint.nodes if node.primitive is SELECT and node.inputs[0] in early)
    late = [node for node in ancestors(gradients, early) if node not in early]
    wanted = {source for node in late for source in node.inputs if source in early} | (set(gradients) & early)
    free = {*inputs, *outputs} - (volatile - wanted)
    saved = _choose_saved(wanted, late, free, _epilogues(joint, early))

    at_hand = {tensor: index for index, tensor in enumerate((*inputs, *outputs)) if tensor in free}
    extra = [tensor for tensor in saved if tensor not in at_hand]
    at_hand.update((tensor, index) for index, tensor in enumerate(extra, input_count + output_count))
    backward = _extract(gradients, [*saved, *cotangents], late)
    return Graph(inputs, [*outputs, *extra]), backward, [at_hand[tensor] for tensor in saved]


def _epilogues(joint: Graph, early: set[Tensor]) -> set[Tensor]:
    """The sums and ReLUs that a product's own call can do. Saving what precedes them would take a further pass."""
    found: set[Tensor] = set()
    for node in joint.nodes:
        if node.primitive in (add, relu) and node in early:
            fresh = (x for x in node.inputs if x in found or x.primitive in (MATMUL, CONVOLUTION))
            if any(x.shape == node.shape and len(joint.readers[x]) == 1 for x in fresh):
                found.add(node)
    return found


def _choose_saved(
    wanted: set[Tensor], late: Sequence[Tensor], free: set[Tensor], epilogues: set[Tensor]
) -> list[Tensor]:
    """Of each wanted value, keep either itself or, if that takes no more memory, what it is cheaply made from."""
    fusible = (Kind.ELEMENTWISE, Kind.REDUCTION, Kind.VIEW)
    needs_memory = {source for node in late if node.kind not in fusible for source in node.inputs}
    saved: dict[Tensor, None] = {}
    at_rest = free | epilogues
    for value in sorted(wanted, key=lambda tensor: tensor.serial):
        budget = 0 if value in needs_memory else RECOMPUTE_BUDGET
        sources = _cheap_sources(value, budget, saved, at_rest)
        if sources is None or sum(x.nbytes for x in sources if x not in saved and x not in free) > value.nbytes * 1.25:
            sources = [value]
        saved.update(dict.fromkeys(sources))
    return list(saved)


def _cheap_sources(value: Tensor, budget: int, saved: dict[Tensor, None], at_rest: set[Tensor]) -> list[Tensor] | None:
    """The stored or small tensors that `value` can be recomputed from within the budget."""
    sources, seen, pending = [], {value}, [value]
    while pending:
        node = pending.pop()
        if node in saved or node in at_rest or node.primitive is INPUT:
            sources.append(node)
        elif node.kind is Kind.LEAF:
            continue
        elif node.kind is Kind.VIEW or (
            node.kind is Kind.ELEMENTWISE and node.size >= value.size and element_cost(node) <= budget
        ):
            budget -= element_cost(node)
            fresh = [source for source in dict.fromkeys(node.inputs) if source not in seen]
            seen.update(fresh)
            pending.extend(fresh)
            if len(seen) > 4 * RECOMPUTE_BUDGET:
                return None
        else:
            sources.append(node)
    return sources


def _extract(outputs: Sequence[Tensor], boundary: Sequence[Tensor], order: Sequence[Tensor]) -> Graph:
    """The graph from `boundary` to `outputs`. Nodes outside `order` are copied just before their first use."""
    new = {tensor: placeholder(tensor.shape, tensor.dtype) for tensor in boundary}
    for root in (*order, *outputs):
        if root not in new:
            for node in ancestors([root], new):
                if node not in new:
                    new[node] = node.with_inputs([new[source] for source in node.inputs])
    return Graph([new[tensor] for tensor in boundary], [new[output] for output in outputs])


def fixed_tensors(graph: Graph, stable: Sequence[int]) -> set[Tensor]:
    """The inputs at positions `stable`, and all that is computed from them alone. Without any, nothing is kept."""
    fixed = {graph.inputs[position] for position in stable}
    for node in graph.nodes if stable else ():
        if fixed.issuperset(node.inputs) and not calls_host(node):
            fixed.add(node)
    return fixed


def split_stable(graph: Graph, stable: Sequence[int]) -> tuple[Graph, Graph]:
    """What depends only on the inputs at positions `stable`, and the rest, which takes its results as last inputs."""
    fixed = fixed_tensors(graph, stable)
    costly = {node for node in fixed if node.kind not in (Kind.LEAF, Kind.VIEW)}
    moving = [node for node in graph.nodes if node not in fixed]
    reached = ancestors([*graph.outputs, *moving], costly)
    prepared = [node for node in reached if node in costly]
    rest = _extract(graph.outputs, [*graph.inputs, *prepared], moving)
    return Graph([graph.inputs[position] for position in stable], prepared), rest
