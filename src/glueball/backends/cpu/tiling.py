"""Cuts a kernel's loops up for threads and caches.

The cuts depend on the shapes alone, so a reduction gives the same bits on any number of threads.
"""

from collections.abc import Sequence

from glueball.compiler.domain import Domain, Mode
from glueball.compiler.geometry import merged_axes, tiles_of
from glueball.compiler.loops import Axis, Geometry
from glueball.compiler.strides import Strides
from glueball.core.extents import size_of

TILE = 4096  # inner elements in one piece of work
COLUMN_TILE = 1024  # so that the partial results stay in the first-level cache
COLUMN_PIECES = 32
SHORT_INNER = 8
FAR_STRIDE = 16  # elements; from here on, each lies in a cache line of its own
STRIP = 16


def _column_splits(domain: Domain) -> int:
    """Into how many pieces a column reduction cuts its rows. Each piece has partial results of its own."""
    kept, rows = size_of(domain.kept), size_of(domain.shape[axis] for axis in domain.axes)
    wanted = max(1, min(COLUMN_PIECES * COLUMN_TILE // max(kept, COLUMN_TILE), rows // 16, rows * kept // TILE))
    return -(-rows // -(-rows // wanted))


def _map_geometry(axes: Sequence[Axis], still: Axis) -> Geometry:
    *outer, inner = axes
    if outer and inner.extent < SHORT_INNER <= outer[-1].extent // 2:  # strided vectors beat scalars
        outer[-1], inner = inner, outer[-1]
        return Geometry((*outer[:-1], *tiles_of(inner, COLUMN_TILE), outer[-1]), (), inner, COLUMN_TILE, 1)
    for operand, stride in enumerate(inner.strides):
        # A transposed operand touches a cache line for each element. Narrow strips use the rest of each line in time.
        across = next((at for at, axis in enumerate(outer) if abs(axis.strides[operand]) == 1), None)
        if abs(stride) >= FAR_STRIDE and across is not None:
            along = outer.pop(across)
            return Geometry((*outer, *tiles_of(inner, STRIP), along), (), inner, STRIP, 1)
    return Geometry((*outer, *tiles_of(inner, TILE)) or (still,), (), inner, TILE, 1)


def _geometry(domain: Domain, strides: Sequence[Strides], partials: Sequence[int]) -> Geometry:
    moving = [axis for axis in domain.order if domain.shape[axis] != 1]
    kept = merged_axes(domain, [axis for axis in moving if axis not in domain.axes], strides)
    reduced = merged_axes(domain, [axis for axis in moving if axis in domain.axes], strides)

    def on_partials(axis: Axis, stride: int) -> Axis:
        return axis._replace(strides=tuple(stride if i in partials else own for i, own in enumerate(axis.strides)))

    still = Axis(1, (0,) * len(strides))
    if domain.mode is Mode.MAP:
        return _map_geometry(kept or [still], still)
    if domain.mode is Mode.ROWS:
        *middle, inner = reduced
        return Geometry(tuple(kept) or (still,), tuple(middle), inner, inner.extent, size_of(a.extent for a in middle))
    if domain.mode is Mode.TOTAL:
        *outer, inner = reduced
        outer += tiles_of(inner, TILE)
        numbered = [on_partials(axis, size_of(a.extent for a in outer[i + 1 :])) for i, axis in enumerate(outer)]
        return Geometry(tuple(numbered) or (still,), (), inner, TILE, 1)
    *outer, inner = kept
    splits = _column_splits(domain)
    chunk = -(-size_of(axis.extent for axis in reduced) // splits)
    pieces = on_partials(still, size_of(domain.kept))._replace(extent=splits, middle_start=chunk)
    return Geometry((*outer, pieces, *tiles_of(inner, COLUMN_TILE)), tuple(reduced), inner, COLUMN_TILE, chunk)


class CacheTiling:
    """For a few cores: each takes pieces that fit its cache."""

    geometry = staticmethod(_geometry)

    def splits_rows(self, rows: int, length: int, whole: bool) -> bool:
        # A batch of one row stays in the row mode, unless the row is long enough to need every core.
        return rows == 1 and length > (1 << 12 if whole else 1 << 16)
