"""NumPy's vector and matrix norms."""

import enum
import math

from glueball.core import primitives as p
from glueball.core.dtypes import float32, float64, is_float
from glueball.core.errors import require
from glueball.core.extents import normalize_axes
from glueball.core.primitives import linalg
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.linalg.factorizations import for_lapack
from glueball.ops.record import operator


class NormFlag(enum.IntEnum):
    """The `flag` attribute of saved graphs, for the norms that a numeric `ord` cannot name."""

    FLATTENED = -2
    BY_ORD = -1
    SPECTRAL = 0
    FROBENIUS = 1
    NUCLEAR = 2


def _extreme(magnitudes: Tensor, axes: tuple[int, ...], largest: bool) -> Tensor:
    if any(magnitudes.shape[axis] == 0 for axis in axes):
        require(largest, "an empty axis has no smallest element")
        return p.reduce_sum(magnitudes, axes, keepdims=True)
    return (p.reduce_max if largest else p.reduce_min)(magnitudes, axes, keepdims=True)


def _vector_norm(x: Tensor, order: float, axes: tuple[int, ...]) -> Tensor:
    if math.isinf(order):
        return _extreme(p.absolute(x), axes, order > 0)
    if order in (0, 1):
        return p.reduce_sum(p.absolute(x) if order else p.cast(p.not_equal(x, 0), x.dtype), axes, keepdims=True)
    x = p.cast(x, float64)  # the powers of a float32 overflow long before its norm does
    total = p.reduce_sum(x * x if order == 2 else p.absolute(x) ** order, axes, keepdims=True)
    if order < 0:
        return total ** (1 / order)
    nonzero = p.where(p.equal(total, 0), 1, total)  # so that the gradient at 0 is 0
    return p.where(p.equal(total, 0), 0, p.sqrt(nonzero) if order == 2 else nonzero ** (1 / order))


def _matrix_norm(x: Tensor, order: float, axes: tuple[int, ...], nuclear: bool) -> Tensor:
    if nuclear or abs(order) == 2:
        values = linalg.singular_values(p.transpose(x, [*(axis for axis in range(x.ndim) if axis not in axes), *axes]))
        return p.reduce_sum(values, -1) if nuclear else _extreme(values, (values.ndim - 1,), order > 0)
    require(abs(order) in (1, math.inf), f"a matrix has no norm of order {order}")
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    return _extreme(p.reduce_sum(p.absolute(x), summed, keepdims=True), (compared,), order > 0)


@operator("_npi_norm", precision="full")
def norm(data: Tensor, *, ord: float = 2.0, axis: Ints | None = None, keepdims: bool = False, flag: int = -1) -> Tensor:
    """The vector norm along one axis, or the matrix norm over two. `flag` is a `NormFlag`."""
    require(flag in set(NormFlag), f"flag must lie between -2 and 2, not {flag}")
    axes, x = normalize_axes(axis, data.ndim), for_lapack(data)
    if flag != NormFlag.FLATTENED:
        require(len(axes) in (1, 2), f"a norm is taken over 1 or 2 axes, not {len(axes)}")
        require(len(axes) == 2 or flag != NormFlag.NUCLEAR, "a vector has no nuclear norm")
    if flag in (NormFlag.FLATTENED, NormFlag.FROBENIUS):
        result = _vector_norm(x, 2, axes)
    elif len(axes) == 1:
        result = _vector_norm(x, ord, axes)
    else:
        result = _matrix_norm(x, ord, axes, nuclear=flag == NormFlag.NUCLEAR)
    shape = [1 if index in axes else extent for index, extent in enumerate(data.shape) if keepdims or index not in axes]
    return p.cast(p.reshape(result, shape), data.dtype if is_float(data.dtype) else float32)
