"""Settings: the environment, and the switches for NumPy semantics (0-d and zero-size shapes, `mx.np` arrays)."""

import functools
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from glueball.ops.context import Mode
from glueball.runtime.state import state
from mxnet.context import gpu_memory_info, num_gpus

Decorated = TypeVar("Decorated")


class _Switches(threading.local):
    np_array = False


_switches = _Switches()


def getenv(name: str) -> str | None:
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or remove it if `value` is None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def get_gpu_count() -> int:
    return num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """The free and the total megabytes of a GPU."""
    free, total = gpu_memory_info(gpu_dev_id)
    return free >> 20, total >> 20


def is_np_shape() -> bool:
    return state.mode.np_shape


def set_np_shape(active: bool | int) -> bool:
    """Allow 0-d and zero-size arrays, with -1 for an unknown extent. Returns the old setting.

    True holds for this thread. 2 also holds for threads that start later, until it is turned off again.
    """
    if not active and is_np_array():
        raise ValueError("NumPy shapes cannot be turned off while NumPy arrays are on; call npx.reset_np()")
    old = _set_np_shape(bool(active))
    if active != 1:
        type(state).mode = Mode(np_shape=bool(active))
    return old


def _set_np_shape(active: bool) -> bool:
    old = state.mode.np_shape
    state.mode = state.mode._replace(np_shape=bool(active))
    return old


def is_np_array() -> bool:
    return _switches.np_array


def _set_np_array(active: bool) -> bool:
    old, _switches.np_array = _switches.np_array, bool(active)
    return old


def set_np(shape: bool = True, array: bool = True) -> None:
    """Turn NumPy semantics on or off for this thread."""
    if array and not shape:
        raise ValueError("NumPy arrays need NumPy shapes: array=True requires shape=True")
    _set_np_array(array)
    _set_np_shape(shape)


def reset_np() -> None:
    set_np(shape=False, array=False)


class _Scope:
    def __init__(self, switch: Callable[[bool], bool], active: bool) -> None:
        self._switch, self._active = switch, active
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(self._switch(self._active))

    def __exit__(self, *_: Any) -> None:
        self._switch(self._outer.pop())


class _NumpyArrayScope(_Scope):
    def __init__(self, is_np_array: bool) -> None:
        super().__init__(_set_np_array, is_np_array)
        self._is_np_array = is_np_array


def np_shape(active: bool = True) -> _Scope:
    """A `with` statement's worth of `set_np_shape`."""
    return _Scope(_set_np_shape, active)


def np_array(active: bool = True) -> _Scope:
    """A scope in which Gluon makes `mx.np` arrays."""
    return _NumpyArrayScope(active)


def _scoped(target: Any, scope: Callable[[], _Scope]) -> Any:
    """A function, or every method and property of a class, run inside `scope()`."""
    if inspect.isclass(target):
        for name, member in inspect.getmembers_static(target):
            if isinstance(member, property) and member.fget:
                setattr(target, name, member.getter(_scoped(member.fget, scope)))
            elif inspect.isfunction(member) and name not in ("__setattr__", "__getattr__"):
                setattr(target, name, _scoped(member, scope))
        return target
    if not callable(target):
        raise TypeError(f"only functions and classes can be decorated, not {type(target).__name__}")

    @functools.wraps(target)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return target(*args, **kwargs)

    return scoped


def use_np_shape(func: Decorated) -> Decorated:
    """Decorate a function or class to run with NumPy shapes."""
    return _scoped(func, np_shape)


def use_np_array(func: Decorated) -> Decorated:
    """Decorate a function or class to run with NumPy arrays."""
    return _scoped(func, np_array)


def use_np(func: Decorated) -> Decorated:
    """`use_np_shape` and `use_np_array` together."""
    return use_np_shape(use_np_array(func))
