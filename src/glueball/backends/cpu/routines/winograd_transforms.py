"""The calls that take images and filters to the points of Winograd's method, and back."""

from typing import NamedTuple

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines import winograd_code
from glueball.backends.cpu.routines.product import block_depth_for, host_panel
from glueball.backends.cpu.routines.routine import native_call, shares_for
from glueball.backends.cpu.routines.tables import Table, address, parts_of
from glueball.backends.cpu.routines.winograd_code import FILTER_ROWS, Job, Transform
from glueball.backends.cpu.routines.writer import FLOAT, compiled, host_registers
from glueball.compiler.epilogue import Epilogue
from glueball.compiler.plan import View
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import Ints


class Tiles(NamedTuple):
    """Some of the tiles that cover a batch of padded images."""

    grid: Ints
    before: Ints
    numbers: range


class Transforms(NamedTuple):
    """`spare` has room for one pixel for each share."""

    tile: int
    threads: int
    spare: View

    def image(
        self,
        kind: Transform,
        image: View,
        points: View,
        tiles: Tiles,
        epilogue: Epilogue = Epilogue(),  # noqa: B008
        bias: View | None = None,
    ) -> NativeCall:
        (_, columns, height, width), (sample, _, down, across) = image.shape, (x * FLOAT for x in image.strides)
        table, shares = Table(Job._fields), shares_for(len(tiles.numbers), size_of(points.shape), self.threads)
        head = self._head(image, points, columns, bias)._replace(
            sample_step=sample,
            down_step=down,
            across_step=across,
            height=height,
            width=width,
            tiles_down=tiles.grid[0],
            tiles_across=tiles.grid[1],
            top=tiles.before[0],
            left=tiles.before[1],
            first_tile=tiles.numbers.start,
            tiles=len(tiles.numbers),
            shares=shares,
            has_bias=epilogue.bias,
            accumulates=epilogue.residual,
            limits=table.add_limits(epilogue),
        )
        return self._call(kind, table.with_head(head), shares, points)

    def filters(self, filters: View, panels: View, mirrors: bool) -> NativeCall:
        """If it `mirrors` them, they serve the data gradient, and the channels are the columns."""
        row, column = (0, 1) if mirrors else (1, 0)
        head = self._head(filters, panels, filters.shape[column])._replace(
            rows=filters.shape[row],
            row_step=filters.strides[row] * FLOAT,
            column_step=filters.strides[column] * FLOAT,
            block_depth=block_depth_for(filters.shape[row]),
            mirrors=mirrors,
        )
        units = parts_of(head.columns, host_panel()) * parts_of(head.rows, FILTER_ROWS)
        return self._call(Transform.FILTERS, list(head), units, panels)

    def filter_gradient(self, points: View, filters: View) -> NativeCall:
        head = self._head(filters, points, filters.shape[1])
        return self._call(Transform.FILTER_GRADIENT, list(head), filters.shape[0], points)

    def _head(self, array: View, points: View, columns: int, bias: View | None = None) -> Job:
        addresses = (*address(array), *address(points), *address(bias or array), *address(self.spare))
        return Job(*addresses, self.tile, points.strides[0] * FLOAT, columns)

    def _call(self, kind: Transform, words: list[int], units: int, points: View) -> NativeCall:
        code = compiled(winograd_code.functions, kind, host_registers())
        return native_call(code, words, units, size_of(points.shape), self.threads)
