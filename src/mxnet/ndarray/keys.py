"""The key of `array[key]`, checked and brought into one form."""

import operator
from typing import Any, TypeAlias

import numpy as np

from glueball.core.dtypes import boolean, convert, int64
from glueball.core.errors import IndexOutOfRange
from glueball.runtime.array import Array

__all__ = ["get_indexing_dispatch_code", "get_oshape_of_gather_nd_op", "indexing_key_expand_implicit_axes"]

# An int, a slice, None, Ellipsis, an `Array` of indices, or a NumPy array that is int64 or a mask.
Item: TypeAlias = Any
Key: TypeAlias = tuple[Item, ...]

WHOLE = slice(None)


def _item(item: Any, bool_is_mask: bool) -> Item:
    if item is None or item is Ellipsis or type(item) is int or type(item) is slice:
        return item
    if isinstance(item, (bool, np.bool_)):
        return np.array(item) if bool_is_mask else int(item)
    if isinstance(item, Array):
        return np.asarray(item._data) if item._spec.dtype == boolean else item
    if isinstance(item, (np.ndarray, list, tuple, range)):
        indices = np.asarray(item)
        if indices.dtype.kind in "biuf":
            return indices if indices.dtype == boolean else convert(indices, int64)
    elif hasattr(item, "__index__"):
        return operator.index(item)
    raise BadKey(f"an index must be an integer, a slice, None, ... or an array of numbers, not {item!r}")


class BadKey(IndexError, ValueError, TypeError):
    """A key of the wrong type. `mx.nd`, `mx.np` and NumPy each raise another of these for it."""


def parse_key(key: Any, bool_is_mask: bool) -> Key:
    return tuple([_item(item, bool_is_mask) for item in (key if type(key) is tuple else (key,))])


def is_array(item: Item) -> bool:
    return isinstance(item, (np.ndarray, Array))


def is_mask(item: Item) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == boolean


def axes_used(item: Item) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if is_mask(item) else 1


def without_ellipsis(key: Key, rank: int) -> Key:
    """The key with a whole slice for each axis that it passes over."""
    spare = rank - sum(map(axes_used, key))
    if spare < 0:
        raise IndexOutOfRange(f"too many indices: {rank - spare} for an array of {rank} dimensions")
    places = [place for place, item in enumerate(key) if item is Ellipsis]
    if len(places) > 1:
        raise IndexOutOfRange("a key can hold only one ellipsis")
    place = places[0] if places else len(key)
    return (*key[:place], *[WHOLE] * spare, *key[place + 1 :])


def indexing_key_expand_implicit_axes(key: Any, shape: tuple[int, ...]) -> tuple[Key, int]:
    """The key with an item for every axis; and, if it held 0-d masks, whether all were true (1 or 0), or else -1."""
    items = without_ellipsis(parse_key(key, bool_is_mask=False), len(shape))
    truths = [bool(item) for item in items if is_mask(item) and not item.ndim]
    kept = tuple(item for item in items if not is_mask(item) or item.ndim)
    return kept, int(all(truths)) if truths else -1


def get_indexing_dispatch_code(key: Key) -> int:
    """1 if the key has an index array, and 0 if it has only integers, slices and new axes."""
    return int(any(map(is_array, parse_key(key, bool_is_mask=False))))


def get_oshape_of_gather_nd_op(dshape: tuple[int, ...], ishape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that `gather_nd` gives for data and indices of these shapes."""
    return (*ishape[1:], *dshape[ishape[0] :])
