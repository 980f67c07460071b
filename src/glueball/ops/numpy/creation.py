"""Arrays made from attributes, or from another array's shape."""

import math
from collections.abc import Sequence

from glueball.core import primitives as p
from glueball.core.dtypes import float32, float64, int32, is_float
from glueball.core.errors import InvalidValue, require
from glueball.core.extents import Shape, agree
from glueball.core.primitives.linalg import diagonal_of_ones
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints, Number, Placement, Scalar
from glueball.ops.record import operator
from glueball.ops.tensor.creation import progression


def _checked(shape: Sequence[int]) -> Shape:
    if any(extent < 0 for extent in shape):
        raise InvalidValue(f"extents cannot be negative, as in {tuple(shape)}")
    return tuple(shape)


def _open(shape: Ints) -> Shape:
    """A graph may leave extents at -1, for inference to fill in."""
    _checked([extent for extent in shape if extent != -1])
    return tuple(context.free_extent() if extent == -1 else extent for extent in shape)


@operator("_npi_zeros")
def zeros(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """Zeros."""
    return p.full(_open(shape), 0, dtype)


@operator("_npi_ones")
def ones(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """Ones."""
    return p.full(_open(shape), 1, dtype)


@operator("_npi_full_like", same_shape=True)
def full_like(a: Tensor, *, fill_value: Scalar, ctx: Placement = "", dtype: DType | None = None) -> Tensor:
    """One value everywhere, in the shape of `a`."""
    return p.full(a.shape, fill_value, dtype or a.dtype)


@operator("_npi_arange")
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
    """The numbers from `start` up to `stop`, `step` apart; from 0 up to `start` if there is no `stop`."""
    require(step != 0, "step cannot be 0")
    require(repeat == 1 and not infer_range, "repeat and infer_range belong to mx.nd.arange")
    start, stop = (0, start) if stop is None else (start, stop)
    require(all(map(math.isfinite, (start, stop, step))), "start, stop and step must be finite")
    exact = all(isinstance(bound, int) for bound in (start, stop, step))
    count = max(0, -int((start - stop) // step) if exact else math.ceil((stop - start) / step))
    if not is_float(dtype):  # NumPy steps by the difference of the first two elements
        start, step = int(start), int(start + step) - int(start)
    return p.cast(progression(start, step, count), dtype)


@operator("_npi_logspace")
def logspace(
    *,
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    base: float = 10.0,
    ctx: Placement = "",
    dtype: DType = float32,
) -> Tensor:
    """`base` to the power of `num` evenly spaced numbers from `start` to `stop`."""
    require(num >= 0, "num cannot be negative")
    step = (stop - start) / max(num - endpoint, 1)
    return p.cast(base ** progression(start, step, num), dtype)


@operator("_npi_eye")
def eye(*, N: int, M: int | None = None, k: int = 0, ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """An N by M matrix with ones on the diagonal `k` places above the main one."""
    return diagonal_of_ones(_checked((N, N if M is None else M)), dtype, k)


@operator("_npi_identity")
def identity(*, shape: Ints = (), ctx: Placement = "", dtype: DType = float32) -> Tensor:
    """The identity matrix."""
    require(len(shape) == 2 and shape[0] == shape[1], "the shape must be square")
    return eye(N=shape[0], dtype=dtype)


@operator("_npi_indices")
def indices(*, dimensions: Ints, dtype: DType = int32, ctx: Placement = "") -> Tensor:
    """For each axis of a grid, every point's index along it."""
    grid = _checked(dimensions)
    if not grid:
        return p.full((0,), 0, dtype)
    layers = [p.broadcast_to(p.positions(grid, axis), (1, *grid)) for axis in range(len(grid))]
    return p.cast(p.concatenate(layers, 0), dtype)


@operator("_npi_diag_indices_from")
def diag_indices_from(data: Tensor) -> Tensor:
    """The indices of the main diagonal, in one row for each axis."""
    require(data.ndim >= 2, "the array must have at least 2 dimensions")
    extent = data.shape[0]
    for other in data.shape:
        extent = agree(extent, other, "all extents must be equal")
    return p.broadcast_to(p.iota(extent), (data.ndim, extent))


def _window(name: str, coefficients: Sequence[float]) -> None:
    def body(*, M: int, ctx: Placement = "", dtype: DType = float32) -> Tensor:
        if M <= 1:
            return p.full((max(M, 0),), 1, dtype)
        angle = p.cast(p.iota(M), float64) * (2 * math.pi / (M - 1))
        cosine = p.cos(angle)
        harmonics = (cosine, 2 * cosine * cosine - 1)
        terms = [weight * harmonic for weight, harmonic in zip(coefficients[1:], harmonics)]
        return p.cast(sum(terms[1:], terms[0] + coefficients[0]), dtype)

    body.__doc__ = f"The {name} window of M points: a sum of cosines with the weights {tuple(coefficients)}."
    operator(f"_npi_{name}")(body)


_window("hanning", (0.5, -0.5))
_window("hamming", (0.54, -0.46))
_window("blackman", (0.42, -0.5, 0.08))
