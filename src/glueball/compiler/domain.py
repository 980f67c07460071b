"""The elements that a kernel loops over, and how a device shares them among its threads."""

import enum
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from glueball.compiler.loops import Geometry
from glueball.compiler.strides import Order, Strides


class Mode(enum.Enum):
    """How a kernel walks its elements."""

    MAP = "map"
    ROWS = "rows"  # the innermost axis is reduced, so a row's result can be used while the row is in the cache
    COLUMNS = "columns"  # the innermost axis is kept: threads make partial results, and a second kernel folds them
    TOTAL = "total"  # as ROWS, but the rows are too few for the threads, and so are cut up like columns


class Domain(NamedTuple):
    """The elements that a group loops over. Each member has `shape`, or `kept` if it follows a reduction."""

    shape: tuple[int, ...]
    order: Order
    tiling: "Tiling"
    axes: tuple[int, ...] = ()
    mode: Mode = Mode.MAP

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(1 if axis in self.axes else extent for axis, extent in enumerate(self.shape))


class Tiling(Protocol):
    """Its answers depend on the shapes alone, so a reduction gives the same bits on any number of threads."""

    def splits_rows(self, rows: int, length: int, whole: bool) -> bool:
        """Whether a reduction of the innermost axis takes `Mode.TOTAL`. It is `whole` if it keeps no axis."""

    def geometry(self, domain: Domain, strides: Sequence[Strides], partials: Sequence[int]) -> Geometry:
        """`partials` are the operands that hold one result for each piece of a split reduction."""
