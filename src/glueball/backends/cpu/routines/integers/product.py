"""Plans integer products: the packing of weights, and the tables that a call reads its rows through."""

import itertools
from collections.abc import Sequence

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines.integers import product_code
from glueball.backends.cpu.routines.integers.product_code import (
    HEIGHTS,
    LONGEST_CHUNK,
    PANEL,
    PITCH,
    QUAD,
    UNROLLED,
    Job,
)
from glueball.backends.cpu.routines.routine import Routine, native_call
from glueball.backends.cpu.routines.tables import Axes, Table, address, merged, parts_of, rounded_up
from glueball.backends.cpu.routines.writer import compiled
from glueball.compiler.plan import LibraryLaunch, View
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, row_major
from glueball.core import primitives as p
from glueball.core.dtypes import int32, int64
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import Window
from glueball.core.tensor import Primitive, Tensor, Type

# x86 adds two products of bytes in 16 bits. That is exact for weights up to this size; larger ones are split in two.
LARGEST_WEIGHT = 64


def step_of(name: str) -> Primitive:
    """A primitive that only a routine runs. It is told its result's type."""
    return Primitive(name, lambda *inputs, result, **params: result, None)


_CONVOLUTION = step_of("int8_convolution")


def has_avx2() -> bool:
    return "+avx2" in jit.host_processor()[1].split(",")


def _run_length(channels: int, window: Window) -> int:
    """How many bytes of a patch lie side by side. A row of taps is one run, which wastes less of the last step."""
    return channels * (window.kernel[-1] if window.dilation[-1] == 1 else 1)


def convolution(x: Tensor, weight: Tensor, window: Window, zero: int) -> Tensor:
    """The sums for unsigned data that is padded with `zero`."""
    (filters, channels), run = weight.shape[:2], _run_length(x.shape[1], window)
    result = Type((x.shape[0], filters, *window.places(x.shape[2:])), int32)
    # The last step of a run may read on into the next places, with weights of 0.
    after = (*window.after[:-1], window.after[-1] + parts_of(-run % QUAD, channels))
    x = p.pad(x, [(0, 0), (0, 0), *zip(window.before, after)], zero)
    runs = p.pad(p.reshape(p.move_axis(weight, 1, -1), (-1, run)), [(0, 0), (0, -run % QUAD)])
    whole = in_panels(p.reshape(runs, (1, filters, -1)))
    is_large = p.reduce_max(p.absolute(p.cast(weight, int32)), range(weight.ndim)) > LARGEST_WEIGHT
    second = p.where(is_large, p.shift_right(whole, 1), 0)
    panels, passes = p.concatenate([whole - second, second], 2), p.cast(is_large, int64) + 1
    return _CONVOLUTION.bind(x, panels, passes, window=window, result=result, routine=_DIRECT)


def in_panels(matrices: Tensor) -> Tensor:
    """(matrices, columns, depth) as (matrices, panels, steps, a panel's columns, what a step takes of each)."""
    count, columns, _ = matrices.shape
    return p.swap_axes(p.reshape(matrices, (count, columns // PANEL, PANEL, -1, QUAD // matrices.dtype.itemsize)), 2, 3)


def height_for(rows: int) -> int:
    """The greatest of those that compute few rows in vain."""
    return min(HEIGHTS, key=lambda height: rounded_up(rows, height) * (1 + 0.2 / height))


def product_call(
    reads: Sequence[View], result: View, left_rows: Axes, steps: Sequence[int], threads: int
) -> NativeCall:
    """`reads` are the left factor, the panels and the number of passes. Each matrix of the result has dense rows."""
    (left, panels, passes), table = reads, Table(Job._fields)
    matrices, width = panels.shape[:2]
    rows = size_of(extent for extent, _ in left_rows) // matrices
    height = height_for(rows)
    chunk = rounded_up(parts_of(rows, parts_of(rows, LONGEST_CHUNK)), height)
    head = Job(
        *address(left),
        *address(panels),
        *address(passes),
        *address(result),
        result_step=result.strides[0] * result.dtype.itemsize,
        left_rows=table.add_axes(merged(left_rows)),
        steps=table.add(steps),
        depth=len(steps),
        rows=rows,
        chunk=chunk,
        chunks=parts_of(rows, chunk),
        panels=width,
        panel_bytes=panels.shape[2] * PITCH,
        fetch_step=min(parts_of(UNROLLED * PITCH, chunk // height), PITCH),
    )
    code = compiled(product_code.functions, left.dtype.itemsize, height, has_avx2())
    units = matrices * head.chunks * width
    return native_call(code, table.with_head(head), units, units * chunk * len(steps) * 4, threads)


class ImageRoutine(Routine):
    """Reads and writes images with the channels last. Its other operands are row-major."""

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        order = (row_major if position else channels_last)(len(shape))
        return None if strides == dense_strides(shape, order) else order

    def result_order(self, node: Tensor) -> Order:
        return channels_last(node.ndim)


class _Direct(ImageRoutine):
    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        x, window = launch.reads[0], launch.node.params["window"]
        (batch, channels, *_), (batch_stride, _, *strides) = x.shape, x.strides
        run = _run_length(channels, window)
        along = zip((*window.kernel[:-1], window.kernel[-1] * channels // run), window.dilation, strides)
        taps = ([tap * gap * stride for tap in range(size)] for size, gap, stride in along)
        steps = list(map(sum, itertools.product(*taps, range(0, run, QUAD))))
        places = [(count, step * stride) for count, step, stride in zip(launch.node.shape[2:], window.stride, strides)]
        rows = [*reversed(places), (batch, batch_stride)]
        return [product_call(launch.reads, launch.writes[0], rows, steps, threads)]


_DIRECT = _Direct()
