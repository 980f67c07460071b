"""A Python function for each operator record, with the record's signature and documentation."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from glueball.ops import OPERATORS, Operator
from glueball.ops.record import NUMPY_PREFIXES, REQUIRED

# `apply(operator, name, positional, keywords)` is what a flavour (nd, sym, …) does with a call.
Apply = Callable[[Operator, str, tuple[Any, ...], dict[str, Any]], Any]

# Names with these prefixes live in the sub-namespace of that name, without the prefix.
SUBMODULE_PREFIXES = ("_contrib_", "_linalg_", "_image_", "_sparse_", "_random_")

_KEYWORD = inspect.Parameter.POSITIONAL_OR_KEYWORD


@functools.cache
def signature_of(operator: Operator, trailing: tuple[str, ...]) -> inspect.Signature:
    """Inputs, then attributes, then the flavour's own arguments. None stands for an attribute's default."""
    parameters = [inspect.Parameter(name, _KEYWORD, default=None) for name in operator.declared_inputs]
    kind: Any = _KEYWORD
    for parameter in operator.parameters:
        if parameter.kind is parameter.VAR_POSITIONAL:
            parameters.append(inspect.Parameter(parameter.name, parameter.kind))
            kind = parameter.KEYWORD_ONLY
        elif parameter.kind is parameter.KEYWORD_ONLY:
            default = None if parameter.default is REQUIRED else parameter.default
            parameters.append(inspect.Parameter(parameter.name, kind, default=default))
    taken = {parameter.name for parameter in parameters}
    parameters += [inspect.Parameter(name, kind, default=None) for name in trailing if name not in taken]
    return inspect.Signature([*parameters, inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)])


def make_function(name: str, exposed: str, module: str, apply: Apply, trailing: tuple[str, ...]) -> Callable[..., Any]:
    operator = OPERATORS[name]

    def function(*args: Any, **kwargs: Any) -> Any:
        return apply(operator, name, args, kwargs)

    function.__name__ = function.__qualname__ = exposed
    function.__module__ = module
    function.__doc__ = operator.body.__doc__
    vars(function).update(__signature__=signature_of(operator, trailing), _operator=operator)  # the latter for stubs
    return function


def exposed_names(prefix: str) -> dict[str, str]:
    """{function name: operator name} of a namespace: "" for the public one, "_" for `_internal`, or a prefix."""
    if prefix == "":
        return {name: name for name in OPERATORS if not name.startswith("_")}
    if prefix == "_":
        return {name: name for name in OPERATORS if name.startswith("_") and not name.startswith(NUMPY_PREFIXES)}
    return {name.removeprefix(prefix): name for name in OPERATORS if name.startswith(prefix)}


def populate(namespace: dict[str, Any], prefix: str, apply: Apply, trailing: tuple[str, ...]) -> list[str]:
    """Add a namespace's operators to a module's globals, beside what it defines itself. Returns their names."""
    names = exposed_names(prefix)
    for exposed, name in names.items():
        if exposed not in namespace:
            namespace[exposed] = make_function(name, exposed, namespace["__name__"], apply, trailing)
    return list(names)


def split_arguments(
    operator: Operator, args: Sequence[Any], kwargs: dict[str, Any], operand: type, trailing: Sequence[str]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The inputs given by position, and those given by name. All else goes to, or stays in, `kwargs`."""
    if not operator.is_variadic and len(args) > len(operator.declared_inputs):
        names, count = (*operator.attributes, *trailing), len(operator.declared_inputs)
        if len(args) > count + len(names):
            raise TypeError(f"{operator.name} takes at most {count + len(names)} arguments, but got {len(args)}")
        for name, value in zip(names, args[count:]):
            if name in kwargs:
                raise TypeError(f"{operator.name} got two values for {name!r}")
            kwargs[name] = value
        args = args[:count]
    named = {}
    if kwargs:
        for name in list(kwargs):
            if name in operator.declared_inputs or (name not in trailing and isinstance(kwargs[name], operand)):
                named[name] = kwargs.pop(name)
    for value in (*args, *named.values()):
        if value is not None and not isinstance(value, operand):
            raise TypeError(f"{operator.name}: an input must be a {operand.__name__}, not {type(value).__name__}")
    return args, named


def arrange_inputs(
    operator: Operator, names: Sequence[str], positional: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    """One input or None for each of `names`, the inputs that the call's attributes ask for."""
    slots = names if operator.is_variadic else operator.declared_inputs
    given = [value for value in positional if value is not None]
    if len(given) > len(names):
        raise TypeError(f"{operator.name}: these attributes call for the inputs {list(names)}, but got {len(given)}")
    # Optional inputs that are left out may be skipped, or marked by None.
    found = dict(zip(names if len(given) == len(positional) else slots, positional))
    for name, value in named.items():
        if value is None:
            continue
        if operator.is_variadic and name not in names:  # `data=x` or `weight=w` for the next free place
            name = next((free for free in names if found.get(free) is None), name)
        if found.get(name) is not None:
            raise TypeError(f"{operator.name} got two values for {name!r}")
        found[name] = value
    if unused := [name for name, value in found.items() if value is not None and name not in names]:
        raise TypeError(f"{operator.name}: these attributes call for the inputs {list(names)}, not {unused[0]!r}")
    return [found.get(name) for name in names]
