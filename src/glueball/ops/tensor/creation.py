"""Arrays made from attributes or from another array's shape."""

import math

from glueball.core import primitives as p
from glueball.core.dtypes import BY_CODE, float32, float64, int64
from glueball.core.errors import require
from glueball.core.extents import Extent, Shape
from glueball.core.primitives.linalg import diagonal_of_ones
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints, Number, Placement, Scalar
from glueball.ops.record import operator


def _opened(shape: Ints) -> Shape:
    """-1 is an unknown extent also without NumPy shapes, where 0 is the usual way to say so."""
    require(min(shape, default=0) >= -1, f"extents cannot be negative, as in {shape}")
    return context.open_shape(shape if context.is_np_shape() else [0 if extent == -1 else extent for extent in shape])


@operator("_zeros")
def zeros(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """Zeros. In a graph, unknown extents are taken from whatever uses the result."""
    return p.full(_opened(shape), 0, dtype)


@operator("_zeros_without_dtype")
def zeros_without_dtype(*, shape: Ints = (), ctx: Placement = "", dtype: int = -1) -> Tensor:
    """Zeros, with the dtype as its number in MXNet's files, or -1 for float32."""
    require(-1 <= dtype < len(BY_CODE), f"no dtype has the number {dtype}")
    return zeros(shape=shape, dtype=float32 if dtype == -1 else BY_CODE[dtype])


@operator("_ones")
def ones(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """Ones."""
    return p.full(_opened(shape), 1, dtype)


@operator("_full", "_npi_full")
def full(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32, value: Scalar) -> Tensor:
    """One value everywhere."""
    return p.full(_opened(shape), value, dtype)


@operator("_set_value")
def set_value(*, src: Scalar, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """The older form of `_full`, which is called with `out` alone."""
    return full(shape=shape, dtype=dtype, value=src)


@operator("zeros_like", same_shape=True)
def zeros_like(data: Tensor) -> Tensor:
    """Zeros of the array's shape and dtype."""
    return p.zeros_like(data)


@operator("ones_like", same_shape=True)
def ones_like(data: Tensor) -> Tensor:
    """Ones of the array's shape and dtype."""
    return p.ones_like(data)


def progression(start: float, step: float, count: Extent, repeat: int = 1) -> Tensor:
    """`count` elements of start, start + step, …, each `repeat` times. Exact in int64 if both are ints."""
    turns = p.iota(count) if repeat == 1 else p.iota(count) / repeat
    return p.cast(turns, int64 if isinstance(start + step, int) else float64) * step + start


@operator("_arange")
def arange(
    *,
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    repeat: int = 1,
    infer_range: bool = False,
    ctx: Placement = "",
    dtype: DType = float32,
) -> Tensor:
    """The numbers from `start` up to `stop`, `step` apart and each `repeat` times; without `stop`, from 0 to `start`.

    With `infer_range` and no `stop`, a graph takes the length from whatever uses the result.
    """
    require(step != 0, "step cannot be 0")
    require(repeat > 0, "repeat must be positive")
    if stop is None and infer_range:
        return p.cast(progression(start, step, context.free_extent(), repeat), dtype)
    start, stop = (0, start) if stop is None else (start, stop)
    require(all(map(math.isfinite, (start, stop, step))), "start, stop and step must be finite")
    start, stop, step = (int(x) if x == int(x) and abs(x) < 2**62 else x for x in (start, stop, step))
    count = -((start - stop) // step) if isinstance(start + stop + step, int) else math.ceil((stop - start) / step)
    return p.cast(progression(start, step, max(int(count), 0) * repeat, repeat), dtype)


@operator("_linspace", "_npi_linspace")
def linspace(
    *, start: float, stop: float, num: int, endpoint: bool = True, ctx: Placement = "", dtype: DType = float32
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last of them if `endpoint` is set."""
    require(num >= 0, "num cannot be negative")
    intervals = num - 1 if endpoint else num
    values = progression(start, (stop - start) / max(intervals, 1), num)
    return p.cast(p.where(p.iota(num) < max(intervals, 1), values, stop), dtype)


@operator("_eye")
def eye(*, N: int, M: int = 0, k: int = 0, ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """An N by M matrix (square if M is 0) with ones on the diagonal that lies `k` above the main one."""
    require(N >= 0 and M >= 0, "N and M cannot be negative")
    return diagonal_of_ones((N, M or N), dtype, k)


@operator("shape_array", "_npx_shape_array")
def shape_array(data: Tensor) -> Tensor:
    """The array's extents, as int64."""
    return p.concatenate([p.full((1,), extent, int64) for extent in data.shape] or [p.iota(0)], 0)


@operator("size_array")
def size_array(data: Tensor) -> Tensor:
    """The array's number of elements, as one int64."""
    return p.full((1,), data.size, int64)
