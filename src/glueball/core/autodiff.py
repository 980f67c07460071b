"""Reverse-mode differentiation of primitive graphs. Gradients are primitives again, so any order follows."""

from collections.abc import Sequence

from glueball.core import primitives as p
from glueball.core.dtypes import boolean
from glueball.core.graph import ancestors
from glueball.core.tensor import SELECT, Kind, Tensor, attributed_to


def gradients(
    outputs: Sequence[Tensor], cotangents: Sequence[Tensor], inputs: Sequence[Tensor], watched: Sequence[Tensor] = ()
) -> list[Tensor | None]:
    """The cotangent of each input and then of each watched intermediate, or None where no gradient reaches it.

    The inputs are treated as independent of each other.
    """
    independent = set(inputs)
    nodes = ancestors(outputs, independent)
    varying = set(independent)
    for node in nodes:
        if not varying.isdisjoint(node.inputs) and _carries_gradient(node):
            varying.add(node)

    totals: dict[Tensor, Tensor] = {}
    selected: dict[Tensor, dict[int, Tensor]] = {}

    def accumulate(node: Tensor, cotangent: Tensor) -> None:
        totals[node] = totals[node] + cotangent if node in totals else cotangent

    for output, cotangent in zip(outputs, cotangents, strict=True):
        accumulate(output, cotangent)
    for node in reversed(nodes):
        if node not in varying or node in independent or (node not in totals and node not in selected):
            continue
        with attributed_to(node.origin):
            if node.primitive is SELECT:
                found, index = selected.setdefault(node.inputs[0], {}), node.params["index"]
                found[index] = found[index] + totals[node] if index in found else totals[node]
                continue
            for source, share in zip(node.inputs, _pull_back(node, totals.get(node), selected.get(node, {}))):
                if share is not None and source in varying:
                    if node.kind is Kind.ELEMENTWISE:
                        share = p.sum_to(p.broadcast_to(share, node.shape), source.shape)
                    accumulate(source, p.cast(share, source.dtype))
    return [totals.get(tensor) if tensor in varying else None for tensor in (*inputs, *watched)]


def _carries_gradient(node: Tensor) -> bool:
    """A comparison or a test has none. Booleans that are only moved have the gradient that any values would."""
    return bool(node.results) or node.dtype != boolean or node.kind not in (Kind.ELEMENTWISE, Kind.REDUCTION)


def _pull_back(node: Tensor, cotangent: Tensor | None, selected: dict[int, Tensor]) -> Sequence[Tensor | None]:
    rule = node.primitive.gradient
    if rule is None:
        return ()
    if node.results is None:
        return rule(cotangent, node, *node.inputs, **node.params)
    results = [SELECT.bind(node, index=index) for index in range(len(node.results))]
    cotangents = [selected[index] if index in selected else p.zeros_like(one) for index, one in enumerate(results)]
    return rule(cotangents, results, *node.inputs, **node.params)
