"""Slow and plain detection arithmetic, one box at a time, against which the vectorized operators are tested."""

import numpy as np


def random_boxes(seed, *shape, extent=1.0):
    """Corner boxes that often overlap."""
    generator = np.random.default_rng(seed)
    corner = generator.uniform(0, 0.5, (*shape, 2))
    return np.concatenate([corner, corner + generator.uniform(0.2, 0.5, (*shape, 2))], -1) * extent


def iou(a, b, margin=0):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + margin, 0))
    return shared / (np.prod(a[2:] - a[:2] + margin) + np.prod(b[2:] - b[:2] + margin) - shared)


def suppress(boxes, threshold, classes=None, margin=0):
    """The positions of the ranked boxes that stay."""
    kept = []
    for index, box in enumerate(boxes):
        rivals = [other for other in kept if classes is None or classes[other] == classes[index]]
        if all(iou(box, boxes[other], margin) <= threshold for other in rivals):
            kept.append(index)
    return kept


def pair_off(scores, threshold, limit=None):
    of_rows, of_columns = np.full(scores.shape[0], -1), np.full(scores.shape[1], -1)
    for row, column in sorted(np.ndindex(scores.shape), key=lambda pair: -scores[pair]):
        free = of_rows[row] < 0 and of_columns[column] < 0
        if free and scores[row, column] > threshold and (of_rows >= 0).sum() != limit:
            of_rows[row], of_columns[column] = column, row
    return [of_rows, of_columns]


def middles(boxes):
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes):
    return boxes[..., 2:] - boxes[..., :2]


def offsets_between(anchors, boxes):
    shifts = (middles(boxes) - middles(anchors)) / sides(anchors)
    return np.concatenate([shifts, np.log(sides(boxes) / sides(anchors))], -1)


def moved(anchors, offsets):
    middle, half = middles(anchors) + offsets[..., :2] * sides(anchors), np.exp(offsets[..., 2:]) * sides(anchors) / 2
    return np.concatenate([middle - half, middle + half], -1)
