"""A strided 1×1 convolution passes over most of its data, so what comes before it need not compute those places."""

import operator

from glueball.core import primitives as p
from glueball.core.graph import Graph
from glueball.core.primitives.convolution import CONVOLUTION, Ints
from glueball.core.tensor import Kind, Tensor, attributed_to


def _times(first: Ints, second: Ints | None) -> Ints:
    return first if second is None else tuple(map(operator.mul, first, second))


def _steps_read(reader: Tensor | None, source: Tensor, steps: dict[Tensor, Ints]) -> Ints | None:
    """How far apart the places of `source` are that `reader` needs, or None if it may need any."""
    if reader is None:
        return None
    if reader.primitive is not CONVOLUTION:
        return steps.get(reader) if reader.shape == source.shape else None
    window = reader.params["window"]
    is_pointwise = set(window.kernel) == {1} and not any(window.before + window.after)
    return _times(window.stride, steps.get(reader)) if is_pointwise and source is not reader.inputs[1] else None


def _needed_steps(graph: Graph) -> dict[Tensor, Ints]:
    """The nodes of which only evenly spaced places are read, from the first on."""
    steps: dict[Tensor, Ints] = {}
    for node in reversed(graph.nodes):
        if node.kind is Kind.ELEMENTWISE or node.primitive is CONVOLUTION:
            found, *others = {_steps_read(reader, node, steps) for reader in graph.readers[node]}
            if found is not None and not others and max(found) > 1:
                steps[node] = found
    return steps


def _sampled(x: Tensor, steps: Ints) -> Tensor:
    """`x` may be an operand that broadcasts, and then has fewer axes."""
    by_axis = (1, 1, *steps)[len(steps) + 2 - x.ndim :]
    return p.sliced(x, tuple(slice(None, None, step if extent > 1 else 1) for step, extent in zip(by_axis, x.shape)))


def skip_unread_places(graph: Graph) -> Graph:
    if not any(node.primitive is CONVOLUTION for node in graph.nodes) or not (steps := _needed_steps(graph)):
        return graph
    new = {tensor: tensor for tensor in graph.inputs}
    for node in graph.nodes:
        inputs, own = [new[source] for source in node.inputs], steps.get(node)
        with attributed_to(node.origin):
            if node.primitive is CONVOLUTION:
                window = node.params["window"]
                stride = (1,) * len(window.stride) if node.inputs[0] in steps else _times(window.stride, own)
                new[node] = CONVOLUTION.bind(*inputs, **node.params | {"window": window._replace(stride=stride)})
            elif own is not None:
                inputs = [x if old in steps or not x.shape else _sampled(x, own) for old, x in zip(node.inputs, inputs)]
                new[node] = node.primitive.bind(*inputs, **node.params)
            else:
                new[node] = node.with_inputs(inputs)
    return Graph(graph.inputs, [new[output] for output in graph.outputs])
