"""Summing and copying arrays that lie on several contexts, dense or row-sparse."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float16, float32
from glueball.core.tensor import Tensor
from glueball.runtime.dispatch import run_function
from glueball.runtime.rows import coalesce, take_rows
from mxnet.context import Context, device_of
from mxnet.ndarray import NDArray, sparse


class Parcel(NamedTuple):
    """An array on the host, fit to be sent. Of a row-sparse one, it has only the stored rows."""

    values: np.ndarray
    rows: np.ndarray | None
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: Any) -> "Parcel":
        if array.stype == "row_sparse":
            rows, values = array._parts()
            return cls(values, rows, array.shape)
        return cls(np.asarray(dense(array)._data), None, array.shape)

    def opened(self, ctx: Context) -> NDArray:
        """An array that may share the parcel's memory."""
        if self.rows is None:
            return NDArray._wrap(self.values, device_of(ctx))
        return sparse.row_sparse_array((self.values, self.rows), shape=self.shape, ctx=ctx, dtype=self.values.dtype)


def dense(array: NDArray) -> NDArray:
    return array.as_nd_ndarray() if array.stype == "default" else array.tostype("default")


def zeros_like(array: NDArray) -> NDArray:
    return sparse.zeros(array.stype, array.shape, array.context, array.dtype)


def sum_of_rows(parcels: Sequence[Parcel], ctx: Context) -> NDArray:
    rows, values = np.concatenate([one.rows for one in parcels]), np.concatenate([one.values for one in parcels])
    rows, values = coalesce(rows, values)
    return Parcel(values, rows, parcels[0].shape).opened(ctx)


def _added(first: Tensor, *others: Tensor) -> Tensor:
    wide = float32 if first.dtype == float16 else first.dtype
    return p.cast(sum((p.cast(other, wide) for other in others), p.cast(first, wide)), first.dtype)


def sum_of(arrays: Sequence[NDArray]) -> NDArray:
    """The sum, on the first one's context. It is row-sparse if all are, and the array itself if there is only one."""
    first = arrays[0]
    if all(array.stype == "row_sparse" for array in arrays):
        return sum_of_rows(list(map(Parcel.of, arrays)), first.context) if len(arrays) > 1 else first
    if len(arrays) == 1:
        return dense(first)
    total = run_function(_added, [dense(array).as_in_context(first.context) for array in arrays])
    return NDArray._new(total._data, total._spec)


def copy_into(source: NDArray, targets: Iterable[NDArray]) -> None:
    for target in targets:
        if target is source:
            continue
        if source.stype == target.stype == "default" and source.dtype == target.dtype:
            target._store(..., source._data)  # one copy, from any memory to any other
        else:
            same_kind = source if source.stype == target.stype else source.tostype(target.stype)
            same_kind.as_in_context(target.context).copyto(target)


def rows_of(table: Any, rows: np.ndarray) -> Parcel:
    """The distinct, ascending `rows` of `table`."""
    if table.stype == "row_sparse":
        return Parcel.of(sparse.retain(table, NDArray._wrap(rows, table._spec.device)))
    return Parcel(take_rows(dense(table), rows), rows, table.shape)
