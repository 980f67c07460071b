"""Calling an operator on arrays."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

from glueball.core.errors import InvalidValue, MXNetError
from glueball.ops import OPERATORS, Operator
from glueball.runtime.array import Array
from glueball.runtime.dispatch import invoke, prepare
from glueball.runtime.state import state
from glueball.runtime.tape import live_entry
from mxnet._frontend.functions import arrange_inputs, split_arguments
from mxnet.context import Context, device_of

TRAILING = ("out", "name")


def is_traced() -> bool:
    """Whether calls are being recorded, so that a view must be an operator instead of shared memory."""
    return state.recording or state.recorder is not None


def is_tracked(array: Array) -> bool:
    """`is_traced`, for calls on this array: autograd passes over those that no variable leads to."""
    return state.recorder is not None or (state.recording and live_entry(array) is not None)


def _default_to(out: Array, operator: Operator, attributes: dict[str, Any]) -> None:
    """An operator without inputs fills `out` as it is, unless told otherwise."""
    for name, value in (("shape", out._spec.shape), ("dtype", out._spec.dtype)):
        if name in operator.attributes and attributes.get(name) is None:
            attributes[name] = value
    attributes["ctx"] = attributes.get("ctx") or Context(*out._spec.device)


def _plain(value: Any) -> Any:
    """A 0-d array as its number, also inside a tuple. A tracked one stays, to be refused: it needs a gradient."""
    if isinstance(value, (tuple, list)):
        return tuple(map(_plain, value))
    is_number = isinstance(value, Array) and value._spec.shape == () and not is_tracked(value)
    return value._data.item() if is_number else value


def run(operator: Operator, inputs: Sequence[Array], attributes: dict[str, Any], cls: type, out: Any = None) -> Any:
    """The result as an array of class `cls`, or a list if there are several. `attributes` may hold `name`."""
    name = attributes.pop("name", None)
    device = None
    if not inputs and isinstance(out, Array):
        _default_to(out, operator, attributes)
    if not inputs or attributes.get("ctx"):
        device = device_of(attributes.pop("ctx", None))
    try:
        call, scalars = prepare(operator, attributes)
    except InvalidValue:  # arrays among the attributes are rare, so the usual call does not look for them
        call, scalars = prepare(operator, {key: _plain(value) for key, value in attributes.items()})
    results: list[Any] = invoke(call, inputs, scalars, cls, [out] if isinstance(out, Array) else out, device, name)
    return results[0] if len(results) == 1 else results


def call_function(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], cls: type) -> Any:
    """`run`, from the arguments of an operator's generated function."""
    if not kwargs and len(args) == 1 and isinstance(args[0], Array) and operator.declared_inputs:  # the commonest
        return run(operator, args, kwargs, cls)
    inputs, named = split_arguments(operator, args, kwargs, Array, TRAILING)
    out = kwargs.pop("out", None)
    if named or NoneType in map(type, inputs):
        kwargs |= {name: _plain(named.pop(name)) for name in list(named) if name in operator.attributes}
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
