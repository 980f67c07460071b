"""The launches that each cluster of nodes becomes."""

import itertools
from collections.abc import Callable, Collection, Sequence

from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.fusion import Cluster
from glueball.compiler.kernels import copy_launch, kernel_launches, scatter_launch
from glueball.compiler.plan import Buffer, HostLaunch, Launch, LibraryLaunch, Step, View
from glueball.compiler.storage import Storage
from glueball.compiler.strides import through_region
from glueball.compiler.target import Target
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
        return Step("library", members, _library_call(node, members[1:] or members, storage, target))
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


_GENERATED: dict[Primitive, Callable[[Tensor, Storage], list[Launch]]] = {
    CONCATENATE: _concatenate,
    OVERWRITE: _overwrite,
    SCATTER_ADD: _scatter,
    SCATTER_ROWS: _scatter,
}


def _library_call(node: Tensor, results: Sequence[Tensor], storage: Storage, target: Target) -> list[Launch]:
    reads = list(map(storage.view, node.inputs))
    launches = [_copy_into(node, storage, reads.pop())] if epilogue_of(node).residual else []
    size = target.scratch_bytes(node, [view.strides for view in reads])
    scratch = View(Buffer(size), uint8, (size,), (1,))
    return [*launches, LibraryLaunch(reads, [*map(storage.view, results), scratch], node.origin, node)]
