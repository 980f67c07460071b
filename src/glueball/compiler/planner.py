"""The passes in order, from a simplified primitive graph to a plan."""

from collections.abc import Mapping, Sequence

from glueball.compiler import memory
from glueball.compiler.describe import describe
from glueball.compiler.fusion import Fusion
from glueball.compiler.kernels import copy_launch
from glueball.compiler.layout import Layout
from glueball.compiler.motion import duplicate_cheap_values, hoist_views, sink_squeezes
from glueball.compiler.plan import Plan, Step
from glueball.compiler.steps import step_for
from glueball.compiler.storage import Storage
from glueball.compiler.strides import Strides, order_of
from glueball.compiler.target import Target
from glueball.core.graph import Graph
from glueball.core.primitives.indexing import GATHER
from glueball.core.tensor import Kind, Tensor


def make_plan(
    graph: Graph,
    target: Target,
    donated: Mapping[int, int],
    strides: Mapping[int, Strides],
    private_from: int | None,
) -> Plan:
    """Plan a graph whose library calls are chosen. The last three are as in the back ends' `Conventions`."""

    def fusible(node: Tensor) -> bool:
        if node.kind is Kind.ELEMENTWISE:
            return target.can_generate(node)
        if node.primitive is GATHER:  # a kernel reads element 0 in place of a wrong index, so there must be one
            return node.inputs[0].size > 0
        return node.kind is Kind.REDUCTION

    if any(node.kind is Kind.VIEW for node in graph.nodes):
        graph = sink_squeezes(hoist_views(graph, fusible), fusible)
    layout = Layout(duplicate_cheap_values(graph, fusible), target, strides, private_from)
    fusion, storage = Fusion(layout, fusible), Storage(layout, donated)
    steps = [step_for(cluster, storage, fusion.inlined, target) for cluster in fusion.clusters]
    describe(steps, layout, fusion.refusals)
    steps += _donate(steps, storage, donated)
    arena_size = memory.assign_arena([launch for step in steps for launch in step.launches])
    for step in steps:
        step.launches = [launch for launch in step.launches if not memory.is_idle_copy(launch)]
    return Plan([step for step in steps if step.launches], storage.outputs, storage.constants(), arena_size)


def _donate(steps: Sequence[Step], storage: Storage, donated: Mapping[int, int]) -> list[Step]:
    """Write results over their inputs where that is safe. The others need these further steps, which copy them."""
    results = {storage.outputs[index].buffer: storage.outputs[index] for index in donated}
    donors = {result: storage.inputs[position] for result, position in zip(results, donated.values()) if result}
    late = memory.write_over_inputs([launch for step in steps for launch in step.launches], donors)
    pairs = [(results[buffer], results[buffer]._replace(buffer=donors[buffer])) for buffer in late]
    copies = [copy_launch(source, home, order_of(source.strides), storage.tiling, None) for source, home in pairs]
    return [Step("fused", [], [copy]) for copy in copies]
