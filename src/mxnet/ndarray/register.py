"""Fills the `mx.nd` namespaces from the operator records."""

from typing import Any

from glueball.ops import Operator
from mxnet._frontend import functions, imperative
from mxnet.ndarray.ndarray import NDArray


def _apply(operator: Operator, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return imperative.call_function(operator, args, kwargs, NDArray)


def populate(namespace: dict[str, Any], prefix: str) -> list[str]:
    return functions.populate(namespace, prefix, _apply, imperative.TRAILING)
