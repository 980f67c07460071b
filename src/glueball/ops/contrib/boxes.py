"""Comparing, matching, coding and suppressing bounding boxes. As in MXNet, only `box_nms` passes a gradient."""

import functools

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.extents import Extent, agree, agree_shapes, is_known, size_of, smaller
from glueball.core.tensor import Tensor
from glueball.ops.contrib import box_geometry as geometry
from glueball.ops.contrib import greedy
from glueball.ops.contrib.box_geometry import Format, as_centers, as_corners, pack, unpack
from glueball.ops.nn.checks import require_floats
from glueball.ops.record import operator


@operator("_contrib_box_iou", precision="full")
def box_iou(lhs: Tensor, rhs: Tensor, *, format: Format = "corner") -> Tensor:
    """Intersection over union of every box of `lhs` (..., 4) with every box of `rhs` (..., 4)."""
    require_floats(lhs, rhs)
    require(lhs.ndim >= 2 and rhs.ndim >= 2, "the boxes must have at least 2 dimensions")
    first = [p.reshape(x, (*x.shape, *[1] * (rhs.ndim - 1))) for x in as_corners(unpack(lhs), format)]
    return p.stop_gradient(geometry.overlap(first, as_corners(unpack(rhs), format)))


@operator("_contrib_box_encode", outputs=2, sizes=lambda at, *shapes: {"means": (4,), "stds": (4,)}, precision="full")
def box_encode(
    samples: Tensor, matches: Tensor, anchors: Tensor, refs: Tensor, means: Tensor, stds: Tensor
) -> list[Tensor]:
    """Regression targets (B, N, 4) from corner `anchors` (B, N, 4) to the corner `refs` (B, M, 4) at `matches` (B, N).

    They are standardized by `means` and `stds`. The second output is 1 where `samples` (B, N) exceeds 0.5, and both
    are 0 elsewhere.
    """
    require_floats(anchors, refs, means, stds)
    require(anchors.ndim == refs.ndim == 3, "anchors and refs must have shape (batch, boxes, 4)")
    agree(anchors.shape[0], refs.shape[0], "anchors and refs must have one batch size")
    for per_anchor in (samples, matches):
        agree_shapes(per_anchor.shape, anchors.shape[:2], "samples and matches need one element for each anchor")
    for statistic in (means, stds):
        agree_shapes(statistic.shape, (4,), "means and stds need one element for each coordinate")
    positive = p.expand_dims(samples > 0.5, -1)
    matched = p.gather(refs, p.where(positive, p.expand_dims(matches, -1), 0), 1)
    deltas = geometry.encode(as_centers(unpack(matched), "corner"), as_centers(unpack(anchors), "corner"))
    targets = p.where(positive, (pack(deltas) - means) / stds, 0)
    return [p.stop_gradient(targets), p.cast(p.broadcast_to(positive, targets.shape), anchors.dtype)]


@operator("_contrib_box_decode", precision="full")
def box_decode(
    data: Tensor,
    anchors: Tensor,
    *,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: Format = "center",
) -> Tensor:
    """Corner boxes from predicted offsets (B, N, 4), scaled by the four stds, and `anchors` (1, N, 4) in `format`.

    A positive `clip` bounds the logarithm of a box's growth.
    """
    require_floats(data, anchors)
    require(data.ndim == anchors.ndim == 3, "data and anchors must have shape (batch, boxes, 4)")
    agree(data.shape[1], anchors.shape[1], "there must be one anchor for each box")
    if anchors.shape[0] != 1:
        agree(data.shape[0], anchors.shape[0], "the anchors must be shared or given for each image")
    anchor = as_centers(unpack(anchors), format)
    corners = geometry.decode(unpack(data), anchor, (std0, std1, std2, std3), clip if clip > 0 else None)
    return p.stop_gradient(pack(corners))


def match_each(scores: np.ndarray, threshold: float, limit: int | None) -> list[np.ndarray]:
    of_rows, of_columns = (np.empty((len(scores), extent), np.int64) for extent in scores.shape[1:])
    for index, matrix in enumerate(scores):
        of_rows[index], of_columns[index] = greedy.match_greedily(matrix, threshold, limit)
    return [of_rows, of_columns]


def best_pairs(scores: Tensor, threshold: float, limit: int | None = None) -> list[Tensor]:
    """`greedy.match_greedily` for each matrix of a batch."""
    *batch, rows, columns = scores.shape
    count = size_of(batch)
    function = functools.partial(match_each, threshold=threshold, limit=limit)
    types = [((count, rows), int64), ((count, columns), int64)]
    partners = p.host_call(function, [p.reshape(p.widen(scores), (count, rows, columns))], types)
    return [p.reshape(one, (*batch, one.shape[1])) for one in partners]


@operator("_contrib_bipartite_matching", outputs=2, precision="full")
def bipartite_matching(data: Tensor, *, is_ascend: bool = False, threshold: float, topk: int = -1) -> list[Tensor]:
    """Pair the rows and columns of score matrices, best score first, while scores are better than `threshold`.

    Gives each row's column and each column's row, or -1. With `is_ascend`, lower is better. A positive `topk`
    bounds the number of pairs.
    """
    require_floats(data)
    require(data.ndim >= 2, "the scores must have at least 2 dimensions")
    scores, threshold = (-data, -threshold) if is_ascend else (data, threshold)
    return [p.cast(partners, data.dtype) for partners in best_pairs(scores, threshold, topk if topk > 0 else None)]


def surviving_rows(
    data: np.ndarray,
    *,
    count: int,
    overlap_thresh: float,
    valid_thresh: float,
    coord_start: int,
    score_index: int,
    id_index: int,
    background_id: int,
    by_class: bool,
    centered: bool,
) -> np.ndarray:
    sources = np.full((len(data), count), -1)
    for image, rows in enumerate(data):
        valid = np.flatnonzero(rows[:, score_index] > valid_thresh)
        if id_index >= 0:
            valid = valid[rows[:, id_index][valid] != background_id]
        best = valid[greedy.ranked(rows[:, score_index][valid], count)]
        boxes = rows[best, coord_start : coord_start + 4]
        if centered:
            boxes = np.concatenate([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
        classes = rows[best, id_index].astype(np.int64) if by_class else None
        kept = best[greedy.survivors(boxes, overlap_thresh, classes)]
        sources[image, : len(kept)] = kept
    return sources


def _check_columns(width: Extent, coord_start: int, score_index: int, id_index: int) -> None:
    used = [*range(coord_start, coord_start + 4), score_index, *([id_index] if id_index >= 0 else [])]
    layout = f"coord_start {coord_start} (4 columns), score_index {score_index} and id_index {id_index}"
    require(len(set(used)) == len(used), f"{layout} must name different columns")
    require(min(used) >= 0 and (not is_known(width) or max(used) < width), f"{layout} must lie in {width} columns")


def _reformatted(rows: Tensor, start: int, given: Format, wanted: Format) -> Tensor:
    if given == wanted:
        return rows
    box = unpack(p.slice_axis(rows, -1, start, 4))
    converted = as_corners(box, given) if wanted == "corner" else as_centers(box, given)
    return p.overwrite(rows, pack(converted), (*[0] * (rows.ndim - 1), start))


@operator("_contrib_box_nms", "_contrib_box_non_maximum_suppression", same_shape=True, precision="full")
def box_nms(
    data: Tensor,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Tensor:
    """Non-maximum suppression of the rows of (..., boxes, columns): survivors by falling score, then rows of -1.

    Candidates are the `topk` best rows that score above `valid_thresh` and are not of class `background_id`; a `topk`
    of 0 turns the operator off. One goes if its IoU with a better survivor exceeds `overlap_thresh`. With an
    `id_index` and without `force_suppress`, only boxes of one class compete.
    """
    require_floats(data)
    require(data.ndim >= 2, "the data must have shape (..., boxes, columns)")
    *batch, boxes, width = data.shape
    _check_columns(width, coord_start, score_index, id_index)
    if topk == 0 or boxes == 0:
        return _reformatted(data, coord_start, in_format, out_format)
    count = smaller(topk, boxes) if topk > 0 else boxes
    rows = p.reshape(data, (size_of(batch), boxes, width))
    function = functools.partial(
        surviving_rows,
        count=count,
        overlap_thresh=overlap_thresh,
        valid_thresh=valid_thresh,
        coord_start=coord_start,
        score_index=score_index,
        id_index=id_index,
        background_id=background_id,
        by_class=id_index >= 0 and not force_suppress,
        centered=in_format == "center",
    )
    [sources] = p.host_call(function, [p.widen(rows)], [((rows.shape[0], count), int64)])
    sources = p.expand_dims(sources, -1)
    kept = _reformatted(p.gather(rows, p.maximum(sources, 0), 1), coord_start, in_format, out_format)
    return p.reshape(p.pad(p.where(sources >= 0, kept, -1), [(0, 0), (0, boxes - count), (0, 0)], -1), data.shape)
