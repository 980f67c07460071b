"""The sequential passes of detection, on NumPy arrays. Each settles many boxes in one step."""

import numpy as np

_BLOCK = 128  # boxes that are settled together


def ranked(scores: np.ndarray, limit: int) -> np.ndarray:
    """The positions of the `limit` highest scores, best first. Equal scores keep their order, and NaN comes last."""
    costs = -scores
    if 0 < limit < len(costs) // 2:
        close = np.flatnonzero(~(costs > np.partition(costs, limit - 1)[limit - 1]))
        return close[np.argsort(costs[close], kind="stable")[:limit]]
    return np.argsort(costs, kind="stable")[:limit]


def _overlaps(first: np.ndarray, second: np.ndarray, margin: int) -> np.ndarray:
    """Intersection over union of all pairs. Each argument has the rows left, top, right, bottom and area."""
    a, b = first[:, :, None], second[:, None, :]
    width, height = np.minimum(a[2], b[2]), np.minimum(a[3], b[3])
    for side, start in ((width, 0), (height, 1)):
        side -= np.maximum(a[start], b[start])
        if margin:
            side += margin
        np.maximum(side, 0, out=side)
    width *= height
    union = np.add(a[4], b[4], out=height)
    union -= width
    return np.divide(width, union, out=width)


def survivors(
    boxes: np.ndarray,
    threshold: float,
    groups: np.ndarray | None = None,
    *,
    inclusive: bool = False,
    margin: int = 0,
    enough: int | None = None,
) -> np.ndarray:
    """Non-maximum suppression. Gives the ascending positions of the corner boxes, ranked best first, that stay.

    A box goes if it overlaps an earlier survivor of its group by more than `threshold`, or with `inclusive`, by as
    much. `margin` is added to each side's length. Without groups, the search may end at `enough` survivors.
    """
    order = np.arange(len(boxes)) if groups is None else np.argsort(groups, kind="stable")
    labels = np.zeros(len(boxes), np.int8) if groups is None else groups[order]
    corners = boxes[order].T
    sides = np.maximum(corners[2:] - corners[:2] + margin, 0)
    table = np.ascontiguousarray(np.concatenate([corners, sides[:1] * sides[1:]]))
    exceeds = np.greater_equal if inclusive else np.greater

    def clashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return exceeds(_overlaps(table.take(first, 1), table.take(second, 1), margin), threshold)

    kept = np.empty(0, np.int64)
    for start in range(0, len(boxes), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(boxes)))
        # The groups are sorted, so only the block's first one can have survivors already.
        rivals = kept[np.searchsorted(labels[kept], labels[start]) :]
        if len(rivals):
            block = block[~(clashes(block, rivals).any(1) & (labels[block] == labels[start]))]
        beats = clashes(block, block) & (block[:, None] < block) & (labels[block, None] == labels[block])
        # Each round makes at least one more box final, and real boxes need only a few.
        alive = np.ones(len(block), bool)
        while not np.array_equal(alive, updated := ~beats[alive].any(0)):
            alive = updated
        kept = np.concatenate([kept, block[alive]])
        if enough is not None and len(kept) >= enough:
            break
    return np.sort(order[kept])[:enough]


def match_greedily(scores: np.ndarray, threshold: float, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows with columns, highest score first, while scores exceed `threshold`. Gives each one's partner, or -1.

    A score that is the best of both its row and its column is taken whatever happens elsewhere, so each round
    takes all of those.
    """
    of_rows, of_columns = np.full(scores.shape[0], -1), np.full(scores.shape[1], -1)
    eligible = scores > threshold
    rows, columns = np.flatnonzero(eligible.any(1)), np.flatnonzero(eligible.any(0))
    remaining = np.where(eligible, scores, -np.inf)[rows][:, columns]
    while remaining.size:
        best_rows, everyone = remaining.argmax(0), np.arange(len(columns))
        possible = remaining[best_rows, everyone] > -np.inf
        mutual = possible & (remaining[best_rows].argmax(1) == everyone)
        of_rows[rows[best_rows[mutual]]], of_columns[columns[mutual]] = columns[mutual], rows[best_rows[mutual]]
        free_rows, free_columns = of_rows[rows] < 0, possible & ~mutual
        rows, columns, remaining = rows[free_rows], columns[free_columns], remaining[:, free_columns][free_rows]
    if limit is not None:
        matched = np.flatnonzero(of_rows >= 0)
        surplus = matched[ranked(scores[matched, of_rows[matched]], len(matched))[limit:]]
        of_columns[of_rows[surplus]], of_rows[surplus] = -1, -1
    return of_rows, of_columns
