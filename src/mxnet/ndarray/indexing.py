"""`array[key]`, for reading and writing."""

from typing import Any, TypeVar

import numpy as np

from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray, is_traced

A = TypeVar("A", bound=NDArray)


def _plain(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    return key._data.astype(np.int64) if isinstance(key, NDArray) else key


def read(array: A, key: Any) -> A:
    if is_traced():
        raise MXNetError("indexing is not recorded yet")
    selected = np.atleast_1d(array._data[_plain(key)])
    if selected.flags.c_contiguous and np.may_share_memory(selected, array._data):
        return array._view_of(array, selected)
    return array._from_values(selected, selected.dtype, array._spec.device)


def write(array: NDArray, key: Any, value: Any) -> None:
    array._data[_plain(key)] = value._data if isinstance(value, NDArray) else value
    array._touch()
