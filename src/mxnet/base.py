"""The error types, type groups and small helpers that MXNet programs import."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core.errors import MXNetError

__all__ = ["MXNetError"]

string_types = (str,)
integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32
NDArrayHandle = ctypes.c_void_p  # what monitors and operator hooks cast their arrays to


class _Unsupported(MXNetError):
    """`function`, also known as `alias`, was called with `args` on something that cannot do it."""

    _reason = ""

    def __init__(self, function: Callable[..., Any], alias: str | None = None, *args: Any) -> None:
        super().__init__(function, alias, *args)
        self.function, self.alias = function.__name__, alias

    def __str__(self) -> str:
        return f"{self.function} {self._reason}" + (f" (in {self.alias})" if self.alias else "")


class NotImplementedForSymbol(_Unsupported):
    """A method needs an array's values, and a Symbol has none."""

    _reason = "needs an NDArray: a Symbol has no values"


class NotSupportedForSparseNDArray(_Unsupported):
    """A method needs a dense array."""

    _reason = "needs a dense array: convert the sparse one with tostype('default')"


def py_str(text: bytes | str) -> str:
    return text if isinstance(text, str) else text.decode()


def data_dir_default() -> str:
    if sys.platform == "win32":
        return os.path.join(os.environ.get("APPDATA", os.path.expanduser("~")), "mxnet")
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """Where models and data sets are kept: `MXNET_HOME`, or a folder in the user's home."""
    return os.environ.get("MXNET_HOME", data_dir_default())


def _as_list(obj: Any) -> Any:
    return obj if isinstance(obj, (list, tuple)) else [obj]
