"""Calling an operator on arrays."""

from collections.abc import Sequence
from typing import Any

from glueball.core.errors import MXNetError
from glueball.ops import OPERATORS, Operator
from glueball.runtime.array import Array
from glueball.runtime.dispatch import invoke, prepare
from mxnet._frontend.functions import arrange_inputs, split_arguments
from mxnet.context import device_of

TRAILING = ("out", "name")


def run(operator: Operator, inputs: Sequence[Array], attributes: dict[str, Any], cls: type, out: Any = None) -> Any:
    """The result as an array of class `cls`, or a list if there are several. `attributes` may hold `name`."""
    name = attributes.pop("name", None)
    device = None
    if not inputs or attributes.get("ctx"):
        device = device_of(attributes.pop("ctx", None))
    call, scalars = prepare(operator, attributes)
    results: list[Any] = invoke(call, inputs, scalars, cls, [out] if isinstance(out, Array) else out, device, name)
    return results[0] if len(results) == 1 else results


def call_function(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], cls: type) -> Any:
    """`run`, from the arguments of an operator's generated function."""
    inputs, named = split_arguments(operator, args, kwargs, Array, TRAILING)
    out = kwargs.pop("out", None)
    if named or any(array is None for array in inputs):
        attributes = prepare(operator, {key: value for key, value in kwargs.items() if key != "name"})[0].attributes
        names = operator.input_names(attributes, sum(array is not None for array in (*inputs, *named.values())))
        inputs = arrange_inputs(operator, names, inputs, named)
        for name, array in zip(names, inputs):
            if array is None:
                raise MXNetError(f"{operator.name}: the input {name!r} is missing")
    return run(operator, inputs, kwargs, cls, out)


def apply(name: str, cls: type, /, *inputs: Array, out: Any = None, **attributes: Any) -> Any:
    """`run`, by the operator's name: the form for hand-written functions and methods."""
    return run(OPERATORS[name], inputs, attributes, cls, out)
