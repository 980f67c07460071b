"""The region proposals of Faster R-CNN. Boxes are in pixels and include both ends, so a side is `high - low + 1`."""

import functools
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Floats
from glueball.ops.contrib import greedy
from glueball.ops.contrib.box_geometry import Box, column, decode, pack, unpack
from glueball.ops.nn.checks import require_floats
from glueball.ops.record import operator


def _anchor_sides(stride: int, scales: Floats, ratios: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Widths and heights. A cell is reshaped to each ratio in whole pixels, then scaled."""
    widths = np.floor(np.sqrt(np.floor(stride * stride / np.array(ratios))) + 0.5)
    heights = np.floor(widths * ratios + 0.5)
    return np.outer(widths, scales).ravel(), np.outer(heights, scales).ravel()


def _predicted(deltas: Tensor, stride: int, sides: tuple[np.ndarray, np.ndarray], iou_loss: bool) -> Box:
    """The corners that `deltas` (batch, height, width, anchors, 4) make of the anchors."""
    grid, dtype = deltas.shape[:-1], deltas.dtype
    y, x = (p.cast(p.positions(grid, axis), dtype) * stride + (stride - 1) / 2 for axis in (1, 2))
    width, height = (p.constant(side, dtype) for side in sides)
    if iou_loss:
        anchor = (x - width * 0.5, y - height * 0.5, x + width * 0.5, y + height * 0.5)
        edges: Box = [edge + delta for edge, delta in zip(anchor, unpack(deltas))]
    else:
        edges = decode(unpack(deltas), (x, y, width, height), (1, 1, 1, 1))
    return [edge + inward for edge, inward in zip(edges, (0.5, 0.5, -0.5, -0.5))]  # from edges to the pixels inside


def select_proposals(
    boxes: np.ndarray, scores: np.ndarray, before: int, after: int, threshold: float
) -> list[np.ndarray]:
    rois, kept_scores = np.empty((len(boxes), after, 5), boxes.dtype), np.empty((len(boxes), after), boxes.dtype)
    for image in range(len(boxes)):
        best = greedy.ranked(scores[image], before if before > 0 else scores.shape[1])
        kept = np.resize(best[greedy.survivors(boxes[image, best], threshold, margin=1, enough=after)], after)
        rois[image, :, 0], rois[image, :, 1:], kept_scores[image] = image, boxes[image, kept], scores[image, kept]
    return [rois.reshape(-1, 5), kept_scores.reshape(-1, 1)]


def _sizes(at: Any, cls_prob: Shape, *_: Any) -> dict[str, Shape]:
    require(len(cls_prob) == 4, "cls_prob must have shape (batch, 2 * anchors, height, width)")
    return {"bbox_pred": (cls_prob[0], cls_prob[1] * 2, *cls_prob[2:]), "im_info": (cls_prob[0], 3)}


def _outputs(at: Any) -> tuple[str, ...]:
    return ("output", "score") if at.output_score else ("output",)


@operator("_contrib_Proposal", outputs=_outputs, sizes=_sizes, precision="full")
@operator("_contrib_MultiProposal", outputs=_outputs, sizes=_sizes, precision="full")
def proposal(
    cls_prob: Tensor,
    bbox_pred: Tensor,
    im_info: Tensor,
    *,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Floats = (4.0, 8.0, 16.0, 32.0),
    ratios: Floats = (0.5, 1.0, 2.0),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> list[Tensor]:
    """`rpn_post_nms_top_n` rows of (image, left, top, right, bottom) for each image, and on request their scores.

    They survive non-maximum suppression among the `rpn_pre_nms_top_n` best anchors, and repeat if they are too few.
    The second half of the channels of `cls_prob` scores the anchors, and `bbox_pred` moves them: with `iou_loss`, each
    corner by pixels. `im_info` has rows of (height, width, scale). No gradient passes.
    """
    require_floats(cls_prob, bbox_pred, im_info)
    require(cls_prob.ndim == 4 and 0 not in cls_prob.shape[1:], "cls_prob must be (batch, 2 * anchors, height, width)")
    require(rpn_post_nms_top_n > 0 and feature_stride > 0, "rpn_post_nms_top_n and feature_stride must be positive")
    require(ratios and min(ratios) > 0, f"ratios {ratios} must be positive")
    batch, channels, rows, columns = cls_prob.shape
    anchors = len(scales) * len(ratios)
    agree(channels, 2 * anchors, "cls_prob must have 2 channels for each pair of a scale and a ratio")
    agree_shapes(bbox_pred.shape, (batch, 4 * anchors, rows, columns), "bbox_pred needs 4 channels for each anchor")
    agree_shapes(im_info.shape, (batch, 3), "im_info must have a height, a width and a scale for each image")

    scores = p.move_axis(p.slice_axis(p.widen(cls_prob), 1, anchors, anchors), 1, -1)
    deltas = p.reshape(p.move_axis(p.widen(bbox_pred), 1, -1), (*scores.shape, 4))
    height, width, zoom = (p.reshape(column(p.widen(im_info), index), (batch, 1, 1, 1)) for index in range(3))
    corners = _predicted(deltas, feature_stride, _anchor_sides(feature_stride, scales, ratios), iou_loss)
    corners = [p.relu(p.minimum(corner, limit - 1)) for corner, limit in zip(corners, (width, height) * 2)]

    # Boxes that are too small, and those of cells in the image's padding, go to the end of the queue.
    least = zoom * rpn_min_size
    rejected = small = (corners[2] - corners[0] + 1 < least) | (corners[3] - corners[1] + 1 < least)
    for axis, extent in ((1, height), (2, width)):
        rejected |= p.cast(p.positions(scores.shape, axis), scores.dtype) >= p.trunc(extent / feature_stride)
    boxes = pack([p.where(small, one + least * half, one) for one, half in zip(corners, (-0.5, -0.5, 0.5, 0.5))])

    count, kept = rows * columns * anchors, batch * rpn_post_nms_top_n
    function = functools.partial(
        select_proposals, before=rpn_pre_nms_top_n, after=rpn_post_nms_top_n, threshold=threshold
    )
    inputs = [p.reshape(boxes, (batch, count, 4)), p.reshape(p.where(rejected, -1, scores), (batch, count))]
    results = p.host_call(function, inputs, [((kept, 5), scores.dtype), ((kept, 1), scores.dtype)])
    return [p.cast(result, cls_prob.dtype) for result in results[: 1 + output_score]]
