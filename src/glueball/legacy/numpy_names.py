"""What NumPy removed from its top level between 1.19 and 2.4, in terms of what it has now."""

import math
import warnings
from typing import Any

import numpy as np

_RENAMED = {
    "float64": "float_",
    "complex128": "complex_ cfloat",
    "complex64": "singlecomplex",
    "longdouble": "longfloat",
    "clongdouble": "longcomplex clongfloat",
    "bool_": "bool8",
    "intp": "int0",
    "uintp": "uint0",
    "object_": "object0",
    "bytes_": "string_ bytes0",
    "str_": "unicode_ str0",
    "void": "void0",
    "inf": "Inf Infinity infty PINF",
    "nan": "NaN NAN",
    "all": "alltrue",
    "any": "sometrue",
    "prod": "product",
    "cumprod": "cumproduct",
    "round": "round_",
    "asmatrix": "mat",
    "vstack": "row_stack",
    "trapezoid": "trapz",
}
_EXCEPTIONS = "AxisError", "ComplexWarning", "ModuleDeprecationWarning", "RankWarning", "VisibleDeprecationWarning"


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None) -> np.ndarray:
    return np.isin(ar1, ar2, assume_unique, invert, kind=kind).ravel()


def asscalar(a: np.ndarray) -> Any:
    return a.item()


def alen(a: Any) -> int:
    return len(np.atleast_1d(a))


def asfarray(a: Any, dtype: Any = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def msort(a: Any) -> np.ndarray:
    return np.sort(a, axis=0)


def removed() -> dict[str, Any]:
    names: dict[str, Any] = {kind.__name__: kind for kind in (bool, int, float, complex, object, str)}
    names |= {"long": int, "unicode": str, "NINF": -math.inf, "PZERO": 0.0, "NZERO": -0.0}
    names |= {"math": math, "warnings": warnings}
    names |= {function.__name__: function for function in (in1d, asscalar, alen, asfarray, msort)}
    # NumPy 1.26 lacks some of the new names, and then still has the old ones.
    names |= {old: vars(np)[new] for new, olds in _RENAMED.items() if new in vars(np) for old in olds.split()}
    return names | {name: getattr(np.exceptions, name) for name in _EXCEPTIONS if hasattr(np.exceptions, name)}
