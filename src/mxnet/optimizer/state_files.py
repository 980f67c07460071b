"""Optimizer states as bytes: MXNet's pickles, read without running anything that they name."""

import collections
import importlib
import io
import pickle
import pickletools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from glueball.core.dtypes import BY_CODE, as_dtype
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.initializer import Initializer
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse import RowSparseNDArray
from mxnet.optimizer.base import Optimizer

_PROTOCOL = 4


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (np.number, np.bool_)):  # NumPy 1 could not read NumPy 2's scalars
            return type(value.item()), (value.item(),)
        if isinstance(value, _NumPyStandIn):
            return np.asarray(value).__reduce__()
        return NotImplemented


# The stand-ins below take the place of what a pickle names, and check what they are given.


class _DTypeStandIn:
    """Admits numbers only. An array of objects would turn a file's bytes into pointers."""

    def __init__(self, code: str, *flags: Any) -> None:
        self.dtype = as_dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _NumPyStandIn(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, described, column_major, data = state
        super().__setstate__((version, shape, _checked(described, _DTypeStandIn).dtype, column_major, bytes(data)))


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise pickle.UnpicklingError(f"a {type(value).__name__} stands where it does not belong")
    return value


def _numpy_scalar(described: Any, data: bytes) -> Any:
    return np.frombuffer(data, _checked(described, _DTypeStandIn).dtype)[0]


def _bytes_from(content: Any = b"", encoding: str = "latin-1") -> bytes:
    return content.encode("latin-1") if isinstance(content, str) else _checked(content, bytes)


_ADMITTED: dict[str, Any] = {
    "mxnet.ndarray.ndarray.NDArray": NDArray,
    "mxnet.ndarray.NDArray": NDArray,
    "mxnet.ndarray.sparse.RowSparseNDArray": RowSparseNDArray,
    "mxnet.context.Context": Context,
    **{f"numpy.{dtype.name}": dtype.type for dtype in BY_CODE},
    "numpy.dtype": _DTypeStandIn,
    "numpy.ndarray": None,  # only ever an argument of `_reconstruct`
    "numpy.core.multiarray._reconstruct": lambda *unused: _NumPyStandIn(0),
    "numpy.core.multiarray.scalar": _numpy_scalar,
    "builtins.bytearray": _bytes_from,
    "_codecs.encode": _bytes_from,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    **{f"builtins.{kind.__name__}": kind for kind in (bool, int, float, list, dict, set, frozenset)},
}
# Imported on demand, since some of these modules import this one. Early Gluon saved its parameters with the optimizer.
_ADMITTED_FROM = {
    "mxnet.numpy.ndarray": "mxnet.numpy",
    "mxnet.numpy.multiarray.ndarray": "mxnet.numpy",
    "mxnet.ndarray.sparse.CSRNDArray": "mxnet.ndarray.csr",
    "mxnet.ndarray.csr.CSRNDArray": "mxnet.ndarray.csr",
    "mxnet.gluon.parameter.Parameter": "mxnet.gluon.parameter",
    "mxnet.symbol.symbol.Symbol": "mxnet.symbol",
}


def _family(root: Any) -> Iterator[type]:
    yield root
    for child in root.__subclasses__():
        yield from _family(child)


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """A user's optimizer or scheduler must already be defined, because importing its module would run it."""
        module = {"__builtin__": "builtins", "mxnet.optimizer": "mxnet.optimizer.optimizer"}.get(module, module)
        path = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if path in _ADMITTED:
            return _ADMITTED[path]
        if path in _ADMITTED_FROM:
            return getattr(importlib.import_module(_ADMITTED_FROM[path]), path.rpartition(".")[2])
        if module.split(".")[:2] == ["mxnet", "initializer"]:
            for kind in _family(Initializer):
                if kind.__qualname__ == name and kind.__module__.startswith("mxnet.initializer"):
                    return kind
        found = [
            kind for kind in (*_family(Optimizer), *_family(LRScheduler))
            if (kind.__module__, kind.__qualname__) == (module, name)
        ]  # fmt: skip
        if found:
            current = vars(sys.modules[module]).get(name) if module in sys.modules else None
            return current if current in found else found[-1]  # a notebook may define a class several times
        raise pickle.UnpicklingError(
            f"they name {path}, but only arrays, plain data, parameters, and subclasses of Optimizer and LRScheduler "
            "that are already imported are admitted"
        )


def _check_lengths(data: bytes) -> None:
    """The unpickler would take memory for any length or memo index that damaged bytes claim."""
    file, start = io.BytesIO(data), 0
    try:
        for opcode, argument, _ in pickletools.genops(file):
            if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(data):
                raise ValueError(f"there cannot be an object number {argument}")
            start = file.tell()
    except ValueError as error:
        raise pickle.UnpicklingError(f"at byte {start}: they are cut short or damaged: {error}") from None


def dumps(content: Any) -> bytes:
    file = io.BytesIO()
    _Writer(file, _PROTOCOL).dump(content)
    return file.getvalue()


def loads(data: bytes) -> tuple[dict[Any, Any], Optimizer | None]:
    """The states, and the optimizer if it was saved with them."""
    try:
        _check_lengths(data)
        content = _Reader(io.BytesIO(data)).load()
    except Exception as error:  # a damaged pickle fails in any way at all
        raise MXNetError(f"the optimizer states cannot be loaded: {str(error) or type(error).__name__}") from None
    states, optimizer = content if isinstance(content, tuple) and len(content) == 2 else (content, None)
    if not isinstance(states, dict) or not isinstance(optimizer, Optimizer | None):
        raise MXNetError(f"the optimizer states cannot be loaded: the data is a {type(content).__name__}")
    return states, optimizer
