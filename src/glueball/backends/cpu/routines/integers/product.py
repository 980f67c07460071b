"""Plans integer products: the packing of weights, and the tables that a call reads its rows through."""

import itertools
from collections.abc import Sequence

from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.routines.integers import product_code
from glueball.backends.cpu.routines.integers.ending import FACTORS, Ending, Finish, IntegerRoutine, ending_of
from glueball.backends.cpu.routines.integers.instructions import host_instructions
from glueball.backends.cpu.routines.integers.product_code import LONGEST_CHUNK, QUAD, UNROLLED, Job, Tile
from glueball.backends.cpu.routines.routine import native_call
from glueball.backends.cpu.routines.tables import Axes, Table, address, merged, parts_of, rounded_up
from glueball.backends.cpu.routines.writer import FLOAT, compiled
from glueball.compiler.layout import COPY
from glueball.compiler.plan import LibraryLaunch, View
from glueball.core import primitives as p
from glueball.core.dtypes import int32, int64
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import Window
from glueball.core.tensor import Tensor

# Two products of bytes fit in 16 bits for weights up to this size. Where that matters, larger ones are split in two.
LARGEST_WEIGHT = 64


def _run_length(channels: int, window: Window) -> int:
    """How many bytes of a patch lie side by side. A row of taps is one run, which wastes less of the last step."""
    return channels * (window.kernel[-1] if window.dilation[-1] == 1 else 1)


def convolution(x: Tensor, weight: Tensor, window: Window, zero: int, finish: Finish) -> list[Tensor]:
    """The results for unsigned data that is padded with `zero`."""
    (filters, channels), run = weight.shape[:2], _run_length(x.shape[1], window)
    shape = (x.shape[0], filters, *window.places(x.shape[2:]))
    # The last step of a run may read on into the next places, with weights of 0.
    after = (*window.after[:-1], window.after[-1] + parts_of(-run % QUAD, channels))
    x = p.pad(x, [(0, 0), (0, 0), *zip(window.before, after)], zero)
    runs = p.pad(p.reshape(p.move_axis(weight, 1, -1), (-1, run)), [(0, 0), (0, -run % QUAD)])
    whole = in_panels(p.reshape(runs, (1, filters, -1)))
    return _DIRECT.results([x, *_in_passes(whole)], finish, shape, window=window)


def _in_passes(panels: Tensor) -> tuple[Tensor, Tensor]:
    """Panels whose products are exact, and the number of passes over them that add up to the given ones."""
    if not host_instructions().saturates:
        return in_one_pass(panels)
    is_large = p.reduce_max(p.absolute(p.cast(panels, int32)), range(panels.ndim)) > LARGEST_WEIGHT
    second = p.where(is_large, p.shift_right(panels, 1), 0)
    return p.concatenate([panels - second, second], 2), p.cast(is_large, int64) + 1


def in_one_pass(panels: Tensor) -> tuple[Tensor, Tensor]:
    # Views alone are not kept between calls, so the panels end in a copy.
    return COPY.bind(panels), p.constant(1, int64)


def in_panels(matrices: Tensor) -> Tensor:
    """(matrices, columns, depth) as (matrices, panels, steps, a panel's columns, what a step takes of each)."""
    count, columns, _ = matrices.shape
    panel = host_instructions().panel_for(columns)
    return p.swap_axes(p.reshape(matrices, (count, columns // panel, panel, -1, QUAD // matrices.dtype.itemsize)), 2, 3)


def rows_of(view: View, unit: int) -> Axes:
    """The nest of all axes but the last, with strides times `unit`."""
    return merged((extent, stride * unit) for extent, stride in zip(view.shape[-2::-1], view.strides[-2::-1]))


def product_call(
    factors: Sequence[View], left_rows: Axes, steps: Sequence[int], ending: Ending, threads: int
) -> NativeCall:
    (left, panels, passes), table = factors, Table(Job._fields)
    (matrices, width, _, panel, _), instructions = panels.shape, host_instructions()
    rows = size_of(extent for extent, _ in left_rows) // matrices
    height, pitch = instructions.height_for(rows), panel * QUAD
    chunk = rounded_up(parts_of(rows, parts_of(rows, LONGEST_CHUNK)), height)
    head = Job(
        *address(left),
        *address(panels),
        *address(passes),
        ending=table.add(ending.words),
        left_rows=table.add_axes(merged(left_rows)),
        result_rows=table.add_axes(rows_of(ending.result, 1)),
        residual_rows=table.add_axes(rows_of(ending.residual, FLOAT)),
        steps=table.add(steps),
        depth=len(steps),
        rows=rows,
        chunk=chunk,
        chunks=parts_of(rows, chunk),
        panels=width,
        panel_bytes=panels.shape[2] * pitch,
        fetch_step=min(parts_of(UNROLLED * pitch, chunk // height), CACHE_LINE),
    )
    code = compiled(product_code.functions, Tile(left.dtype.itemsize, height, panel), ending.form, instructions)
    units = matrices * head.chunks * width
    return native_call(code, table.with_head(head), units, units * chunk * len(steps) * panel // 4, threads)


class _Direct(IntegerRoutine):
    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        x, window = launch.reads[0], launch.node.params["window"]
        (batch, channels, *_), (batch_stride, _, *strides) = x.shape, x.strides
        run = _run_length(channels, window)
        along = zip((*window.kernel[:-1], window.kernel[-1] * channels // run), window.dilation, strides)
        taps = ([tap * gap * stride for tap in range(size)] for size, gap, stride in along)
        steps = list(map(sum, itertools.product(*taps, range(0, run, QUAD))))
        ending, along_places = ending_of(launch), zip(launch.writes[0].shape[1:], window.stride, strides)
        places = [(count, step * stride) for count, step, stride in along_places]
        return [
            product_call(launch.reads[:FACTORS], [*reversed(places), (batch, batch_stride)], steps, ending, threads)
        ]


_DIRECT = _Direct()
