"""Fills the `mx.sym` namespaces from the operator records."""

from typing import Any

from glueball.ops import Operator
from mxnet._frontend import functions, symbolic
from mxnet.symbol.symbol import Symbol


def _apply(operator: Operator, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return symbolic.call_function(operator, name, args, kwargs, Symbol)


def populate(namespace: dict[str, Any], prefix: str) -> list[str]:
    return functions.populate(namespace, prefix, _apply, symbolic.TRAILING)
