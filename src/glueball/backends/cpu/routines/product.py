"""Plans products and dense convolutions: blocks that fit the caches, each thread's part, and the packing of weights."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from glueball.backends.cpu.llvm.team import MOST_SHARES
from glueball.backends.cpu.native import NativeCall
from glueball.backends.cpu.processor import CACHE_LINE
from glueball.backends.cpu.routines import product_code
from glueball.backends.cpu.routines.contractions import Contraction, Nest, Side, as_contractions, extent_of
from glueball.backends.cpu.routines.packing_code import GROUP, Grain
from glueball.backends.cpu.routines.product_code import (
    HEIGHT,
    IN_PLACE,
    LONGEST_CHUNK,
    Job,
    Part,
    panel_width,
)
from glueball.backends.cpu.routines.routine import SHARES_PER_THREAD, Routine
from glueball.backends.cpu.routines.tables import (
    Axes,
    Table,
    address,
    merged,
    parts_of,
    rounded_up,
    staggered,
)
from glueball.backends.cpu.routines.writer import FLOAT, WORD, compiled, host_registers
from glueball.compiler.epilogue import Epilogue, epilogue_of
from glueball.compiler.plan import LibraryLaunch, View
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, row_major
from glueball.core.dtypes import float32
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import Primitive, Tensor

DEEPEST_BLOCK = 512
BLOCK = 1 << 15  # elements; two blocks and a stream of rows fit a second-level cache of 512 KB
FEW_CHANNELS = 8  # up to here, an image's planes are read where they are
NEXT_TO_NOTHING = 1.03  # as a ratio of times
# Costs in multiplications.
WORK_PER_THREAD = 1 << 17
WORK_PER_SHARE = 1 << 21
READING_COST = 4  # for each element of a factor that a thread reads in order
PACKING_COST = 8
CROSSING_COST = 16  # for the data that meets packed weights: those are in every cache, while another core wrote this
MATRIX_COST = 4096  # for starting on one matrix of a batch

_SLIDING = (CONVOLUTION, CONVOLUTION_DATA_GRADIENT)


def elements_in_panels(side: Side) -> int:
    """The elements in one matrix's panels."""
    depth = extent_of(side.depth)
    return staggered(rounded_up(depth, block_depth_for(depth)) * rounded_up(extent_of(side.lanes), host_panel()))


def _panel_starts(sides: Sequence[Side]) -> list[int]:
    return [*itertools.accumulate((extent_of(side.batch) * elements_in_panels(side) for side in sides), initial=0)]


# A right factor as panels. Their layout depends on that factor alone, so all batch sizes share them.
PANELS = Primitive("pack_panels", lambda factor, sides: ((_panel_starts(sides)[-1],), float32), None)


def host_panel() -> int:
    return panel_width(host_registers())


def block_depth_for(depth: int) -> int:
    """It decides the order of the sums, so it depends on nothing but the depth."""
    return max(depth, 1) if depth <= DEEPEST_BLOCK else rounded_up(parts_of(depth, parts_of(depth, DEEPEST_BLOCK)), 16)


def product(node: Tensor, has_fixed_weight: bool, wished: Order | None) -> Tensor:
    """The result gets the `wished` order if that leaves its columns side by side."""
    order = (channels_last if node.primitive in _SLIDING else row_major)(node.ndim)
    if node.primitive is MATMUL and wished is not None and wished[-1] == order[-1]:
        order = wished
    left, right, contractions = as_contractions(node)
    if has_fixed_weight:
        right = PRODUCT.node(PANELS.bind(right, sides=tuple(one.right for one in contractions)), [right])
    inputs = [left, right, *node.inputs[2:]]
    return PRODUCT.node(node, inputs, contractions=tuple(contractions), packed=has_fixed_weight, order=order)


def _axes(nest: Nest, strides: Strides) -> Axes:
    return merged((move.extent, move.step * strides[move.axis] * FLOAT) for move in reversed(nest))


def _grain(side: Side, strides: Strides) -> Grain:
    for nest, together, grain in ((side.lanes, GROUP, Grain.LANES), (side.depth, 4, Grain.DEPTH)):
        (extent, stride), *others = _axes(nest, strides)
        if stride == FLOAT and (not others or extent % together == 0):
            return grain
    return Grain.NONE


def _cuts(extent: int, pieces: int, multiple: int) -> list[tuple[int, int]]:
    units = parts_of(extent, multiple)
    bounds = [min(units * piece // pieces * multiple, extent) for piece in range(pieces + 1)]
    return [(begin, end) for begin, end in itertools.pairwise(bounds) if begin < end]


@functools.lru_cache(4096)
def _division(batch: int, rows: int, depth: int, columns: int, costs: tuple[int, int], threads: int) -> list[int]:
    """Into how many pieces batch, rows and columns are cut, so that the largest part takes the least time."""
    panel = host_panel()

    def time(pieces: Sequence[int]) -> int:
        height, width = parts_of(rows, pieces[1]), rounded_up(parts_of(columns, pieces[2]), panel)
        one_matrix = (depth + 8) * (height * width + height * costs[0] + width * costs[1]) + MATRIX_COST
        return parts_of(batch, pieces[0]) * one_matrix

    def best_of(shares: int) -> list[int]:
        choices = ([a, b, shares // (a * b)] for a in range(shares, 0, -1) for b in range(shares // a, 0, -1))
        return min(choices, key=time)

    alone = time([1, 1, 1])
    threads = max(1, min(threads, alone // WORK_PER_THREAD, MOST_SHARES))
    even = best_of(threads)
    # Cores differ in speed, so where it costs next to nothing, the quicker ones get spare shares to take.
    for each in range(min(SHARES_PER_THREAD, alone // threads // WORK_PER_SHARE, MOST_SHARES // threads), 1, -1):
        if threads > 1 and each * time(finer := best_of(each * threads)) <= NEXT_TO_NOTHING * time(even):
            return finer
    return even


class _Layout(NamedTuple):
    """How one contraction is cut up."""

    parts: list[Part]
    fields: dict[str, int]  # of the `Job`
    scratch: int


def _layout(contraction: Contraction, left: Strides | None, right: Strides | None, threads: int) -> _Layout:
    """Without `left`, the right factor is only packed. Without `right`, it has been."""
    side, panel = contraction.right, host_panel()
    batch, depth, columns = map(extent_of, (side.batch, side.depth, side.lanes))
    rows, block_depth = extent_of(contraction.left.lanes), block_depth_for(depth)
    # Read in place, such a left factor would take a cache line for each element, again for each panel and strip.
    copies_left = (
        left is not None
        and abs(_axes(contraction.left.depth, left)[0][1]) >= CACHE_LINE
        and (columns > panel or rows > 2 * GROUP)
    )
    costs = (PACKING_COST if copies_left else READING_COST, PACKING_COST)
    costs = (CROSSING_COST, READING_COST) if right is None else costs
    pieces = _division(batch, rows, depth, columns, costs, threads)
    cuts = list(map(_cuts, (batch, rows, columns), pieces, (1, GROUP if copies_left else 1, panel)))
    height, width = (max(end - begin for begin, end in cut) for cut in cuts[1:])
    block_width = rounded_up(parts_of(width, parts_of(width * block_depth, BLOCK)), panel)
    chunk = rounded_up(parts_of(height, parts_of(height, LONGEST_CHUNK)), 4 * HEIGHT)
    keeps_copy = copies_left and block_width < width
    sizes = {
        **dict.fromkeys(("left_steps", "right_steps", "copy_steps"), block_depth * WORD),
        **dict.fromkeys(("left_addresses", "result_addresses"), (chunk + HEIGHT) * WORD),
        "right_addresses": block_width * WORD,
        "spare_rows": (chunk + 1) * panel * FLOAT,
        "right_copy": block_width * block_depth * FLOAT * (right is not None),
        "left_copy": ((height if keeps_copy else chunk) + panel) * block_depth * FLOAT * copies_left,
    }
    *starts, size = itertools.accumulate((rounded_up(size, CACHE_LINE) for size in sizes.values()), initial=0)
    parts = [Part(*a, *b, *c, number * size) for number, (a, b, c) in enumerate(itertools.product(*cuts))]
    fields = dict(
        zip(sizes, starts),
        depth=depth,
        block_depth=block_depth,
        block_width=block_width,
        chunk=chunk,
        padded_columns=rounded_up(columns, panel),
        left_grain=_grain(contraction.left, left) if left is not None and copies_left else IN_PLACE,
        right_grain=IN_PLACE if right is None else _grain(side, right),
        left_copy_pitch=block_depth * FLOAT * keeps_copy,
        left_is_contiguous=left is not None
        and depth == block_depth
        and _axes(contraction.left.lanes + contraction.left.depth, left) == [(rows * depth, FLOAT)],
        only_packs=left is None,
    )
    return _Layout(parts, fields, len(parts) * size)


class Multiplication(NamedTuple):
    """One contraction of arrays in memory. Without a left factor, the result is the right one's panels."""

    contraction: Contraction
    left: View | None
    right: View
    result: View
    is_packed: bool = False
    epilogue: Epilogue = Epilogue()
    bias: View | None = None

    def _layout(self, threads: int) -> _Layout:
        left = self.left and self.left.strides
        return _layout(self.contraction, left, None if self.is_packed else self.right.strides, threads)

    def scratch_bytes(self, threads: int) -> int:
        return self._layout(threads).scratch

    def call(self, scratch: View, threads: int) -> NativeCall:
        (left, right, result), layout, table = self.contraction, self._layout(threads), Table(Job._fields)
        batch, columns = extent_of(right.batch), extent_of(right.lanes)

        def nests(side: Side, view: View) -> list[int]:
            return [table.add_axes(_axes(nest, view.strides)) for nest in (side.batch, side.lanes, side.depth)]

        panels = [table.add_axes([(batch, elements_in_panels(right) * FLOAT)])] * 3
        # The batch of a convolution is its groups, and each has a bias of its own.
        is_grouped = self.bias is not None and self.bias.shape[0] > columns
        leading = (
            *address(self.left or self.right, left.start),
            *address(self.right, () if self.is_packed else right.start),
            *address(self.result, result.start),
            *address(self.bias or self.result),
            *address(scratch),
            *nests(left, self.left or self.right),
            *(panels if self.is_packed else nests(right, self.right)),
            *(panels if self.left is None else nests(result, self.result))[:2],
        )
        head = Job(
            **dict(zip(Job._fields, leading)),
            bias_batch=table.add_axes([(batch, columns * FLOAT * is_grouped)]),
            parts=table.add(number for part in layout.parts for number in part),
            limits=table.add_limits(self.epilogue),
            result_row_step=_axes(result.lanes, self.result.strides)[0][1],
            has_bias=self.epilogue.bias,
            accumulates=self.epilogue.residual,
            **layout.fields,
        )
        code, shares = compiled(product_code.functions, host_registers()), len(layout.parts)
        return NativeCall(code.addresses["kernel"], table.with_head(head), shares, shares, code)


def _multiplications(node: Tensor, reads: Sequence[View], result: View) -> list[Multiplication]:
    def panels(view: View, sides: Sequence[Side]) -> list[View]:
        return [view._replace(offset=view.offset + start) for start in _panel_starts(sides)]

    if node.primitive is PANELS:
        nothing, sides = Side((), (), ()), node.params["sides"]
        pairs = zip(sides, panels(result, sides))
        return [Multiplication(Contraction(nothing, side, nothing), None, reads[0], home) for side, home in pairs]
    (left, right, *bias), contractions, is_packed = reads, node.params["contractions"], node.params["packed"]
    rights = panels(right, [one.right for one in contractions]) if is_packed else itertools.repeat(right)
    epilogue = epilogue_of(node)
    return [
        Multiplication(one, left, own, result, is_packed, epilogue, *bias) for one, own in zip(contractions, rights)
    ]


class _Product(Routine):
    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        if position == 2:
            return None if strides == dense_strides(shape) else (0,)
        slides_over_it = position == 0 and node.primitive in _SLIDING and set(node.params["window"].kernel) != {1}
        return channels_last(len(shape)) if slides_over_it and shape[1] > FEW_CHANNELS and strides[1] != 1 else None

    def result_order(self, node: Tensor) -> Order:
        return node.params.get("order", (0,))

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides], threads: int) -> int:
        reads = [View(None, float32, x.shape, own) for x, own in zip(node.inputs, strides)]
        return max(one.scratch_bytes(threads) for one in _multiplications(node, reads, reads[0]))

    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]:
        result, scratch = launch.writes
        return [one.call(scratch, threads) for one in _multiplications(launch.node, launch.reads, result)]


PRODUCT = _Product()
