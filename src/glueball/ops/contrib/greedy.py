"""The sequential passes of detection, on NumPy arrays. Each settles many boxes in one step."""

from collections.abc import Callable

import numpy as np

from glueball.ops.contrib.ragged import ragged_range

Clashes = Callable[[np.ndarray, np.ndarray], np.ndarray]  # whether the boxes at two positions overlap too much

_BLOCK = 128  # boxes that are settled together
_FEW_RIVALS = 32  # up to this many for each box, listing the pairs costs less than comparing whole blocks


def ranked(scores: np.ndarray, limit: int) -> np.ndarray:
    """The positions of the `limit` highest scores, best first. Equal scores keep their order, and NaN comes last."""
    costs = -scores
    if 0 < limit < len(costs) // 2:
        close = np.flatnonzero(~(costs > np.partition(costs, limit - 1)[limit - 1]))
        return close[np.argsort(costs[close], kind="stable")[:limit]]
    return np.argsort(costs, kind="stable")[:limit]


def _overlaps(a: np.ndarray, b: np.ndarray, margin: int) -> np.ndarray:
    """Intersection over union of boxes that broadcast. Their first axis is left, top, right, bottom and area."""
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

    group_starts = np.searchsorted(labels, labels)
    if (np.arange(len(boxes)) - group_starts).sum() <= _FEW_RIVALS * len(boxes):
        kept = _survivors_by_pairs(clashes, group_starts)
    else:
        kept = _survivors_by_blocks(clashes, group_starts, enough)
    return np.sort(order[kept])[:enough]


def _undefeated(count: int, winners: np.ndarray, losers: np.ndarray) -> np.ndarray:
    """Which boxes stay if each winner that stays removes its loser.

    Winners come before their losers, so each round makes at least one more box final. Real boxes need only a few.
    """
    alive = np.ones(count, bool)
    while True:
        updated = np.ones(count, bool)
        updated[losers[alive[winners]]] = False
        if np.array_equal(alive, updated):
            return alive
        alive = updated


def _survivors_by_pairs(clashes: Clashes, group_starts: np.ndarray) -> np.ndarray:
    """Compare each box with all that come before it in its group."""
    later, place = ragged_range(np.arange(len(group_starts)) - group_starts)
    earlier = group_starts[later] + place
    hits = clashes(earlier, later)
    return np.flatnonzero(_undefeated(len(group_starts), earlier[hits], later[hits]))


def _survivors_by_blocks(clashes: Clashes, group_starts: np.ndarray, enough: int | None) -> np.ndarray:
    """Compare each block of boxes with the survivors so far, and then what is left of it with itself."""
    kept = np.empty(0, np.int64)
    for start in range(0, len(group_starts), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(group_starts)))
        rivals = kept[np.searchsorted(kept, group_starts[start]) :]  # only the block's first group can have any
        if len(rivals):
            block = block[~(clashes(block[:, None], rivals[None]).any(1) & (group_starts[block] < start))]
        earlier, later = np.divmod(np.flatnonzero(clashes(block[:, None], block[None])), max(len(block), 1))
        counts = (earlier < later) & (block[earlier] >= group_starts[block[later]])
        kept = np.concatenate([kept, block[_undefeated(len(block), earlier[counts], later[counts])]])
        if enough is not None and len(kept) >= enough:
            break
    return kept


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
