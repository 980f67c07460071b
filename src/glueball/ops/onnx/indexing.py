"""Operators that read or write at indices, and those that find indices."""

from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.extents import Extent, normalize_axis, size_of
from glueball.core.primitives.assignment import assign_rows
from glueball.core.primitives.ordering import argsort
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import Value, rule

Reduction = Literal["none", "add", "mul", "max", "min"]
_UFUNCS: dict[str, np.ufunc] = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _from_start(indices: Tensor, extent: Extent) -> Tensor:
    indices = p.cast(indices, int64)
    return p.where(indices < 0, indices + extent, indices)


def _flat(coordinates: Tensor, extents: tuple[Extent, ...]) -> Tensor:
    """The row-major position of each tuple in the last axis. A tuple that lies outside gets one that does too."""
    position = p.full(coordinates.shape[:-1], 0, int64)
    outside = position < 0
    for axis, extent in enumerate(extents):
        index = _from_start(p.squeeze(p.slice_axis(coordinates, coordinates.ndim - 1, axis, 1), -1), extent)
        position, outside = position * extent + index, outside | (index < 0) | (index >= extent)
    return p.where(outside, size_of(extents), position)


@rule("Gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return p.take(x, _from_start(indices, x.shape[axis]), axis)


@rule("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normalize_axis(axis, x.ndim)
    corner = [x.shape[at] if at == axis else extent for at, extent in enumerate(indices.shape)]
    return p.gather(p.strided_slice(x, [0] * x.ndim, corner, [1] * x.ndim), _from_start(indices, x.shape[axis]), axis)


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    end = batch_dims + int(indices.shape[-1])
    batch, indexed, rest = size_of(x.shape[:batch_dims]), x.shape[batch_dims:end], x.shape[end:]
    rows = p.reshape(_flat(indices, indexed), (batch, size_of(indices.shape[batch_dims:-1]), 1))
    picked = p.gather(p.reshape(x, (batch, size_of(indexed), size_of(rest))), rows, 1)
    return p.reshape(picked, (*indices.shape[:-1], *rest))


def _scattered(x: Tensor, depth: int, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`x` with updates at `rows`, which count through its first `depth` axes."""
    table = p.reshape(x, (size_of(x.shape[:depth]), size_of(x.shape[depth:])))
    rows, updates = p.reshape(rows, (rows.size,)), p.reshape(updates, (rows.size, table.shape[1]))

    def folded(table: np.ndarray, rows: np.ndarray, updates: np.ndarray) -> np.ndarray:
        _UFUNCS[reduction].at(table := table.copy(), rows, updates)
        return table

    if reduction == "none":
        table = assign_rows(table, updates, rows)
    elif reduction == "add":
        table = table + p.scatter_add(updates, p.expand_dims(rows, 1), 0, table.shape[0])
    else:
        [table] = p.host_call(folded, [table, rows, updates], [table.type])
    return p.reshape(table, x.shape)


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    depth = int(indices.shape[-1])
    return _scattered(x, depth, _flat(indices, x.shape[:depth]), updates, reduction)


@rule("ScatterElements", "Scatter")
def _scatter(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none") -> Tensor:
    axis, shape = normalize_axis(axis, x.ndim), indices.shape
    parts = [p.cast(indices, int64) if at == axis else p.positions(shape, at) for at in range(x.ndim)]
    coordinates = p.concatenate([p.expand_dims(p.broadcast_to(part, shape), x.ndim) for part in parts], x.ndim)
    return _scattered(x, x.ndim, _flat(coordinates, x.shape), updates, reduction)


@rule("TensorScatter")
def _tensor_scatter(
    cache: Tensor, update: Tensor, starts: Any = None, *, axis: int = -2, mode: Literal["linear", "circular"] = "linear"
) -> Tensor:
    axis = normalize_axis(axis, cache.ndim)
    places = p.positions(update.shape, axis)
    places = places if starts is None else places + p.reshape(starts, (starts.size, *[1] * (cache.ndim - 1)))
    places = places % cache.shape[axis] if mode == "circular" else places
    return _scatter(cache, p.broadcast_to(places, update.shape), update, axis=axis)


@rule("OneHot")
def _one_hot(indices: Tensor, depth: Value, values: Tensor, *, axis: int = -1) -> Tensor:
    axis, count = normalize_axis(axis, indices.ndim + 1), int(depth.item())
    places = p.positions((*indices.shape[:axis], count, *indices.shape[axis:]), axis)
    off, on = (p.reshape(value, ()) for value in p.split(values, [1, 1], 0))
    return p.where(p.equal(p.expand_dims(_from_start(indices, count), axis), places), on, off)


@rule("TopK")
def _top_k(x: Tensor, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """Without `sorted`, any order will do."""
    indices = argsort(x, normalize_axis(axis, x.ndim), bool(largest), k.item())
    return [p.gather(x, indices, axis), indices]


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    lengths = p.reshape(p.cast(lengths, int64), [lengths.size if at == batch_axis else 1 for at in range(x.ndim)])
    times = p.positions(x.shape, time_axis)
    return p.gather(x, p.where(times < lengths, lengths - 1 - times, times), time_axis)


@rule("NonZero", on_host=True)
def _non_zero(x: np.ndarray) -> np.ndarray:
    return np.argwhere(x).T.astype(int64)


@rule("Compress", on_host=True)
def _compress(x: np.ndarray, condition: np.ndarray, *, axis: int | None = None) -> np.ndarray:
    return np.compress(condition, x, axis)


@rule("Unique", on_host=True)
def _unique(x: np.ndarray, *, axis: int | None = None, sorted: int = 1) -> list[np.ndarray]:
    values, firsts, inverse, counts = np.unique(
        x, return_index=True, return_inverse=True, return_counts=True, axis=axis
    )
    order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
    return [np.take(values, order, axis or 0), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]


@rule("NonMaxSuppression", on_host=True)
def _non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    most: Any = None,
    iou_threshold: Any = None,
    score_threshold: Any = None,
    *,
    center_point_box: int = 0,
) -> np.ndarray:
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    limit, allowed = (0 if value is None else value.ravel()[0] for value in (most, iou_threshold))
    chosen = []
    for image, label in np.ndindex(scores.shape[:2]):
        low, high, score = lows[image], highs[image], scores[image, label]
        areas, left = np.prod(high - low, -1), np.argsort(-score, kind="stable")
        left = left if score_threshold is None else left[score[left] > score_threshold.ravel()[0]]
        for _ in range(min(limit, len(left))):
            if not len(left):
                break
            best, left = left[0], left[1:]
            chosen.append((image, label, best))
            shared = np.prod(np.maximum(np.minimum(high[best], high[left]) - np.maximum(low[best], low[left]), 0), -1)
            with np.errstate(all="ignore"):
                left = left[~(shared / (areas[best] + areas[left] - shared) > allowed)]
    return np.array(chosen, int64).reshape(-1, 3)
