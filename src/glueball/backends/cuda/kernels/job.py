"""Fits a launch to the GPU: which variant of the kernel runs, in what blocks, and on which numbers.

A kernel's one parameter is a list of jobs. A job is the operands' addresses, the status word's, and then the numbers
that `number_names` lists. Strides count elements.
"""

import enum
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from glueball.compiler.loops import Access, Kernel, is_guarded
from glueball.compiler.plan import KernelLaunch, View
from glueball.core.extents import size_of

ALIGNMENT = 16  # bytes in the widest load
THREADS, MOST_THREADS = 256, 512
BUSY = 1 << 17  # threads that keep a large GPU's memory busy
LARGEST_SMALL_INDEX = 2**31 - 2**20  # with room for the threads beyond the end


class Schema(enum.Enum):
    MAP = "map"  # a thread for each vector
    COLUMNS = "columns"  # likewise in x, while the threads in y share the middle loop
    FOLD = "fold"  # likewise, while they share the partial results
    ROWS = "rows"  # y picks the row, and the threads in x share it


class Variant(NamedTuple):
    """All that the source depends on. Like the kernel, it holds no extent."""

    kernel: Kernel
    schema: Schema
    outer_rank: int
    middle_rank: int
    width: int  # elements of the inner loop that a thread takes at once
    walks: tuple[int, ...]  # for each operand, the first one with the same strides
    packed: tuple[bool, ...]  # whether it moves in one aligned piece
    fixed: tuple[bool, ...]  # whether it stays put in the middle loop
    tiled: bool
    offsets: str  # their type
    jobs: int = 1


class Job(NamedTuple):
    variant: Variant
    launch: KernelLaunch
    block: tuple[int, int]
    blocks: int
    numbers: list[int]


def divisor(value: int) -> list[int]:
    """See `quotient` in the prelude."""
    shift = (value - 1).bit_length()
    multiplier = (2**shift - value) * 2**32 // value + 1
    return [value, multiplier - 2**32 * (multiplier >= 2**31), shift]


@functools.lru_cache(1024)
def number_names(variant: Variant) -> dict[Hashable, int]:
    """Where each number lies in a job. A divisor takes three places."""
    return {name: place for place, name in enumerate(_names(variant)) if name is not None}


def number_count(variant: Variant) -> int:
    return len(list(_names(variant)))


def _names(variant: Variant) -> Iterator[Hashable]:
    yield from ("blocks", "tag", "units", "inner", "tile", "middle", "chunk", "vectors", None, None)
    walks = sorted(set(variant.walks))
    for loop, rank in (("outer", variant.outer_rank), ("middle", variant.middle_rank)):
        for axis in range(rank):
            yield from ((loop, axis), None, None, (loop, axis, "inner_start"), (loop, axis, "middle_start"))
            yield from ((loop, axis, walk) for walk in walks)
    yield from (("inner", walk) for walk in walks)
    for operand in _indexed(variant.kernel):
        yield from (("step", operand), ("bound", operand))


def _indexed(kernel: Kernel) -> list[int]:
    return sorted({op.operand for op in kernel.ops if op.code in ("gather", "scatter", "fold")})


def _schema(kernel: Kernel) -> Schema:
    codes = {op.code for op in kernel.ops}
    found = {"reduce": Schema.ROWS, "accumulate": Schema.COLUMNS, "fold": Schema.FOLD}
    return next((schema for code, schema in found.items() if code in codes), Schema.MAP)


def _widest(launch: KernelLaunch, schema: Schema) -> int:
    """Enough for the narrowest streamed operand to fill a load, unless the widest would then need more than two."""
    streamed = {op.operand for op in launch.kernel.ops if op.code in ("load", "store")}
    operands = [(view, launch.kernel.operands[at]) for at, view in enumerate(launch.operands) if at in streamed]
    sizes = [view.dtype.itemsize for view, one in operands if one.access is Access.CONTIGUOUS and not one.virtual]
    crowded = len(launch.operands) > 32  # its registers are spent already
    if schema is Schema.FOLD or crowded or not sizes or any(op.code == "scatter" for op in launch.kernel.ops):
        return 1
    return min(ALIGNMENT // min(sizes), 2 * ALIGNMENT // max(sizes), 8)


def _is_packed(launch: KernelLaunch, at: int, width: int, is_aligned: Callable[[View, int], bool]) -> bool:
    view, geometry = launch.operands[at], launch.geometry
    if width == 1 or view.buffer is None or view.bound or geometry.inner.strides[at] != 1:
        return False
    size = min(ALIGNMENT, width * view.dtype.itemsize)
    steps = (axis.strides[at] * view.dtype.itemsize for axis in (*geometry.outer, *geometry.middle))
    return is_aligned(view, size) and not any(step % size for step in steps)


def _power_of_two(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()


def _block(launch: KernelLaunch, schema: Schema, units: int, vectors: int) -> tuple[int, int]:
    if schema is Schema.MAP:
        return THREADS, 1
    if schema is Schema.ROWS:
        work = vectors * launch.geometry.chunk
        team = min(_power_of_two(work), max(_power_of_two(work // 8), _power_of_two(BUSY // units), 8), MOST_THREADS)
        return team, max(THREADS // team, 1)
    depth = launch.geometry.chunk if schema is Schema.COLUMNS else max(view.bound for view in launch.operands)
    most = 16 if schema is Schema.COLUMNS and units >= 32 else 64
    helpers = min(_power_of_two(depth // 4), _power_of_two(2 * BUSY // units), most)
    return max(THREADS // helpers, MOST_THREADS // most), helpers


def _reach(launch: KernelLaunch) -> int:
    """The largest offset or count in the launch."""
    geometry = launch.geometry
    axes = (*geometry.outer, *geometry.middle, geometry.inner)
    offsets = [
        sum(axis.extent * abs(axis.strides[at]) for axis in axes) + abs(view.step) * view.bound + view.bound
        for at, view in enumerate(launch.operands)
    ]
    elements = size_of(axis.extent for axis in geometry.outer) * geometry.chunk * geometry.tile
    return max(*offsets, elements)


def _with_inner(launch: KernelLaunch, start: int, count: int) -> KernelLaunch:
    inner = launch.geometry.inner
    views = [view._replace(offset=view.offset + start * step) for view, step in zip(launch.operands, inner.strides)]
    geometry = launch.geometry._replace(inner=inner._replace(extent=count), tile=count)
    return replace(launch, geometry=geometry, operands=views)


def jobs_for(launch: KernelLaunch, is_aligned: Callable[[View, int], bool], tag: Callable[[], int]) -> list[Job]:
    """One job; or two, where a long run of elements does not end with a whole vector."""
    schema, geometry = _schema(launch.kernel), launch.geometry
    width, extent = _widest(launch, schema), geometry.inner.extent
    parts: Sequence[KernelLaunch] = [launch]
    if schema is Schema.MAP and not geometry.outer and extent > BUSY and (rest := extent % width):
        parts = [_with_inner(launch, 0, extent - rest), _with_inner(launch, extent - rest, rest)]
    number = tag() if any(map(is_guarded, launch.kernel.ops)) else 0
    return [_job(part, schema, width, is_aligned, number) for part in parts]


def _job(launch: KernelLaunch, schema: Schema, width: int, is_aligned: Callable[[View, int], bool], tag: int) -> Job:
    geometry, operands = launch.geometry, range(len(launch.operands))
    inner, tile = geometry.inner.extent, min(geometry.tile, geometry.inner.extent)
    while inner % width:
        width //= 2
    vectors, rows = tile // width, size_of(axis.extent for axis in geometry.outer)
    units = rows if schema is Schema.ROWS else rows * vectors
    block = _block(launch, schema, units, vectors)
    blocks = -(-units // block[schema is Schema.ROWS])

    axes = (*geometry.outer, *geometry.middle, geometry.inner)
    strides = [tuple(axis.strides[at] for axis in axes) for at in operands]
    variant = Variant(
        launch.kernel,
        schema,
        len(geometry.outer),
        len(geometry.middle),
        width,
        walks=tuple(map(strides.index, strides)),
        packed=tuple(_is_packed(launch, at, width, is_aligned) for at in operands),
        fixed=tuple(not any(axis.strides[at] for axis in geometry.middle) for at in operands),
        tiled=tile < inner,
        offsets="int32" if _reach(launch) < LARGEST_SMALL_INDEX else "int64",
    )
    walks = sorted(set(variant.walks))
    middle = size_of(axis.extent for axis in geometry.middle)
    numbers = [blocks, tag, units, inner, tile, middle, geometry.chunk, *divisor(vectors)]
    for axis in (*geometry.outer, *geometry.middle):
        numbers += [*divisor(axis.extent), axis.inner_start, axis.middle_start, *(axis.strides[at] for at in walks)]
    numbers += [geometry.inner.strides[at] for at in walks]
    for at in _indexed(launch.kernel):
        numbers += [launch.operands[at].step, launch.operands[at].bound]
    return Job(variant, launch, block, blocks, numbers)
