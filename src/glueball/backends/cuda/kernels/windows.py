"""The primitives that slide a window, which the loop IR cannot express, and their one kernel: `windows.cuh`."""

from pathlib import Path

import numpy as np

from glueball.backends.cuda.kernels.job import ALIGNMENT, LARGEST_SMALL_INDEX, THREADS, divisor
from glueball.backends.cuda.kernels.launch import Command, Placement, launcher, padded, spot_of
from glueball.backends.cuda.kernels.nvrtc import functions_for
from glueball.compiler.plan import LibraryLaunch
from glueball.core.dtypes import NAME_OF, DType, int8, int32, is_float
from glueball.core.extents import Shape, size_of
from glueball.core.primitives.convolution import Window
from glueball.core.primitives.pooling import MAX_POOL, SUM_POOL, SUM_POOL_SPREAD
from glueball.core.tensor import Primitive, Tensor

_SOURCE = (Path(__file__).parent / "windows.cuh").read_text()
MOST_UNROLLED = 27  # taps


def _winners_type(x: Tensor, window: Window) -> tuple[Shape, DType]:
    return (*x.shape[:2], *window.places(x.shape[2:])), int8 if size_of(window.kernel) < 128 else int32


def _patches_type(x: Tensor, window: Window) -> tuple[Shape, DType]:
    return (x.shape[0], size_of(window.kernel) * x.shape[1], *window.places(x.shape[2:])), x.dtype


# For each place, the tap that holds the first largest element, or -1; and the two ways through those taps.
POOL_WINNERS = Primitive("pool_winners", _winners_type, None)
TO_WINNERS = Primitive("to_winners", lambda winners, g, window, space: ((*g.shape[:2], *space), g.dtype), None)
FROM_WINNERS = Primitive("from_winners", lambda winners, x, window: (winners.shape, x.dtype), None)
# What each tap meets, as (batch, taps * channels, *places); and its transpose.
UNFOLD = Primitive("unfold", _patches_type, None)
FOLD = Primitive(
    "fold",
    lambda x, window, space: ((x.shape[0], x.shape[1] // size_of(window.kernel), *space), x.dtype),
    None,
)

_SPREADING = (SUM_POOL_SPREAD, TO_WINNERS, FOLD)
WINDOWS = (MAX_POOL, SUM_POOL, POOL_WINNERS, FROM_WINNERS, UNFOLD, *_SPREADING)


def fits(node: Tensor) -> bool:
    return node.ndim <= 5 and all(x.size and x.dtype.kind != "b" for x in (node, *node.inputs))


def _lowest(dtype: DType) -> str:
    return repr(float(np.finfo(dtype).min)) if is_float(dtype) else f"First({int(np.iinfo(dtype).min) % 2**64}ull)"


def _spatial(values: tuple[int, ...], filler: int) -> tuple[int, ...]:
    return (filler,) * (3 - len(values)) + values


def _width(launch: LibraryLaunch, placement: Placement, channels: int) -> int:
    width = min(ALIGNMENT // max(view.dtype.itemsize for view in (*launch.reads, launch.writes[0])), 8)
    for view in (*launch.reads, launch.writes[0]):
        others = (view.strides[0], *view.strides[2:], channels)
        if view.strides[1] != 1 or any(one % width for one in others) or not placement.is_aligned(view):
            return 1
    return width


def _source(node: Tensor, width: int, index: str) -> str:
    window, first = node.params["window"], node.inputs[0].dtype
    constants: dict[str, object] = {
        node.primitive.name.upper(): 1,
        "WIDTH": width,
        "RANK": len(window.kernel),
        "SPREADS": int(node.primitive in _SPREADING),
        "LOWEST": _lowest(first),
        "START": {MAX_POOL: "LOWEST", POOL_WINNERS: -1}.get(node.primitive, 0),
    }
    for name, values, filler in zip(("KERNEL", "STRIDE", "DILATION", "BEFORE"), window, (1, 1, 1, 0)):
        constants |= {f"{name}{axis}": int(value) for axis, value in enumerate(_spatial(values, filler))}
    types = {"First": first, "Second": node.inputs[-1].dtype, "Result": node.dtype}
    taps = size_of(window.kernel)
    lines = [f"#define {name} {value}" for name, value in constants.items()]
    lines += [f"typedef {NAME_OF[dtype]} {name};" for name, dtype in types.items()]
    lines += [f"typedef {index} Index;", f"constexpr int32 UNROLLED = {taps if taps <= MOST_UNROLLED else 1};"]
    return "\n".join([*lines, _SOURCE])


def window_command(launch: LibraryLaunch, placement: Placement) -> Command:
    node, result, reads = launch.node, launch.writes[0], (launch.reads[0], launch.reads[-1])
    channels = min(node.shape[1], node.inputs[0].shape[1])
    width = _width(launch, placement, channels)
    reach = max(sum(extent * abs(stride) for extent, stride in zip(x.shape, x.strides)) for x in (*reads, result))
    index = "int32" if reach < LARGEST_SMALL_INDEX else "int64"

    count, extents = node.size // width, (node.shape[0], node.shape[1] // width, *_spatial(node.shape[2:], 1))
    numbers = [count, channels, *(part for extent in extents for part in divisor(extent))]
    numbers += _spatial(reads[1].shape[2:], 1)
    for view in reads:
        numbers += (*view.strides[:2], *_spatial(view.strides[2:], 0))
    [function] = functions_for(placement.gpu, [_source(node, width, index)])
    spots = dict(enumerate(map(spot_of, (*reads, result))))
    return launcher(function, -(-count // THREADS), (THREADS, 1), bytes(8 * len(spots)) + padded(numbers, index), spots)
