"""The functions of `mx.sym` that are more than one operator's record gives."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.formats import symbol_json
from glueball.formats.files import Path, local_path, reading
from glueball.runtime.state import state
from mxnet._frontend.symbolic import apply
from mxnet.base import numeric_types
from mxnet.symbol.symbol import Symbol

__all__ = [
    "arange",
    "eye",
    "full",
    "histogram",
    "hypot",
    "linspace",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "pow",
    "power",
    "split_v2",
    "zeros",
]


def load(fname: Path) -> Symbol:
    """The graph in a `-symbol.json` file that any version of MXNet saved."""
    with reading(fname) as file:
        return Symbol(symbol_json.loads(file.read(), state.mode.np_shape, local_path(fname)))


def load_json(json_str: str) -> Symbol:
    """`load`, from a file's text."""
    if not isinstance(json_str, str):
        raise TypeError(f"load_json takes a string, not {type(json_str).__name__}")
    return Symbol(symbol_json.loads(json_str, state.mode.np_shape, "the JSON text"))


def _combine(left: Any, right: Any, on_numbers: Callable[[Any, Any], Any], name: str, scalar_first: str = "") -> Any:
    """The operator `name` on two symbols, or its scalar form if one side is a number."""
    if not all(isinstance(side, (Symbol, *numeric_types)) for side in (left, right)):
        raise TypeError(f"expected symbols or numbers, not {type(left).__name__} and {type(right).__name__}")
    if isinstance(left, Symbol) and isinstance(right, Symbol):
        return apply(name, Symbol, left, right)
    if isinstance(left, Symbol):
        return apply(f"{name}Scalar", Symbol, left, scalar=right)
    if isinstance(right, Symbol):
        return apply(scalar_first or f"{name}Scalar", Symbol, right, scalar=left)
    return on_numbers(left, right)


def power(base: Any, exp: Any) -> Any:
    """`base ** exp`, for symbols of one shape or numbers."""
    return _combine(base, exp, operator.pow, "_Power", "_RPowerScalar")


pow = power


def maximum(left: Any, right: Any) -> Any:
    """The larger of each pair of elements, for symbols of one shape or numbers."""
    return _combine(left, right, max, "_Maximum")


def minimum(left: Any, right: Any) -> Any:
    """The smaller of each pair of elements, for symbols of one shape or numbers."""
    return _combine(left, right, min, "_Minimum")


def hypot(left: Any, right: Any) -> Any:
    """The hypotenuse for each pair of legs, for symbols of one shape or numbers."""
    return _combine(left, right, math.hypot, "_Hypot")


def _create(operator_name: str, dtype: Any, **attributes: Any) -> Symbol:
    return apply(operator_name, Symbol, dtype=np.float32 if dtype is None else dtype, **attributes)


def _filled(operator_name: str, shape: Any, dtype: Any, **attributes: Any) -> Symbol:
    if isinstance(shape, (tuple, list)) and not state.mode.np_shape:  # -1 is unknown under either convention
        shape = tuple(0 if extent == -1 else extent for extent in shape)
    return _create(operator_name, dtype, shape=shape, **attributes)


def zeros(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Zeros. An extent that is left unknown is inferred from how they are used."""
    return _filled("_zeros", shape, dtype, **kwargs)


def ones(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Ones. An extent that is left unknown is inferred from how they are used."""
    return _filled("_ones", shape, dtype, **kwargs)


def full(shape: Any, val: float, dtype: Any = None, **kwargs: Any) -> Symbol:
    """`val` in every element."""
    return _filled("_full", shape, dtype, value=val, **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **kwargs: Any) -> Symbol:
    """An N by M matrix (square if M is 0) with ones on the k-th diagonal."""
    return _create("_eye", dtype, N=N, M=M, k=k, **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """Evenly spaced values before `stop`, each `repeat` times. With `infer_range` their use decides how many."""
    return _create(
        "_arange", dtype, start=start, stop=stop, step=step, repeat=repeat, infer_range=infer_range, name=name
    )


def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, name: str | None = None, dtype: Any = None
) -> Symbol:
    """`num` evenly spaced values from `start` to `stop`."""
    return _create("_linspace", dtype, start=start, stop=stop, num=num, endpoint=endpoint, name=name)


def histogram(a: Symbol, bins: Any = 10, range: Any = None, **kwargs: Any) -> Symbol:
    """The counts and the edges, for a symbol of edges or for a number of bins over `range`."""
    if isinstance(bins, Symbol):
        return apply("_histogram", Symbol, a, bins, **kwargs)
    if range is None:
        raise ValueError("a histogram in a graph needs a range when bins is a number")
    return apply("_histogram", Symbol, a, bin_cnt=bins, range=range, **kwargs)


def split_v2(ary: Symbol, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False) -> Symbol:
    """`ary` cut into a number of equal parts, or before each of a tuple of positions."""
    if isinstance(indices_or_sections, (int, np.integer)):
        cuts: dict[str, Any] = {"indices": (), "sections": indices_or_sections}
    elif isinstance(indices_or_sections, (tuple, list)):
        cuts = {"indices": (0, *indices_or_sections)}
    else:
        raise ValueError(f"indices_or_sections must be an integer or a tuple, not {indices_or_sections!r}")
    return apply("_split_v2", Symbol, ary, axis=axis, squeeze_axis=squeeze_axis, **cuts)
