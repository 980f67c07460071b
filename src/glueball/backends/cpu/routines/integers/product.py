"""Plans integer products: the packing of weights, and the tables that a call reads its rows through."""

import itertools
from collections.abc import Sequence

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.arguments import FIRST_SLOT
from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.routines.integers import product_code
from glueball.backends.cpu.routines.integers.product_code import (
    HEIGHT,
    LONGEST_CHUNK,
    PANEL,
    PITCH,
    QUAD,
    UNROLLED,
    Job,
)
from glueball.backends.cpu.routines.routine import Routine, native_call
from glueball.backends.cpu.routines.tables import Axes, Table, merged, parts_of, rounded_up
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


def convolution(x: Tensor, weight: Tensor, window: Window, zero: int) -> Tensor:
    """The sums for unsigned data that is padded with `zero`."""
    rank, spare = len(window.kernel), (0, -x.shape[1] % QUAD)
    result = Type((x.shape[0], weight.shape[0], *window.places(x.shape[2:])), int32)
    x = p.pad(x, [(0, 0), spare, *zip(window.before, window.after)], zero)
    weight = p.pad(weight, [(0, 0), spare, *[(0, 0)] * rank])
    whole = in_panels(p.reshape(p.move_axis(weight, 1, -1), (1, weight.shape[0], -1)))
    is_large = p.reduce_max(p.absolute(p.cast(weight, int32)), range(weight.ndim)) > LARGEST_WEIGHT
    second = p.where(is_large, p.shift_right(whole, 1), 0)
    panels, passes = p.concatenate([whole - second, second], 2), p.cast(is_large, int64) + 1
    return _CONVOLUTION.bind(x, panels, passes, window=window, result=result, routine=_DIRECT)


def in_panels(matrices: Tensor) -> Tensor:
    """(matrices, columns, depth) as (matrices, panels, steps, a panel's columns, what a step takes of each)."""
    count, columns, _ = matrices.shape
    return p.swap_axes(p.reshape(matrices, (count, columns // PANEL, PANEL, -1, QUAD // matrices.dtype.itemsize)), 2, 3)


def address(view: View) -> tuple[int, int]:
    assert view.buffer is not None
    return FIRST_SLOT + view.buffer.slot, view.buffer.start + view.offset * view.dtype.itemsize


def product_call(launch: LibraryLaunch, left_rows: Axes, steps: Sequence[int], threads: int) -> NativeCall:
    """For a launch that reads the left factor, the panels and the number of passes, and writes dense rows."""
    (left, panels, passes), table = launch.reads, Table(Job._fields)
    matrices, width = panels.shape[:2]
    rows = size_of(extent for extent, _ in left_rows) // matrices
    chunk = rounded_up(parts_of(rows, parts_of(rows, LONGEST_CHUNK)), HEIGHT)
    head = Job(
        *address(left),
        *address(panels),
        *address(passes),
        *address(launch.writes[0]),
        left_rows=table.add_axes(merged(left_rows)),
        steps=table.add(steps),
        depth=len(steps),
        rows=rows,
        chunk=chunk,
        chunks=parts_of(rows, chunk),
        panels=width,
        panel_bytes=panels.shape[2] * PITCH,
        fetch_step=min(parts_of(UNROLLED * PITCH, chunk // HEIGHT), PITCH),
    )
    code, units = compiled(product_code.functions, left.dtype.itemsize, has_avx2()), matrices * head.chunks * width
    return native_call(code, table.with_head(head), units, units * chunk * len(steps) * 4, threads)


class DenseRoutine(Routine):
    """Reads row-major operands."""

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        return None if strides == dense_strides(shape) else row_major(len(shape))


class ImageRoutine(DenseRoutine):
    """Reads its first operand with any strides that leave the channels side by side."""

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        if position:
            return super().operand_order(node, position, strides)
        return None if strides[1] == 1 else channels_last(len(strides))


class _Direct(ImageRoutine):
    def result_order(self, node: Tensor) -> Order:
        return channels_last(node.ndim)

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        x, window = launch.reads[0], launch.node.params["window"]
        (batch, channels, *_), (batch_stride, _, *strides) = x.shape, x.strides
        along = zip(window.kernel, window.dilation, strides)
        taps = ([tap * gap * stride for tap in range(size)] for size, gap, stride in along)
        steps = list(map(sum, itertools.product(*taps, range(0, channels, QUAD))))
        places = [(count, step * stride) for count, step, stride in zip(launch.node.shape[2:], window.stride, strides)]
        return [product_call(launch, [*reversed(places), (batch, batch_stride)], steps, threads)]


_DIRECT = _Direct()
