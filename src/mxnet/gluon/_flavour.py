"""Lets one `hybrid_forward`, written with the classic operators, serve `mx.nd` and `mx.np` inputs alike."""

import functools
from typing import Any

from glueball.ops import OPERATORS
from mxnet._frontend import imperative, symbolic
from mxnet._frontend.functions import SUBMODULE_PREFIXES
from mxnet.gluon._shared import is_numpy


class _NumpyResults:
    """Stands for `F` or one of its submodules; its operators take and return arrays or symbols of class `cls`."""

    def __init__(self, cls: type, prefix: str = "") -> None:
        self._cls, self._prefix = cls, prefix

    def __getattr__(self, name: str) -> Any:
        found: Any
        if f"_{name}_" in SUBMODULE_PREFIXES:
            found = _NumpyResults(self._cls, f"_{name}_")
        elif name == "_internal":
            found = self
        elif self._prefix + name in OPERATORS:
            found = functools.partial(self._call, self._prefix + name)
        else:
            raise AttributeError(f"there is no operator {self._prefix + name}")
        setattr(self, name, found)
        return found

    def _call(self, operator_name: str, /, *args: Any, **kwargs: Any) -> Any:
        if issubclass(self._cls, symbolic.Heads):
            return symbolic.call_function(OPERATORS[operator_name], operator_name, args, kwargs, self._cls)
        return imperative.call_function(OPERATORS[operator_name], args, kwargs, self._cls)


_stand_in = functools.cache(_NumpyResults)


def flavoured(F: Any, x: Any) -> Any:
    """`F`, or, if `x` belongs to `mx.np`, the same operators with results of that kind."""
    return _stand_in(x.__class__) if is_numpy(x) else F
