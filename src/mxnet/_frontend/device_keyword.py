"""MXNet 2's `device=`, as a second name for the argument `ctx`."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def _parameters(function: Any) -> Any:
    """The names alone. `inspect.signature` of every function would slow `import mxnet`."""
    if hasattr(function, "__signature__"):
        return function.__signature__.parameters
    code = inspect.unwrap(function).__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def takes_device(function: Function) -> Function:
    """Let `function` take `device` for `ctx`, or `device_list` for `ctx_list`."""
    suffix = "_list" if "ctx_list" in _parameters(function) else ""
    old, new = f"ctx{suffix}", f"device{suffix}"

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        if new in kwargs:
            if old in kwargs:
                raise TypeError(f"{function.__name__}: {old} and {new} are two names for one argument; give only one")
            kwargs[old] = kwargs.pop(new)
        return function(*args, **kwargs)

    vars(renaming)["_takes_device"] = True
    return cast(Function, renaming)


_wrapped_once = functools.cache(takes_device)


def accept_device(*owners: Any) -> None:
    """Apply `takes_device` to each public function of these modules and classes that has a `ctx`."""
    for owner in owners:
        for name, member in list(vars(owner).items()):
            function: Any = member.__func__ if isinstance(member, (staticmethod, classmethod)) else member
            if name.startswith("_") or not inspect.isfunction(function) or hasattr(function, "_takes_device"):
                continue
            if not {"ctx", "ctx_list"}.isdisjoint(_parameters(function)):
                wrapped = _wrapped_once(function)
                setattr(owner, name, wrapped if function is member else type(member)(wrapped))
                home = vars(sys.modules[function.__module__])
                if home.get(wrapped.__name__) is function:  # pickle looks a function up where it was defined
                    home[wrapped.__name__] = wrapped
