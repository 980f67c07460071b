"""`F.np` and `F.npx`: the namespaces under `mx.nd` and `mx.sym` that repeat `mx.np` and `mx.npx`."""

import functools
import importlib
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from glueball.ops import Operator, find_operator
from mxnet._frontend import functions, imperative, symbolic
from mxnet._frontend.symbolic import Heads
from mxnet.name import NameManager
from mxnet.numpy._calls import array_class, composing, is_symbolic, symbol_class, with_numpy_shapes

SUBMODULES = ("image", "linalg", "random")

# For symbols, the functions of these operators take the record's own arguments, as they do in MXNet.
_RECORDED_PREFIXES = {"mxnet.numpy": "_np_", "mxnet.numpy_extension": "_npx_"}


def _apply(operator: Operator, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if is_symbolic(*args, *kwargs.values()):
        return symbolic.call_function(operator, name, args, kwargs, symbol_class())
    return with_numpy_shapes(imperative.call_function, operator, args, kwargs, array_class())


def populate(namespace: dict[str, Any], prefix: str) -> list[str]:
    """Give a module a function, for arrays and symbols alike, for each operator with this prefix."""
    names = {short: name for short, name in functions.exposed_names(prefix).items() if not short.startswith("_")}
    offer(namespace, names)
    return list(names)


def offer(namespace: dict[str, Any], operators: dict[str, str]) -> None:
    """`populate`, for {function name: operator name}."""
    for short, name in operators.items():
        if short not in namespace:
            namespace[short] = functions.make_function(name, short, namespace["__name__"], _apply, imperative.TRAILING)


def _twin(function: Callable[..., Any], module: str, for_symbols: bool) -> Callable[..., Any]:
    """The function with a `name` for the node that it adds. For symbols, it makes them even without inputs."""
    has_name = hasattr(function, "__signature__") and "name" in function.__signature__.parameters  # a generated one
    if has_name and not for_symbols:
        return function

    @functools.wraps(function)
    def twin(*args: Any, **kwargs: Any) -> Any:
        name = None if has_name else kwargs.pop("name", None)
        if not for_symbols:
            return function(*args, **kwargs)
        with composing():
            result = function(*args, **kwargs)
        if name and isinstance(result, Heads) and not any(result is given for given in args):
            result._heads[0].node.name = NameManager.current.get(name, "")
        return result

    twin.__module__ = module
    if has_name:
        twin.__signature__ = _with_attr(inspect.signature(function))  # type: ignore[attr-defined]
    return twin


def _with_attr(signature: inspect.Signature) -> inspect.Signature:
    """A generated function's signature as `mx.sym` orders it."""
    *kept, variable = (one for one in signature.parameters.values() if one.name not in symbolic.TRAILING)
    trailing = (signature.parameters["name"].replace(name=name) for name in symbolic.TRAILING)
    return signature.replace(parameters=[*kept, *trailing, variable])


def _from_records(prefix: str, module: str) -> dict[str, Any]:
    generated: dict[str, Any] = {"__name__": module}
    names = populate(generated, prefix)
    return {name: generated[name] for name in names if not find_operator(prefix + name).is_variadic}


def mirror(source_name: str, namespace: dict[str, Any], for_symbols: bool) -> None:
    """Fill a module's globals with what the source module and its submodules offer."""
    source, target = importlib.import_module(source_name), namespace["__name__"]
    members = {name: getattr(source, name) for name in getattr(source, "__all__", list(vars(source)))}
    if for_symbols and source_name in _RECORDED_PREFIXES:
        members |= _from_records(_RECORDED_PREFIXES[source_name], target)
    for name, member in members.items():
        if not name.startswith("_") and not inspect.ismodule(member):
            namespace.setdefault(name, _twin(member, target, for_symbols) if inspect.isfunction(member) else member)
    for name in SUBMODULES:
        if hasattr(source, "__path__") and hasattr(source, name):
            namespace[name] = sys.modules[f"{target}.{name}"] = types.ModuleType(f"{target}.{name}")
            mirror(f"{source_name}.{name}", vars(namespace[name]), for_symbols)


def internal_operators(package: str, for_symbols: bool) -> types.ModuleType:
    """The package's `_internal` module, which has the `_npi_` operators under their short names."""
    module = sys.modules[f"{package}._internal"] = types.ModuleType(f"{package}._internal")
    for name in populate(vars(module), "_npi_"):
        setattr(module, name, _twin(getattr(module, name), module.__name__, for_symbols))
    return module
