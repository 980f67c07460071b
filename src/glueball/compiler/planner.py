"""The passes in order, from a simplified primitive graph to a plan."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from glueball.compiler import memory
from glueball.compiler.depthwise import expand_depthwise
from glueball.compiler.epilogue import attach_epilogues, epilogue_of, transpose_products
from glueball.compiler.fusion import Cluster, Fusion
from glueball.compiler.kernels import copy_launch, kernel_launches, scatter_launch, transform_launch
from glueball.compiler.layout import Layout
from glueball.compiler.motion import drop_empty, duplicate_cheap_values, hoist_views, sink_squeezes
from glueball.compiler.plan import CONSTANTS, FIRST_INPUT, Buffer, HostLaunch, Launch, LibraryLaunch, Plan, Step, View
from glueball.compiler.split import fixed_tensors
from glueball.compiler.strides import Strides, normalized, order_of, reshaped_strides, through_region
from glueball.compiler.target import Target
from glueball.compiler.winograd import TO_POINTS, TO_TILES, expand_winograd
from glueball.core.dtypes import boolean, float16, uint8
from glueball.core.graph import Graph
from glueball.core.primitives.indexing import GATHER, SCATTER_ADD, SCATTER_ROWS
from glueball.core.primitives.leaves import CONSTANT, IOTA, constant
from glueball.core.primitives.movement import CONCATENATE, OVERWRITE
from glueball.core.tensor import Kind, Tensor


def choose_library_calls(graph: Graph, stable: Sequence[int], target: Target) -> Graph:
    """The graph with each library call in its final form: epilogue attached, and weights packed by a node."""
    graph = drop_empty(graph) if any(0 in node.shape for node in (*graph.inputs, *graph.nodes)) else graph
    graph = expand_depthwise(graph)
    graph = expand_winograd(graph, fixed_tensors(graph, stable))
    if not any(map(target.has_library_call, graph.nodes)):
        return graph
    graph = transpose_products(graph)
    graph = attach_epilogues(graph, fixed_tensors(graph, stable), target)
    return graph.rewrite(
        lambda node, inputs: (
            target.with_packed_operands(node.with_inputs(inputs)) if target.has_library_call(node) else None
        )
    )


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
        return node.kind is Kind.REDUCTION or node.primitive is GATHER

    if any(node.kind is Kind.VIEW for node in graph.nodes):
        graph = sink_squeezes(hoist_views(graph, fusible), fusible)
    layout = Layout(duplicate_cheap_values(graph, fusible), target, strides, private_from)
    return _Planner(layout, Fusion(layout, fusible), target).plan(donated)


class _Planner:
    def __init__(self, layout: Layout, fusion: Fusion, target: Target) -> None:
        self.layout, self.fusion, self.target, self.graph = layout, fusion, target, layout.graph
        self.buffers = {x: Buffer(x.nbytes, slot) for slot, x in enumerate(self.graph.inputs, FIRST_INPUT)}
        self.constants = bytearray()

    def plan(self, donated: Mapping[int, int]) -> Plan:
        outputs = [self.view(tensor) for tensor in self.graph.outputs]
        results = [self.buffer(self.layout.places[tensor].root) for tensor in self.graph.outputs]
        for index, buffer in enumerate(results):
            if index not in donated:
                buffer.slot = FIRST_INPUT + len(self.graph.inputs) + index
        steps = [self.step(cluster) for cluster in self.fusion.clusters]
        self.describe(steps)

        donations = {results[index]: self.buffers[self.graph.inputs[position]] for index, position in donated.items()}
        for late in memory.write_over_inputs([launch for step in steps for launch in step.launches], donations):
            source = outputs[results.index(late)]
            copy = copy_launch(source, source._replace(buffer=donations[late]), order_of(source.strides), None)
            steps.append(Step("fused", [], [copy]))
        arena_size = memory.assign_arena([launch for step in steps for launch in step.launches])
        for step in steps:
            step.launches = [launch for launch in step.launches if not memory.is_idle_copy(launch)]
        constants = np.frombuffer(self.constants or bytes(1), uint8).copy()
        return Plan([step for step in steps if step.launches], outputs, constants, arena_size)

    def buffer(self, root: Tensor) -> Buffer:
        if root not in self.buffers:
            self.buffers[root] = Buffer(root.nbytes)
            if root.primitive is CONSTANT:
                self.constants += bytes(-len(self.constants) % 8)
                self.buffers[root].slot, self.buffers[root].start = CONSTANTS, len(self.constants)
                self.constants += root.params["data"]
        return self.buffers[root]

    def view(self, tensor: Tensor) -> View:
        root, offset, strides = self.layout.places[tensor]
        return View(None if root.primitive is IOTA else self.buffer(root), tensor.dtype, tensor.shape, strides, offset)

    def step(self, cluster: Cluster) -> Step:
        members, node = cluster.members, cluster.members[0]
        launches: Sequence[Launch]
        if cluster.domain is not None:
            inside = set(members)
            stored = {member for member in members if not inside.issuperset(self.graph.readers[member])}
            empty = 0 in cluster.domain.shape
            launches = [] if empty else kernel_launches(members, cluster.domain, stored, self.view, self.fusion.inlined)
            return Step("fused", members, list(launches))
        if node.primitive in (CONCATENATE, OVERWRITE):
            return Step("fused", members, self.assembling_copies(node))
        if node.primitive in (TO_POINTS, TO_TILES):
            return Step("fused", members, [self.tile_transform(node)])
        if node.primitive in (SCATTER_ADD, SCATTER_ROWS) and node.dtype not in (boolean, float16):
            return Step("fused", members, self.scattering(node))
        if self.target.has_library_call(node):
            return Step("library", members, self.library_call(node))
        results = [self.view(member) for member in (members[1:] if node.results else members)]
        return Step(
            "host", members, [HostLaunch(list(map(self.view, node.inputs)), results, node.origin, node, members)]
        )

    def copy_into(self, source: View, node: Tensor, starts: Sequence[int] = (), steps: Sequence[int] = ()) -> Launch:
        """Copy `source` into a region of `node`."""
        whole = self.view(node)
        offset, strides = through_region(0, whole.strides, starts, source.shape, steps or (1,) * node.ndim)
        region = whole._replace(shape=source.shape, strides=strides, offset=offset)
        return copy_launch(source, region, self.layout.loop_orders[node], node.origin)

    def assembling_copies(self, node: Tensor) -> list[Launch]:
        if node.primitive is OVERWRITE:
            base, patch = node.inputs
            launches = [self.copy_into(self.view(base), node)]
            if self.layout.places[base].root.size == 1 and patch.size and set(node.params["steps"]) == {1}:
                launches = self.fill_borders(node)
            return [*launches, *([self.copy_into(self.view(patch), node, **node.params)] if patch.size else [])]
        axis = node.params["axis"]
        starts = itertools.accumulate((part.shape[axis] for part in node.inputs), initial=0)
        return [
            self.copy_into(self.view(part), node, (0,) * axis + (start,))
            for part, start in zip(node.inputs, starts)
            if part.size
        ]

    def fill_borders(self, node: Tensor) -> list[Launch]:
        """Padding: only what lies around the patch gets the constant."""
        (base, patch), starts, launches = node.inputs, node.params["starts"], []
        for axis, (start, count) in enumerate(zip(starts, patch.shape)):
            for low, high in ((0, start), (start + count, node.shape[axis])):
                if low < high:
                    slab = self.view(base)._replace(shape=(*patch.shape[:axis], high - low, *node.shape[axis + 1 :]))
                    launches.append(self.copy_into(slab, node, (*starts[:axis], low)))
        return launches

    def tile_transform(self, node: Tensor) -> Launch:
        """Loops over (batch, grid, channels), with one operand for each element of a tile and for each point."""
        matrix, step, grid = node.params["matrix"], node.params["step"], node.params["grid"]
        forward = node.primitive is TO_POINTS
        image, points = (self.view(node.inputs[0]), self.view(node))[:: 1 if forward else -1]
        size, count = (len(matrix[0]), len(matrix))[:: 1 if forward else -1]
        shape, (sample, channel, down, across) = (image.shape[0], *grid, image.shape[1]), image.strides
        in_image = image._replace(shape=shape, strides=normalized(shape, (sample, down * step, across * step, channel)))
        in_points = points._replace(
            shape=shape, strides=reshaped_strides(points.shape[1:], points.strides[1:], shape) or ()
        )
        tile = [
            [in_image._replace(offset=image.offset + i * down + j * across) for j in range(size)] for i in range(size)
        ]
        at_points = [
            [in_points._replace(offset=points.offset + (i * count + j) * points.strides[0]) for j in range(count)]
            for i in range(count)
        ]
        factors = {value: self.constant(value, node) for row in matrix for value in row}
        return transform_launch(*(tile, at_points)[:: 1 if forward else -1], matrix, factors, node.origin)

    def constant(self, value: float, like: Tensor) -> View:
        return View(self.buffer(constant(value, like.dtype)), like.dtype, (), ())

    def scattering(self, node: Tensor) -> list[Launch]:
        result, (updates, indices) = self.view(node), map(self.view, node.inputs)
        indices = indices._replace(strides=indices.strides + (0,) * (node.ndim - len(indices.shape)))  # of whole rows
        clear = copy_launch(self.constant(0, node), result, self.layout.loop_orders[node], node.origin)
        scatter = scatter_launch(updates, indices, result, node.params.get("axis", 0), node.origin)
        return [clear, scatter] if node.inputs[0].size else [clear]

    def library_call(self, node: Tensor) -> list[Launch]:
        residual = epilogue_of(node).residual
        reads = [self.view(source) for source in node.inputs[: len(node.inputs) - residual]]
        size = self.target.scratch_bytes(node, [view.strides for view in reads])
        call = LibraryLaunch(reads, [self.view(node), View(Buffer(size), uint8, (size,), (1,))], node.origin, node)
        return [self.copy_into(self.view(node.inputs[-1]), node), call] if residual else [call]

    def describe(self, steps: Sequence[Step]) -> None:
        """Note each step's operators, views included, and why the steps that feed it are apart from it."""
        step_of = {node: step for step in steps for node in step.nodes}
        claimed: set[Tensor] = set()
        for step in steps:
            covered = []
            for node in step.nodes:
                for source in node.inputs:
                    producer = step_of.get(self.layout.places[source].root)
                    if producer is not None and producer is not step:
                        step.refusals.setdefault(producer, self.why_apart(producer, step, source, node))
                    while source.kind is Kind.VIEW and source not in claimed:
                        claimed.add(source)
                        covered.append(source)
                        [source] = source.inputs
                covered.append(node)
            origins = (origin for node in covered for origin in (node.origin, *epilogue_of(node).origins))
            step.origins = [origin for origin in dict.fromkeys(origins) if origin is not None]

    def why_apart(self, producer: Step, consumer: Step, source: Tensor, node: Tensor) -> str:
        for step in (consumer, producer):
            if step.kind != "fused":
                role = "is a library call" if step.kind == "library" else "has no generated kernel"
                return f"{step.nodes[0].primitive.name} {role}"
        if source.kind is Kind.VIEW:
            return f"a {source.primitive.name} between them reads the value from memory"
        return self.fusion.refusals.get(
            (source, node), "joining, padding, scattering and tiling work on arrays in memory"
        )
