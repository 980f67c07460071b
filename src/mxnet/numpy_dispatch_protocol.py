"""NumPy's own functions, called on `mx.np` arrays: they run the `mx.np` function of their name where that can."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as onp

from mxnet import numpy as np
from mxnet.numpy._fallback import through_numpy

Function = TypeVar("Function", bound=Callable[..., Any])

# The functions take `keepdims` and `out` in another order than NumPy's; the methods follow NumPy.
_AS_METHODS = {"all": "all", "any": "any", "amax": "max", "amin": "min", "max": "max", "min": "min", "sum": "sum"}


def _is_native(function: Any) -> bool:
    return inspect.isfunction(function) and function.__module__ != through_numpy.__module__


_NATIVE = sorted(name for name, function in vars(np).items() if _is_native(function) and name in vars(onp))
# Names that programs import from this module of MXNet's.
_NUMPY_ARRAY_UFUNC_LIST = [name for name in _NATIVE if isinstance(vars(onp)[name], onp.ufunc)]
_NUMPY_ARRAY_FUNCTION_LIST = [name for name in _NATIVE if hasattr(vars(onp)[name], "_implementation")]


@functools.cache
def _counterpart(function: Callable[..., Any]) -> Callable[..., Any] | None:
    name, module = function.__name__, getattr(function, "__module__", "numpy")
    if module == "numpy" and name in _AS_METHODS:
        return getattr(np.ndarray, _AS_METHODS[name])
    if isinstance(function, onp.ufunc) and vars(onp).get(name) is not function:  # another library's
        return None
    found = getattr(np if module == "numpy" else np.linalg if module == "numpy.linalg" else None, name, None)
    return found if _is_native(found) else None


def dispatch(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of NumPy's `function`. NumPy itself computes what has no counterpart for these arguments."""
    counterpart = _counterpart(function)
    if counterpart is not None and isinstance(kwargs.get("out"), (np.ndarray, type(None))):
        try:
            inspect.signature(counterpart).bind(*args, **kwargs)
        except TypeError:
            pass
        else:
            try:
                return counterpart(*args, **kwargs)
            except NotImplementedError:
                pass
    return through_numpy(function)(*args, **kwargs)


def dispatch_ufunc(ufunc: onp.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method != "__call__":
        return through_numpy(getattr(ufunc, method))(*inputs, **kwargs)
    if len(kwargs.get("out", ())) == 1:
        kwargs = kwargs | {"out": kwargs["out"][0]}
    # NumPy hands some of its scalars over as 0-d arrays, which would set the result's dtype.
    return dispatch(ufunc, tuple(x[()] if isinstance(x, onp.ndarray) and not x.ndim else x for x in inputs), kwargs)


def with_array_function_protocol(func: Function) -> Function:
    """`func` itself. The decorator dates from NumPy versions without the protocols, which Glueball does not run on."""
    return func


with_array_ufunc_protocol = with_array_function_protocol
