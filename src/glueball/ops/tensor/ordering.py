"""Sorting, selecting the largest, and counting into bins."""

import functools
import math
from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32, float64, int32, int64, is_float
from glueball.core.errors import MXNetError, require
from glueball.core.extents import is_known
from glueball.core.primitives import ordering
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Floats
from glueball.ops.record import operator
from glueball.ops.tensor.creation import linspace
from glueball.ops.tensor.shapes import along


def _as_indices(positions: Tensor, lines: Tensor, axis: int, dtype: DType) -> Tensor:
    exact = 2 ** (np.finfo(dtype).nmant + 1) if is_float(dtype) else 1 if dtype.kind == "b" else np.iinfo(dtype).max
    extent = lines.shape[axis]
    require(
        not is_known(extent) or extent - 1 <= exact, f"{dtype} cannot hold {extent} positions; choose a wider dtype"
    )
    return p.cast(positions, dtype)


@operator("sort", "_npi_sort", outputs=["output0"], precision="full")
def sort(data: Tensor, *, axis: int | None = -1, is_ascend: bool = True) -> Tensor:
    """The elements in order along `axis`, or flattened and in order if it is None. NaN counts as the largest."""
    lines, axis = along(data, axis)
    return p.gather(lines, ordering.argsort(lines, axis, not is_ascend), axis)


@operator("argsort", "_npi_argsort", precision="full")
def argsort(data: Tensor, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = float32) -> Tensor:
    """The positions from which `sort` takes its elements. Equal elements keep their order."""
    lines, axis = along(data, axis)
    return _as_indices(ordering.argsort(lines, axis, not is_ascend), lines, axis, dtype)


@operator(
    "topk", "_npx_topk", outputs=lambda at: {"both": 2, "value": ["output0"]}.get(at.ret_typ, 1), precision="full"
)
def topk(
    data: Tensor,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices",
    is_ascend: bool = False,
    dtype: DType = float32,
) -> Tensor | list[Tensor]:
    """The `k` largest elements along `axis` in order, or the smallest with `is_ascend`; all of them if `k` < 1.

    `ret_typ` asks for their values, their indices (in `dtype`), both, or a mask that is 1 where they are.
    """
    lines, axis = along(data, axis)
    extent = lines.shape[axis]
    require(not is_known(extent) or k <= extent, f"k is {k}, but there are only {extent} elements to choose from")
    positions = ordering.argsort(lines, axis, not is_ascend, k if k > 0 else None)
    if ret_typ == "mask":
        marks = p.scatter_add(p.full(positions.shape, 1, int32), positions, axis, extent)
        return p.reshape(p.cast(marks, data.dtype), data.shape)
    values = p.gather(lines, positions, axis)
    if ret_typ == "value":
        return values
    indices = _as_indices(positions, lines, axis, dtype)
    return indices if ret_typ == "indices" else [values, indices]


def _count(data: np.ndarray, bins: Any, limits: Any = None) -> np.ndarray:
    try:
        return np.histogram(data, bins, limits)[0]
    except ValueError as error:
        raise MXNetError(str(error)) from None


@operator("_histogram", "_npi_histogram", outputs=2, optional={"bins": lambda at: at.bin_cnt is None}, precision="full")
def histogram(
    data: Tensor, bins: Tensor | None = None, *, bin_cnt: int | None = None, range: Floats | None = None
) -> list[Tensor]:
    """The int64 count of elements in each bin, and the bins' edges. Only the last bin includes its upper edge.

    The edges are `bins`, or those of `bin_cnt` equal bins over `range`.
    """
    values = p.cast(p.stop_gradient(data), float64)
    if bins is not None:
        require(range is None, "range goes with bin_cnt, not with an array of edges")
        require(bins.ndim == 1 and bins.shape[0] not in (0, 1), "bins must be a vector of at least 2 edges")
        [counts] = p.host_call(_count, [values, p.cast(bins, float64)], [((bins.shape[0] - 1,), int64)])
        return [counts, p.stop_gradient(bins)]
    limits, count = range or (), bin_cnt or 0
    require(count > 0, "bin_cnt must be positive")
    require(len(limits) == 2 and -math.inf < limits[0] <= limits[1] < math.inf, "range must be a finite (low, high)")
    low, high = limits if limits[0] < limits[1] else (limits[0] - 0.5, limits[1] + 0.5)
    [counts] = p.host_call(functools.partial(_count, bins=count, limits=(low, high)), [values], [((count,), int64)])
    return [counts, linspace(start=low, stop=high, num=count + 1, dtype=data.dtype)]
