"""The anchors, training targets and detections of SSD. Coordinates are shares of the image, and no gradient passes."""

import functools

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float64, int64
from glueball.core.errors import require
from glueball.core.extents import Extent, agree, agree_shapes, is_known
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Floats
from glueball.ops.contrib import box_geometry as geometry
from glueball.ops.contrib import greedy
from glueball.ops.contrib.box_geometry import Box, as_centers, column, pack, unpack
from glueball.ops.contrib.boxes import best_pairs
from glueball.ops.nn.checks import require_floats
from glueball.ops.record import operator

_LEAST_OVERLAP = 1e-6  # an object that no anchor overlaps by more gets none


@operator("_contrib_MultiBoxPrior", "_npx_multibox_prior", precision="full")
def multibox_prior(
    data: Tensor,
    *,
    sizes: Floats = (1.0,),
    ratios: Floats = (1.0,),
    clip: bool = False,
    steps: Floats = (-1.0, -1.0),
    offsets: Floats = (0.5, 0.5),
) -> Tensor:
    """Corner anchors (1, anchors, 4) around each cell of a feature map (N, C, H, W).

    A cell gets every size in the first width-to-height ratio, then the first size in every other ratio. `steps` and
    `offsets` are (y, x); steps that are not positive spread the cells over the image.
    """
    require_floats(data)
    require(data.ndim >= 4, "the data must have shape (batch, channels, height, width)")
    require(sizes and ratios and min(ratios) > 0, "there must be at least one size and one ratio, which is positive")
    require(len(steps) == 2 and steps[0] * steps[1] >= 0, f"steps {steps} must be two numbers of one sign")
    require(len(offsets) == 2 and all(0 <= one <= 1 for one in offsets), f"offsets {offsets} must be two in [0, 1]")
    size, ratio = np.transpose([(one, ratios[0]) for one in sizes] + [(sizes[0], one) for one in ratios[1:]])
    # A cell's corners lie along one axis, x and y in turn, which makes rows long enough for vectors.
    grid = (*data.shape[2:4], 4 * len(size))
    rows, columns = (p.constant(extent, float64) for extent in grid[:2])
    step_y, step_x = steps if min(steps) > 0 else (1 / rows, 1 / columns)
    y, x = (p.cast(p.positions(grid, axis), float64) + offsets[axis] for axis in (0, 1))
    half_width, half_height = size * np.sqrt(ratio) / 2, size / np.sqrt(ratio) / 2
    reach = p.constant(np.stack([-half_width, -half_height, half_width, half_height], 1).ravel())
    is_x = p.constant(np.arange(grid[2]) % 2 == 0)
    corners = p.where(is_x, x * step_x + reach * (rows / columns), y * step_y + reach)
    anchors = p.cast(p.clip(corners, 0, 1) if clip else corners, data.dtype)
    return p.reshape(anchors, (1, grid[0] * grid[1] * len(size), 4))


def _anchor_box(anchor: Tensor, classes: Tensor, variances: Floats) -> tuple[Box, Extent]:
    """The corners of the anchors, each (1, anchors), and their number."""
    require(len(variances) == 4, f"there must be four variances, not {variances}")
    require(classes.ndim == 3, "the class predictions must have shape (batch, classes, anchors)")
    _, count, _ = agree_shapes(anchor.shape, (1, classes.shape[2], 4), "the anchors must have shape (1, anchors, 4)")
    return unpack(p.widen(anchor)), count


def hardest_anchors(scores: np.ndarray, allowed: np.ndarray, counts: np.ndarray) -> np.ndarray:
    chosen = np.zeros(scores.shape, bool)
    for image, count in enumerate(counts):
        candidates = np.flatnonzero(allowed[image])
        chosen[image, candidates[greedy.ranked(scores[image, candidates], count)]] = True
    return chosen


def _mined(cls_pred: Tensor, allowed: Tensor, counts: Tensor) -> Tensor:
    """The `counts` allowed anchors of each image that are least believed to be background."""
    odds = p.exp(cls_pred - p.reduce_max(cls_pred, 1, keepdims=True))
    background = p.squeeze(p.slice_axis(odds, 1, 0, 1), 1) / p.reduce_sum(odds, 1)
    return p.host_call(hardest_anchors, [-background, allowed, counts], [(allowed.shape, boolean)])[0]


@operator(
    "_contrib_MultiBoxTarget",
    "_npx_multibox_target",
    outputs=("loc_target", "loc_mask", "cls_target"),
    precision="full",
)
def multibox_target(
    anchor: Tensor,
    label: Tensor,
    cls_pred: Tensor,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
) -> list[Tensor]:
    """Box offsets (B, anchors * 4), their mask, and classes (B, anchors) in which 0 is the background.

    `label` (B, objects, 5 or more) has rows of class and corners, and ends at the first class of -1. Each object
    takes its best anchor, and other anchors take an object that they overlap by more than `overlap_threshold`. The
    rest are background. With a positive `negative_mining_ratio`, only that many for each positive anchor are (but at
    least `minimum_negative_samples`): those that overlap less than `negative_mining_thresh` and that `cls_pred` gets
    most wrong. All others, and all in an image without objects, get `ignore_label`.
    """
    require_floats(anchor, label, cls_pred)
    anchors, count = _anchor_box(anchor, cls_pred, variances)
    wide = label.ndim == 3 and (not is_known(label.shape[2]) or label.shape[2] >= 5)
    require(wide and label.shape[1] != 0, "the label must have shape (batch, 1 or more objects, 5 or more)")
    batch, objects = agree(label.shape[0], cls_pred.shape[0], "label and cls_pred need one batch size"), label.shape[1]
    label, slots = p.widen(label), p.iota(objects)
    present = p.reduce_min(p.where(p.equal(column(label, 0), -1), slots, objects), 1, keepdims=True)

    truths = [p.expand_dims(column(label, index), 1) for index in range(1, 5)]
    overlaps = geometry.overlap([p.expand_dims(one, 2) for one in anchors], truths)
    overlaps = p.where(p.expand_dims(slots < present, 1), overlaps, -1)
    claimed, _ = best_pairs(overlaps, _LEAST_OVERLAP)
    closest, positive = p.reduce_max(overlaps, 2), claimed >= 0
    if overlap_threshold > 0:
        positive |= closest > overlap_threshold
    negative = ~positive & (present > 0)
    if negative_mining_ratio > 0:
        require(negative_mining_thresh > 0, f"negative_mining_thresh must be positive, not {negative_mining_thresh}")
        wanted = p.cast(p.reduce_sum(p.cast(positive, label.dtype), 1) * negative_mining_ratio, int64)
        allowed = negative & (closest < negative_mining_thresh)
        negative = _mined(p.widen(cls_pred), allowed, p.maximum(wanted, minimum_negative_samples))

    owner = p.where(claimed >= 0, claimed, p.argmax(overlaps, 2))
    kind, *corners = (p.gather(column(label, index), owner, 1) for index in range(5))
    deltas = geometry.encode(as_centers(corners, "corner"), as_centers(anchors, "corner"))
    offsets = pack([p.where(positive, delta / variance, 0) for delta, variance in zip(deltas, variances)])
    mask = p.broadcast_to(p.expand_dims(positive, -1), offsets.shape)
    classes = p.where(positive, kind + 1, p.cast(p.where(negative, 0, ignore_label), kind.dtype))
    results = (p.reshape(offsets, (batch, count * 4)), p.reshape(mask, (batch, count * 4)), classes)
    return [p.stop_gradient(p.cast(result, anchor.dtype)) for result in results]


def select_detections(
    rows: np.ndarray, threshold: float, nms_threshold: float, by_class: bool, topk: int
) -> np.ndarray:
    result = np.full(rows.shape, -1, rows.dtype)
    for image, candidates in enumerate(rows):
        found = candidates[candidates[:, 1] >= threshold]
        result[image, : len(found)] = found
        if 0 < nms_threshold <= 1:
            best = found[greedy.ranked(found[:, 1], topk if topk > 0 else len(found))]
            kept = greedy.survivors(best[:, 2:], nms_threshold, best[:, 0] if by_class else None, inclusive=True)
            result[image, : len(best)] = best
            result[image, :, 0] = -1
            result[image, kept, 0] = best[kept, 0]
    return result


@operator("_contrib_MultiBoxDetection", "_npx_multibox_detection", precision="full")
def multibox_detection(
    cls_prob: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Tensor:
    """Rows (B, anchors, 6) of class, score and corners. A class of -1 marks a row that holds no detection.

    Each anchor takes its likeliest class in `cls_prob` (B, classes, anchors), counted without the background, if that
    scores at least `threshold`. With an `nms_threshold` in (0, 1], the rows are sorted by score, and only the survivors
    of non-maximum suppression among the `nms_topk` best keep their class.
    """
    require_floats(cls_prob, loc_pred, anchor)
    anchors, count = _anchor_box(anchor, cls_prob, variances)
    batch, _ = agree_shapes(loc_pred.shape, (cls_prob.shape[0], count * 4), "loc_pred must be (batch, anchors * 4)")
    classes = cls_prob.shape[1]
    named = background_id >= 0 and (not is_known(classes) or classes > max(background_id, 1))
    require(named, f"background_id {background_id} must name one of at least 2 classes")
    after = p.slice_axis(cls_prob, 1, background_id + 1, classes - background_id - 1)
    foreground = p.concatenate([p.slice_axis(cls_prob, 1, 0, background_id), after], 1) if background_id else after
    score = p.widen(p.reduce_max(foreground, 1))
    deltas = unpack(p.reshape(p.widen(loc_pred), (batch, count, 4)))
    corners = geometry.decode(deltas, as_centers(anchors, "corner"), variances)
    rows = pack(
        [p.cast(p.argmax(foreground, 1), score.dtype), score, *(p.clip(x, 0, 1) if clip else x for x in corners)]
    )
    function = functools.partial(
        select_detections, threshold=threshold, nms_threshold=nms_threshold, by_class=not force_suppress, topk=nms_topk
    )
    return p.cast(p.host_call(function, [rows], [rows.type])[0], cls_prob.dtype)
