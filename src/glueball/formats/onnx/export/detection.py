"""The sequential steps of detection, around ONNX's `NonMaxSuppression`. Results are padded, as MXNet's are."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int64
from glueball.core.extents import Dim, Extent, smaller
from glueball.core.primitives.loop import scan
from glueball.core.primitives.ordering import argsort
from glueball.core.tensor import Tensor, Type
from glueball.formats.onnx.export.native import HOST_RULES, NoConversion, native, vector
from glueball.ops.contrib import boxes, multibox, proposals
from glueball.ops.contrib.box_geometry import Box, as_corners, column, pack, unpack

rule = HOST_RULES.add


def _for_each_image(function: Callable[..., Sequence[Tensor]], *batches: Tensor) -> list[Tensor]:
    return scan(lambda carries, items, constants: ((), function(*items)), (), batches)[1]


def _ranked(scores: Tensor, valid: Tensor, limit: Extent) -> Tensor:
    return argsort(p.where(valid, scores, -math.inf), -1, descending=True, count=limit)


def _chosen_first(chosen: Tensor) -> Tensor:
    return argsort(~chosen, 0)


def _survivors(box: Box, valid: Tensor, groups: Tensor | None, threshold: float, enough: Extent = None) -> Tensor:
    """Which of the `valid` corner boxes, ranked best first, overlap no earlier survivor of their group by more."""
    if threshold < 0:
        raise NoConversion("ONNX's non-maximum suppression takes no negative threshold")
    [count], (left, top, right, bottom) = valid.shape, box
    # ONNX would swap corners that lie the wrong way round; to MXNet such a box is empty.
    corners = p.cast(pack([left, top, p.maximum(right, left), p.maximum(bottom, top)]), float32)
    # Ranks stand in for the scores, so that ties fall as they do here.
    ranks = p.expand_dims(p.where(valid, p.cast(count - p.iota(count), float32), -1), 0)
    if groups is not None:
        groups = p.where(valid, p.cast(groups, int64), 0)
        distinct = native("Unique", [groups], ((Dim.named(),), int64))
        ranks = p.where(p.equal(p.expand_dims(distinct, 1), groups), ranks, -1)
    limits = [vector([enough or count]), *(p.constant(np.array([one], float32)) for one in (min(threshold, 1), 0))]
    found = native(
        "NonMaxSuppression", [*(p.expand_dims(x, 0) for x in (corners, ranks)), *limits], ((Dim.named(), 3), int64)
    )
    positions = column(found, 2)
    return p.scatter_add(p.ones_like(positions), positions, 0, count) > 0


@rule(boxes.surviving_rows)
def _box_nms(
    types: Sequence[Type],
    data: Tensor,
    count: Extent,
    overlap_thresh: float,
    valid_thresh: float,
    coord_start: int,
    score_index: int,
    id_index: int,
    background_id: int,
    by_class: bool,
    centered: bool,
) -> list[Tensor]:
    def sources(rows: Tensor) -> list[Tensor]:
        valid = column(rows, score_index) > valid_thresh
        if id_index >= 0:
            valid &= p.not_equal(column(rows, id_index), background_id)
        best = _ranked(column(rows, score_index), valid, count)
        rows = p.take(rows, best, 0)
        box = as_corners(unpack(p.slice_axis(rows, 1, coord_start, 4)), "center" if centered else "corner")
        kept = _survivors(box, p.take(valid, best, 0), column(rows, id_index) if by_class else None, overlap_thresh)
        return [p.take(p.where(kept, best, -1), _chosen_first(kept), 0)]

    return _for_each_image(sources, data)


@rule(multibox.select_detections)
def _multibox_detection(
    types: Sequence[Type], data: Tensor, threshold: float, nms_threshold: float, by_class: bool, topk: int
) -> list[Tensor]:
    def detections(rows: Tensor) -> list[Tensor]:
        total, valid = rows.shape[0], column(rows, 1) >= threshold
        found = p.take(p.where(p.expand_dims(valid, 1), rows, -1), _chosen_first(valid), 0)
        if not 0 < nms_threshold <= 1:
            return [found]
        count = smaller(topk, total) if topk > 0 else total
        order = _ranked(column(rows, 1), valid, count)
        valid = p.take(valid, order, 0)
        best = p.where(p.expand_dims(valid, 1), p.take(rows, order, 0), -1)
        just_below = float(np.nextafter(np.float32(nms_threshold), np.float32(0)))  # an equal overlap suppresses too
        kept = _survivors(unpack(p.slice_axis(best, 1, 2, 4)), valid, column(best, 0) if by_class else None, just_below)
        result = p.concatenate([best, p.slice_axis(found, 0, count, total - count)], 0)
        is_class = p.equal(p.positions(result.shape, 1), 0)
        return [p.where(is_class & ~p.expand_dims(p.pad(kept, [(0, total - count)]), 1), -1, result)]

    return _for_each_image(detections, data)


@rule(proposals.select_proposals)
def _proposals(
    types: Sequence[Type], corners: Tensor, scores: Tensor, before: int, after: int, threshold: float
) -> list[Tensor]:
    def proposed(image: Tensor, corners: Tensor, scores: Tensor) -> list[Tensor]:
        total = scores.shape[0]
        best = _ranked(scores, ~p.is_nan(scores), smaller(before, total) if before > 0 else total)
        left, top, right, bottom = unpack(p.take(corners, best, 0))
        kept = _survivors((left, top, right + 1, bottom + 1), best >= 0, None, threshold, after)
        repeated = p.iota(after) % p.reduce_sum(p.cast(kept, int64))
        chosen = p.take(best, p.take(_chosen_first(kept), repeated, 0), 0)
        rois = p.concatenate([p.full((after, 1), image, corners.dtype), p.take(corners, chosen, 0)], 1)
        return [rois, p.take(scores, chosen, 0)]

    results = _for_each_image(proposed, p.iota(scores.shape[0]), corners, scores)
    return [p.reshape(result, shape) for result, (shape, _) in zip(results, types)]


@rule(multibox.hardest_anchors)
def _hardest_anchors(types: Sequence[Type], scores: Tensor, allowed: Tensor, counts: Tensor) -> list[Tensor]:
    ranks = argsort(_ranked(scores, allowed, scores.shape[1]), 1)
    return [allowed & (ranks < p.expand_dims(counts, 1))]


@rule(boxes.match_each)
def _matching(types: Sequence[Type], scores: Tensor, threshold: float, limit: int | None) -> list[Tensor]:
    batch, rows, columns = scores.shape

    def match_best(carries: list[Tensor], items: Any, constants: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (of_rows, of_columns), [eligible] = carries, constants
        is_open = p.expand_dims(of_rows < 0, 2) & p.expand_dims(of_columns < 0, 1)
        remaining = p.reshape(p.where(is_open, eligible, -math.inf), (batch, rows * columns))
        best = argsort(remaining, 1, descending=True, count=1)
        row, partner, exists = best / columns, best % columns, p.gather(remaining, best, 1) > -math.inf
        of_rows = p.where(exists & p.equal(p.iota(rows), row), partner, of_rows)
        return [of_rows, p.where(exists & p.equal(p.iota(columns), partner), row, of_columns)], []

    rounds = smaller(rows, columns) if limit is None else smaller(smaller(rows, columns), limit)
    unmatched = [p.full(shape, -1, dtype) for shape, dtype in types]
    return scan(match_best, unmatched, [p.iota(rounds)], [p.where(scores > threshold, scores, -math.inf)])[0]
