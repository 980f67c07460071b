"""Moves before a loop what none of its steps changes, such as the packing of weights."""

from collections.abc import Sequence
from dataclasses import replace

from glueball.compiler.simplify import simplify
from glueball.compiler.split import split_stable
from glueball.compiler.target import Target
from glueball.core.graph import Graph
from glueball.core.primitives.loop import SCAN, Loop
from glueball.core.tensor import SELECT, Tensor


def prepare_loops(graph: Graph, target: Target) -> Graph:
    """Choose the library calls in each loop's body, and move before the loop what its constants alone decide."""
    if not any(node.primitive is SCAN for node in graph.nodes):
        return graph
    results: dict[Tensor, dict[int, Tensor]] = {}

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        if node.primitive is SCAN:
            read = {reader.params["index"] for reader in graph.readers[node] if reader is not None}
            results[node] = _prepared(node.params["loop"], inputs, read, target)
        elif node.primitive is SELECT and node.inputs[0] in results:
            return results[node.inputs[0]][node.params["index"]]
        return None

    return graph.rewrite(rule)


def _prepared(loop: Loop, inputs: Sequence[Tensor], read: set[int], target: Target) -> dict[int, Tensor]:
    """The results of a loop that stacks only what is `read`, by their places in the old one."""
    kept = [index for index in range(len(loop.step.outputs)) if index < loop.carries or index in read]
    moving, runs = loop.carries + loop.sequences, inputs[loop.carries].shape[0] > 0
    stable = range(moving, len(inputs) if runs else 0)
    body = simplify(Graph(loop.step.inputs, [loop.step.outputs[index] for index in kept]))
    once, body = split_stable(target.choose_library_calls(body, stable), stable)
    inputs = [*inputs, *once.inline([inputs[at] for at in stable])]
    used = [at for at, inner in enumerate(body.inputs) if at < moving or body.readers[inner]]
    loop = replace(loop, body=Graph([body.inputs[at] for at in used], body.outputs), history=0)
    return dict(zip(kept, SCAN.bind_several(*[inputs[at] for at in used], loop=loop)))
