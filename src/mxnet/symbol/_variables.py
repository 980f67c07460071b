"""The symbols that no operator makes: variables, and groups of other symbols."""

from collections.abc import Iterable
from typing import Any

from glueball.core.dtypes import CODE_OF, as_dtype
from glueball.formats.params import STORAGE_CODES
from glueball.graph.node import Entry, Node, is_annotation
from glueball.ops.attributes import to_text
from mxnet._frontend.symbolic import annotations
from mxnet.symbol.symbol import Symbol


def var(
    name: str,
    attr: dict[str, str] | None = None,
    shape: Any = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """An input of a graph. Further keywords are annotations, and must be written `__like_this__`."""
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {type(name).__name__}")
    for key in kwargs:
        if not is_annotation(key):
            raise ValueError(f"the annotation {key!r} must start and end with two underscores")
    if stype is not None and stype not in STORAGE_CODES:
        raise ValueError(f"stype must be one of {', '.join(STORAGE_CODES)}, not {stype!r}")
    known = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else CODE_OF[as_dtype(dtype)],
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": None if stype is None else STORAGE_CODES[stype],
    }
    given = {key: to_text(value) for key, value in (known | kwargs).items() if value is not None}
    return Symbol([Entry(Node(None, name, annotations(attr) | given))])


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: type[Symbol] = Symbol) -> Symbol:
    """One symbol with the outputs of all."""
    symbols = list(symbols)
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise TypeError("Group takes a list of symbols, and at least one")
    return create_fn([entry for symbol in symbols for entry in symbol._heads])
