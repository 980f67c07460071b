"""The several ways to pass keys and arrays, brought to one form."""

import numbers
from typing import Any

from glueball.runtime import postponed
from mxnet.ndarray import NDArray

Key = int | str
Groups = dict[Key, list[NDArray]]  # for each key, its arrays: usually one on each context


def grouped(key: Any, value: Any, what: str = "value") -> Groups:
    """`key` is one key or a list; `value` has an array or a list of arrays for each. Repeated keys are joined."""
    if not isinstance(key, (list, tuple)):
        key, value = [key], [value]
    elif not isinstance(value, (list, tuple)) or len(value) != len(key):
        raise ValueError(f"{what} must be a list with one entry for each of the {len(key)} keys")
    groups: Groups = {}
    for name, given in zip(key, value):
        if not isinstance(name, (str, numbers.Integral)):
            raise TypeError(f"a key is an integer or a string, not {type(name).__name__}")
        arrays = given if isinstance(given, (list, tuple)) else [given]
        if not arrays or not all(isinstance(array, NDArray) for array in arrays):
            raise TypeError(f"{what} for the key {name!r} must be an NDArray or a list of them")
        groups.setdefault(name if isinstance(name, str) else int(name), []).extend(arrays)
    if postponed.tasks:
        postponed.require_ready(*(array for arrays in groups.values() for array in arrays))
    return groups
