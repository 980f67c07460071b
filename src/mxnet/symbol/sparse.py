"""`mx.sym.sparse`: the operators that are meant for sparse arrays."""

from typing import Any

from glueball.ops import Operator
from mxnet._frontend import functions, symbolic
from mxnet.symbol.symbol import Symbol


def _apply(operator: Operator, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return symbolic.call_function(operator, name.removeprefix("_sparse_"), args, kwargs, Symbol)


__all__ = functions.populate(globals(), "_sparse_", _apply, symbolic.TRAILING)
