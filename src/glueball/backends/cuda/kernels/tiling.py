"""Cuts a domain's loops for a GPU, which wants some hundred thousand threads with neighbours on adjacent elements."""

from collections.abc import Sequence

from glueball.compiler.domain import Domain, Mode
from glueball.compiler.geometry import merged_axes, tiles_of
from glueball.compiler.loops import Axis, Geometry
from glueball.compiler.strides import Strides
from glueball.core.extents import size_of

STRIP = 32  # inner elements of a transposing block
BLOCKS = 1024  # that a split reduction aims for
LEAST_PIECE = 4096  # elements for a block of a split reduction
LONGEST_WHOLE_ROW = 16384
COLUMNS_PER_BLOCK = 128
MOST_COLUMN_PIECES = 512


def _map_geometry(axes: Sequence[Axis]) -> Geometry:
    *outer, inner = axes
    for operand, stride in enumerate(inner.strides):
        # A transposed operand uses one element of each sector. A square block uses the others while they are cached.
        across = next((at for at, axis in enumerate(outer) if abs(axis.strides[operand]) == 1), None)
        if abs(stride) > 4 and across is not None and inner.extent > STRIP:
            along = outer.pop(across)
            return Geometry((*outer, *tiles_of(inner, STRIP), along), (), inner, STRIP, 1)
    return Geometry(tuple(outer), (), inner, inner.extent, 1)


class GridTiling:
    def splits_rows(self, rows: int, length: int, whole: bool) -> bool:
        return rows < BLOCKS // 2 and length > LONGEST_WHOLE_ROW

    def geometry(self, domain: Domain, strides: Sequence[Strides], partials: Sequence[int]) -> Geometry:
        moving = [axis for axis in domain.order if domain.shape[axis] != 1]
        kept = merged_axes(domain, [axis for axis in moving if axis not in domain.axes], strides)
        reduced = merged_axes(domain, [axis for axis in moving if axis in domain.axes], strides)
        still, results = Axis(1, (0,) * len(strides)), size_of(domain.kept)

        def numbered(axis: Axis, step: int) -> Axis:
            """An axis of pieces. Each has its own partial results, `step` sets of them further on."""
            own = (step * results if operand in partials else stride for operand, stride in enumerate(axis.strides))
            return axis._replace(strides=tuple(own))

        def in_chunks(count: int, wanted: int) -> Axis:
            chunk = -(-count // max(1, min(wanted, count)))
            return still._replace(extent=-(-count // chunk), middle_start=chunk)

        if domain.mode is Mode.MAP:
            return _map_geometry(kept or [still])
        if domain.mode is Mode.COLUMNS:
            *outer, inner = kept
            rows = size_of(axis.extent for axis in reduced)
            wanted = min(BLOCKS * COLUMNS_PER_BLOCK // results, rows * results // LEAST_PIECE, rows // 32)
            pieces = numbered(in_chunks(rows, min(wanted, MOST_COLUMN_PIECES)), 1)
            return Geometry((pieces, *outer), tuple(reduced), inner, inner.extent, pieces.middle_start)
        *middle, inner = reduced
        lines = size_of(axis.extent for axis in middle)
        if domain.mode is Mode.ROWS:
            return Geometry(tuple(kept), tuple(middle), inner, inner.extent, lines)
        wanted = min(-(-BLOCKS // results), lines * inner.extent // LEAST_PIECE)
        pieces = in_chunks(lines, wanted)
        tile = -(-inner.extent // (LEAST_PIECE * max(wanted // pieces.extent, 1))) * LEAST_PIECE
        tiles = [numbered(axis, pieces.extent) for axis in tiles_of(inner, tile)]
        return Geometry((*kept, *tiles, numbered(pieces, 1)), tuple(middle), inner, tile, pieces.middle_start)


GRID_TILING = GridTiling()
