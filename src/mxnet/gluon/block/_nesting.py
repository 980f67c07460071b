"""Nested arguments and results, as a flat list and a description from which to build them again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

ONE, NONE = 0, -1  # in a format; a larger number is a symbol with that many outputs, and a list a list


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Any]:
    """The arrays, symbols and Nones in `args`, and its format, as `_in_format` and saved models spell it."""
    flat: list[Any] = []
    return flat, _described(args, flat, inout_str)


def _described(value: Any, flat: list[Any], inout_str: str) -> Any:
    """No closure: one that calls itself is a cycle, which would hold the arrays until the next garbage collection."""
    if isinstance(value, (list, tuple)):
        return [_described(item, flat, inout_str) for item in value]
    if value is not None and not isinstance(value, (NDArray, Symbol)):
        raise ValueError(
            f"each {inout_str} of a hybridized hybrid_forward must be an array, a symbol, None or a list of "
            f"these, not {type(value).__name__}; give other values to the block's constructor"
        )
    flat.append(value)
    if isinstance(value, Symbol) and len(value._heads) > 1:
        return len(value._heads)
    return NONE if value is None else ONE


def _regroup(args: Iterable[Any], fmt: Any) -> Any:
    """The reverse of `_flatten`, given one item for each output of a symbol."""
    items = iter(args)
    if isinstance(fmt, list):
        return [_regroup(items, part) for part in fmt]
    return next(items) if fmt in (ONE, NONE) else [next(items) for _ in range(fmt)]


def without_nones(fmt: Any) -> Any:
    """A format's template, for `fill`: its Nones are part of the template, not items."""
    if isinstance(fmt, list):
        return (list, *map(without_nones, fmt))
    return (_VALUE, type(None), None) if fmt == NONE else (_ARRAY,) if fmt == ONE else (list, *[(_ARRAY,)] * fmt)


_ARRAY, _VALUE = "array", "value"
_IMMUTABLE = (type(None), bool, int, float, str, np.generic, np.dtype, type, Context)


class Opaque(Exception):
    """A value that is no array, and may be another the next time without its template changing."""


def template_of(value: Any, arrays: list[Any]) -> Any:
    """A hashable form of `value` without its arrays, which are appended to `arrays`."""
    if isinstance(value, NDArray):
        arrays.append(value)
        return (_ARRAY,)
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        return (type(value), *[template_of(item, arrays) for item in value])
    if type(value) is dict:
        return (dict, *[template_of(item, arrays) for item in value.items()])
    if isinstance(value, _IMMUTABLE):
        return _VALUE, type(value), value  # with its type, because 1 == 1.0 == True
    raise Opaque(type(value).__name__)


def fill(template: Any, arrays: Iterator[Any]) -> Any:
    """The reverse of `template_of`."""
    kind = template[0]
    if kind is _ARRAY:
        return next(arrays)
    if kind is _VALUE:
        return template[2]
    return getattr(kind, "_make", kind)([fill(part, arrays) for part in template[1:]])


def leaves(value: Any) -> Iterator[Any]:
    """Whatever is no list or tuple, from nested ones."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    return [map_leaves(function, item) for item in value] if isinstance(value, (list, tuple)) else function(value)
