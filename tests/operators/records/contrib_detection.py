import numpy as np

from support.detection import iou, middles, moved, offsets_between, pair_off, random_boxes, sides, suppress
from support.given import Given
from support.records import floats, record

SHARP = ("float32", "float64")  # float16 would round scores into ties
VARIANCES = np.array([0.1, 0.1, 0.2, 0.2])


def no_gradient(cotangents, *inputs):
    return [np.zeros_like(x) for x in inputs]


def centered(boxes):
    return np.concatenate([middles(boxes), sides(boxes)], -1)


def all_ious(lhs, rhs):
    pairs = [iou(a, b) for a in lhs.reshape(-1, 4) for b in rhs.reshape(-1, 4)]
    return np.reshape(pairs, lhs.shape[:-1] + rhs.shape[:-1])


LEFT, RIGHT = random_boxes(0, 2, 3), random_boxes(1, 5)
record("_contrib_box_iou", all_ious, Given(LEFT), Given(RIGHT), gradient=no_gradient)
record("_contrib_box_iou", lambda *_: all_ious(LEFT, RIGHT), Given(centered(LEFT)), Given(centered(RIGHT)),
       attrs={"format": "center"}, order=0)  # fmt: skip


def encoded(samples, matches, anchors, refs, means, stds):
    mask = np.broadcast_to(samples[..., None] > 0.5, anchors.shape)
    matched = np.take_along_axis(refs, matches[..., None].astype(int), 1)
    return [(offsets_between(anchors, matched) - means) / stds * mask, mask]


record("_contrib_box_encode", encoded, Given([[1, 0, 1], [-1, 1, 1]]), Given([[1, -1, 0], [0, 1, 1]]), Given(LEFT),
       Given(random_boxes(2, 2, 2)), floats(4), Given(VARIANCES), gradient=no_gradient,
       batched=(0, 1, 2, 3))  # fmt: skip
record("_contrib_box_decode", lambda x, anchors: moved(anchors, np.minimum(x * [1, 2, 3, 4], [99, 99, 0.5, 0.5])),
       floats(2, 5, 4, low=-0.4, high=0.4), Given(RIGHT[None]), gradient=no_gradient,
       attrs={"std1": 2, "std2": 3, "std3": 4, "clip": 0.5, "format": "corner"})  # fmt: skip


def pair_each(scores, threshold, limit=None):
    return [np.stack(side) for side in zip(*(pair_off(matrix, threshold, limit) for matrix in scores))]


record("_contrib_bipartite_matching", lambda x: pair_each(x, 0.5), floats(2, 5, 4), attrs={"threshold": 0.5}, order=0)
record("_contrib_bipartite_matching", lambda x: pair_each(-x, -1, 2), floats(2, 4, 5), order=0,
       attrs={"threshold": 1, "is_ascend": True, "topk": 2})  # fmt: skip


def scored_rows(batch, count):
    generator = np.random.default_rng(3)
    classes, scores = generator.integers(0, 3, (batch, count, 1)) + 0.5, generator.uniform(size=(batch, count, 1))
    return np.concatenate([classes, scores, random_boxes(4, batch, count)], -1)


def non_maximum_suppression(data, topk=None, by_class=False, reformat=lambda boxes: boxes):
    result = np.full(data.shape, -1.0)
    for image, rows in enumerate(data):
        rows = np.array(sorted((row for row in rows if row[1] > 0.1), key=lambda row: -row[1])[:topk])
        rows = rows[suppress(rows[:, 2:], 0.3, rows[:, 0].astype(int) if by_class else None)]
        result[image, : len(rows)] = np.concatenate([rows[:, :2], reformat(rows[:, 2:])], 1)
    return result


NMS = {"valid_thresh": 0.1, "overlap_thresh": 0.3, "id_index": 0}
record("_contrib_box_nms", lambda x: non_maximum_suppression(x, by_class=True), Given(scored_rows(2, 20)),
       attrs=NMS, dtypes=SHARP)  # fmt: skip
record("_contrib_box_nms", lambda x: non_maximum_suppression(x, 7, reformat=centered), Given(scored_rows(2, 20)),
       attrs=NMS | {"topk": 7, "force_suppress": True, "out_format": "center"}, dtypes=SHARP)  # fmt: skip


def priors(data):
    shapes = [(0.5, 2), (0.25, 2), (0.5, 0.5)]
    halves = [np.array([size * ratio**0.5 * 2 / 3, size / ratio**0.5]) / 2 for size, ratio in shapes]
    cells = [np.array([(column + 0.5) / 3, (row + 0.25) / 2]) for row in range(2) for column in range(3)]
    return np.clip([[[*cell - half, *cell + half] for cell in cells for half in halves]], 0, 1)


record("_contrib_MultiBoxPrior", priors, floats(2, 1, 2, 3), gradient=no_gradient,
       attrs={"sizes": (0.5, 0.25), "ratios": (2, 0.5), "offsets": (0.25, 0.5), "clip": True})  # fmt: skip


def targets(anchor, label, cls_pred, ratio=None, least=0):
    offsets, classes = np.zeros((len(label), *anchor.shape[1:])), np.full((len(label), anchor.shape[1]), -1.0)
    for image, objects in enumerate(label):
        objects = objects[objects[:, 0] >= 0]
        if not len(objects):
            continue
        overlaps = all_ious(anchor[0], objects[:, 1:])
        owners = pair_off(overlaps, 1e-6)[0]
        owners = np.where((owners < 0) & (overlaps.max(1) > 0.5), overlaps.argmax(1), owners)
        hits, misses = np.flatnonzero(owners >= 0), np.flatnonzero(owners < 0)
        offsets[image, hits] = offsets_between(anchor[0, hits], objects[owners[hits], 1:]) / VARIANCES
        classes[image, hits] = objects[owners[hits], 0] + 1
        if ratio:
            background = np.exp(cls_pred[image, 0]) / np.exp(cls_pred[image]).sum(0)
            misses = [one for one in sorted(misses, key=background.item) if overlaps[one].max() < 0.4]
            misses = misses[: max(int(ratio * len(hits)), least)]
        classes[image, misses] = 0
    mask = np.repeat(classes > 0, 4, 1)
    return [offsets.reshape(mask.shape), mask, classes]


ANCHORS = Given(random_boxes(5, 1, 24))
LABEL = np.concatenate([np.arange(9).reshape(3, 3, 1) % 2, random_boxes(6, 3, 3)], -1)
LABEL[1, 1:] = LABEL[2] = -1
TARGET = {"dtypes": SHARP, "gradient": no_gradient, "batched": (1, 2)}
record("_contrib_MultiBoxTarget", targets, ANCHORS, Given(LABEL), floats(3, 3, 24), **TARGET)
record("_contrib_MultiBoxTarget", lambda *inputs: targets(*inputs, 1, 4), ANCHORS, Given(LABEL), floats(3, 3, 24),
       attrs={"negative_mining_ratio": 1, "negative_mining_thresh": 0.4, "minimum_negative_samples": 4},
       **TARGET)  # fmt: skip


def detections(cls_prob, loc_pred, anchor, background):
    result = np.full((2, 24, 6), -1.0)
    for image, scores in enumerate(np.delete(cls_prob, background, 1)):
        boxes = np.clip(moved(anchor[0], loc_pred[image].reshape(-1, 4) * VARIANCES), 0, 1)
        rows = np.column_stack([scores.argmax(0), scores.max(0), boxes])[scores.max(0) >= 0.6]
        rows = rows[np.argsort(-rows[:, 1])]
        rows[np.setdiff1d(range(len(rows)), suppress(rows[:, 2:], 0.3, rows[:, 0])), 0] = -1
        result[image, : len(rows)] = rows
    return result


for background in (0, 1):
    record("_contrib_MultiBoxDetection", lambda *inputs, background=background: detections(*inputs, background),
           floats(2, 3, 24, low=0, high=1), floats(2, 96), ANCHORS, dtypes=SHARP, gradient=no_gradient, batched=(0, 1),
           attrs={"threshold": 0.6, "nms_threshold": 0.3, "background_id": background})  # fmt: skip


def proposals(cls_prob, bbox_pred, im_info, iou_loss=False):
    rois, roi_scores = [], []
    for image, (height, width, _) in enumerate(im_info):
        boxes, scores = [], []
        for row, column, anchor in np.ndindex(3, 4, 2):
            middle, half = np.array([column, row]) * 4 + 2, np.array([(12, 6), (8, 8)][anchor]) / 2
            edges = np.concatenate([middle - half, middle + half])
            offsets = bbox_pred[image, 4 * anchor : 4 * anchor + 4, row, column]
            box = (edges + offsets if iou_loss else moved(edges, offsets)) - [0, 0, 1, 1]
            boxes.append(np.clip(box, 0, [width - 1, height - 1] * 2))
            scores.append(cls_prob[image, 2 + anchor, row, column] if column < width // 4 else -1)
        best = np.argsort(scores)[::-1][:10]
        kept = np.resize(best[suppress(np.array(boxes)[best], 0.3, margin=1)], 8)
        rois += [[image, *boxes[index]] for index in kept]
        roi_scores += [[scores[index]] for index in kept]
    return [np.array(rois), np.array(roi_scores)]


RPN = {"scales": (2,), "ratios": (0.5, 1), "feature_stride": 4, "rpn_min_size": 1, "threshold": 0.3,
       "rpn_pre_nms_top_n": 10, "rpn_post_nms_top_n": 8}  # fmt: skip
record("_contrib_MultiProposal", proposals, floats(2, 4, 3, 4, low=0, high=1), floats(2, 8, 3, 4, low=-0.3, high=0.3),
       Given([[12, 16, 1], [12, 13, 1]]), attrs=RPN | {"output_score": True}, dtypes=SHARP, gradient=no_gradient,
       batched=(0, 1, 2))  # fmt: skip
record("_contrib_Proposal", lambda *inputs: proposals(*inputs, iou_loss=True)[0], floats(1, 4, 3, 4, low=0, high=1),
       floats(1, 8, 3, 4), Given([[12, 16, 1]]), attrs=RPN | {"iou_loss": True}, dtypes=SHARP, order=0)  # fmt: skip
