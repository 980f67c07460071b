"""The launches that each cluster of nodes becomes."""

import itertools
from collections.abc import Callable, Collection, Sequence

from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.fusion import Cluster
from glueball.compiler.kernels import copy_launch, kernel_launches, scatter_launch, transform_launch
from glueball.compiler.plan import Buffer, HostLaunch, Launch, LibraryLaunch, Step, View
from glueball.compiler.storage import Storage
from glueball.compiler.strides import normalized, reshaped_strides, through_region
from glueball.compiler.target import Target
from glueball.compiler.winograd import TO_POINTS, TO_TILES
from glueball.core.dtypes import boolean, float16, uint8
from glueball.core.primitives.indexing import SCATTER_ADD, SCATTER_ROWS
from glueball.core.primitives.movement import CONCATENATE, OVERWRITE
from glueball.core.tensor import Primitive, Tensor


def step_for(cluster: Cluster, storage: Storage, inlined: Collection[Tensor], target: Target) -> Step:
    members, node = cluster.members, cluster.members[0]
    if cluster.domain is not None:
        inside = set(members)
        stored = {member for member in members if not inside.issuperset(storage.layout.graph.readers[member])}
        if 0 in cluster.domain.shape:
            return Step("fused", members, [])
        return Step("fused", members, [*kernel_launches(members, cluster.domain, stored, storage.view, inlined)])
    adds_in_memory = node.primitive in (SCATTER_ADD, SCATTER_ROWS)
    if node.primitive in _GENERATED and not (adds_in_memory and node.dtype in (boolean, float16)):
        return Step("fused", members, _GENERATED[node.primitive](node, storage))
    if target.has_library_call(node):
        return Step("library", members, _library_call(node, storage, target))
    reads, writes = (list(map(storage.view, tensors)) for tensors in (node.inputs, members[1:] or members))
    return Step("host", members, [HostLaunch(reads, writes, node.origin, node, members)])


def _copy_into(
    node: Tensor, storage: Storage, source: View, starts: Sequence[int] = (), steps: Sequence[int] = ()
) -> Launch:
    """Copy `source` into a region of `node`."""
    whole = storage.view(node)
    offset, strides = through_region(whole.offset, whole.strides, starts, source.shape, steps or (1,) * node.ndim)
    region = whole._replace(shape=source.shape, strides=strides, offset=offset)
    return copy_launch(source, region, storage.layout.loop_orders[node], storage.tiling, node.origin)


def _lies_within(node: Tensor, part: Tensor, storage: Storage) -> bool:
    """Whether the layout has had `part` written in its place."""
    return storage.layout.places[part].root is storage.layout.places[node].root


def _concatenate(node: Tensor, storage: Storage) -> list[Launch]:
    axis = node.params["axis"]
    starts = itertools.accumulate((part.shape[axis] for part in node.inputs), initial=0)
    placed = [(part, (0,) * axis + (start,)) for part, start in zip(node.inputs, starts) if part.size]
    placed = [(part, corner) for part, corner in placed if not _lies_within(node, part, storage)]
    return [_copy_into(node, storage, storage.view(part), corner) for part, corner in placed]


def _overwrite(node: Tensor, storage: Storage) -> list[Launch]:
    (base, patch), starts, steps = map(storage.view, node.inputs), node.params["starts"], node.params["steps"]
    if 0 in patch.shape:
        return [_copy_into(node, storage, base)]
    launches = []
    if any(base.strides) or set(steps) != {1}:
        launches.append(_copy_into(node, storage, base))
    else:  # padding: only what lies around the patch gets the one value
        for axis, (start, count) in enumerate(zip(starts, patch.shape)):
            for low, high in ((0, start), (start + count, node.shape[axis])):
                if low < high:
                    slab = base._replace(shape=(*patch.shape[:axis], high - low, *node.shape[axis + 1 :]))
                    launches.append(_copy_into(node, storage, slab, (*starts[:axis], low)))
    if _lies_within(node, node.inputs[1], storage):
        return launches
    return [*launches, _copy_into(node, storage, patch, starts, steps)]


def _scatter(node: Tensor, storage: Storage) -> list[Launch]:
    result, (updates, indices) = storage.view(node), map(storage.view, node.inputs)
    indices = indices._replace(strides=indices.strides + (0,) * (node.ndim - len(indices.shape)))  # of whole rows
    clear = copy_launch(
        storage.number(0, node.dtype), result, storage.layout.loop_orders[node], storage.tiling, node.origin
    )
    if 0 in updates.shape:
        return [clear]
    return [clear, scatter_launch(updates, indices, result, node.params.get("axis", 0), storage.tiling, node.origin)]


def _transform_tiles(node: Tensor, storage: Storage) -> list[Launch]:
    """Loops over (batch, grid, channels), with one operand for each element of a tile and for each point."""
    matrix, step, grid = node.params["matrix"], node.params["step"], node.params["grid"]
    to_points = node.primitive is TO_POINTS
    image, points = map(storage.view, (node.inputs[0], node) if to_points else (node, node.inputs[0]))
    shape, (sample, channel, down, across) = (image.shape[0], *grid, image.shape[1]), image.strides
    image = image._replace(shape=shape, strides=normalized(shape, (sample, down * step, across * step, channel)))
    per_point = points.strides[0]
    points = points._replace(shape=shape, strides=reshaped_strides(points.shape[1:], points.strides[1:], shape) or ())

    def square(corner: View, side: int, down: int, across: int) -> list[list[View]]:
        offsets = [[corner.offset + i * down + j * across for j in range(side)] for i in range(side)]
        return [[corner._replace(offset=offset) for offset in line] for line in offsets]

    wide, high = len(matrix[0]), len(matrix)
    if to_points:
        sources, results = square(image, wide, down, across), square(points, high, high * per_point, per_point)
    else:
        sources, results = square(points, wide, wide * per_point, per_point), square(image, high, down, across)
    factors = {value: storage.number(value, node.dtype) for row in matrix for value in row}
    return [transform_launch(sources, results, matrix, factors, storage.tiling, node.origin)]


_GENERATED: dict[Primitive, Callable[[Tensor, Storage], list[Launch]]] = {
    CONCATENATE: _concatenate,
    OVERWRITE: _overwrite,
    SCATTER_ADD: _scatter,
    SCATTER_ROWS: _scatter,
    TO_POINTS: _transform_tiles,
    TO_TILES: _transform_tiles,
}


def _library_call(node: Tensor, storage: Storage, target: Target) -> list[Launch]:
    reads = list(map(storage.view, node.inputs))
    launches = [_copy_into(node, storage, reads.pop())] if epilogue_of(node).residual else []
    size = target.scratch_bytes(node, [view.strides for view in reads])
    scratch = View(Buffer(size), uint8, (size,), (1,))
    return [*launches, LibraryLaunch(reads, [storage.view(node), scratch], node.origin, node)]
