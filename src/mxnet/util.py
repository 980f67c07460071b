"""Settings: the environment, and the switches for NumPy semantics (0-d and zero-size shapes, `mx.np` arrays)."""

import functools
import importlib
import inspect
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from glueball.backends import gpu_backend
from glueball.core.interrupts import switched, undisturbed
from glueball.ops.context import Mode
from glueball.runtime.state import set_np_shape as _set_np_shape
from glueball.runtime.state import state
from mxnet._api import API_2
from mxnet.base import MXNetError
from mxnet.context import Context, device_of, gpu_memory_info, num_gpus

Decorated = TypeVar("Decorated")


class _Switches(threading.local):
    np_array = API_2
    np_default_dtype = False


_switches = _Switches()
if API_2:
    type(state).mode = Mode(np_shape=True)  # what every thread starts with


def getenv(name: str) -> str | None:
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or remove it if `value` is None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def get_gpu_count() -> int:
    """`mx.context.num_gpus`."""
    return num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """The free and the total megabytes of a GPU."""
    free, total = gpu_memory_info(gpu_dev_id)
    return free >> 20, total >> 20


def get_cuda_compute_capability(ctx: Context) -> int:
    """A GPU's compute capability, as 10 times the major version plus the minor one."""
    if ctx.device_type != "gpu":
        raise ValueError(f"only a GPU has a compute capability, and {ctx} is none")
    return gpu_backend(device_of(ctx)).gpu.architecture


def get_max_supported_compute_capability() -> int:
    """The newest compute capability that the installed NVRTC compiles for."""
    try:
        return max(importlib.import_module("cupy.cuda.nvrtc").getSupportedArchs())
    except ImportError as error:
        raise MXNetError(f"NVRTC comes with CuPy, which cannot be imported: {error}") from None


def get_rtc_compile_opts(device: Context) -> list[str]:
    """NVRTC's options for a GPU: machine code if it knows the GPU, and otherwise PTX for the driver to finish."""
    own, newest = get_cuda_compute_capability(device), get_max_supported_compute_capability()
    return [f"--gpu-architecture={'sm' if own <= newest else 'compute'}_{min(own, newest)}"]


def set_flush_denorms(value: bool) -> bool:
    """Denormal numbers are always kept, so only False is accepted. Returns the old setting."""
    if value:
        raise MXNetError("denormal numbers cannot be flushed to zero: the kernels follow IEEE 754")
    return False


def is_np_shape() -> bool:
    """Whether this thread allows 0-d and zero-size arrays."""
    return state.mode.np_shape


def set_np_shape(active: bool | int) -> bool:
    """Allow 0-d and zero-size arrays, with -1 for an unknown extent. Returns the old setting.

    True holds for this thread. 2 also holds for threads that start later, until it is turned off again.
    """
    if not active and is_np_array():
        raise ValueError("NumPy shapes cannot be turned off while NumPy arrays are on; call npx.reset_np()")
    old = is_np_shape()
    _set_np_shape(bool(active))
    if active != 1:
        type(state).mode = Mode(np_shape=bool(active))
    return old


def is_np_array() -> bool:
    """Whether Gluon makes `mx.np` arrays in this thread."""
    return _switches.np_array


def is_np_default_dtype() -> bool:
    """Whether `mx.np` defaults to float64 in this thread."""
    return _switches.np_default_dtype


def set_np_default_dtype(is_np_default_dtype: bool = True) -> bool:
    """Have `mx.np` default to float64, as NumPy does, and not to float32. Returns this thread's old setting."""
    old, _switches.np_default_dtype = _switches.np_default_dtype, bool(is_np_default_dtype)
    return old


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Turn NumPy semantics on or off for this thread."""
    if array and not shape:
        raise ValueError("NumPy arrays need NumPy shapes: array=True requires shape=True")
    _switches.np_array = bool(array)
    _set_np_shape(shape)
    set_np_default_dtype(dtype)


def reset_np() -> None:
    """Turn NumPy semantics off for this thread."""
    set_np(shape=False, array=False)


class _NumpyShapeScope:
    """It restores its half of the mode, and leaves training as it finds it."""

    def __init__(self, active: bool) -> None:
        self._active = active
        self._outer: Any = None

    def __enter__(self) -> None:
        self._outer = is_np_shape(), self._outer
        _set_np_shape(self._active)

    @undisturbed
    def __exit__(self, *_: Any) -> None:
        active, self._outer = self._outer
        _set_np_shape(active)


class _NumpyArrayScope(switched):
    def __init__(self, is_np_array: bool) -> None:
        super().__init__(_switches, np_array=bool(is_np_array))
        self._is_np_array = is_np_array


def np_shape(active: bool = True) -> AbstractContextManager[None]:
    """A `with` statement's worth of `set_np_shape`."""
    return _NumpyShapeScope(active)


def np_array(active: bool = True) -> AbstractContextManager[None]:
    """A scope in which Gluon makes `mx.np` arrays."""
    return _NumpyArrayScope(active)


def np_default_dtype(active: bool = True) -> AbstractContextManager[None]:
    """A `with` statement's worth of `set_np_default_dtype`."""
    return switched(_switches, np_default_dtype=bool(active))


def _scoped(target: Any, scope: Callable[[], AbstractContextManager[None]]) -> Any:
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


def use_np_default_dtype(func: Decorated) -> Decorated:
    """Decorate a function or class to run with NumPy's default dtypes."""
    return _scoped(func, np_default_dtype)


def default_array(source_array: Any, device: Context | None = None, dtype: Any = None) -> Any:
    """`mx.np.array` if NumPy arrays are on, and otherwise `mx.nd.array`."""
    module = importlib.import_module("mxnet.numpy" if is_np_array() else "mxnet.ndarray")
    return module.array(source_array, ctx=device, dtype=dtype)


def dtype_from_number(number: Any) -> Any:
    """The dtype for a number: a NumPy scalar's own, the default float, or int32 if that holds it and else int64."""
    if isinstance(number, np.generic):
        return number.dtype
    if isinstance(number, bool):
        return np.bool_
    if isinstance(number, int):
        return np.int32 if -(2**31) <= number < 2**31 else np.int64
    if isinstance(number, float):
        return np.float64 if is_np_default_dtype() else np.float32
    raise TypeError(f"expected a number, not {type(number).__name__}")


def np_ufunc_legal_option(key: str, value: Any) -> bool:
    """Whether NumPy's element-wise functions would take `key=value`, whether or not those of `mx.np` do."""
    if key == "dtype":
        names = ("int8", "uint8", "int32", "int64", "float16", "float32", "float64")
        return any(value in (name, getattr(np, name)) for name in names)
    if key == "casting":
        return value in ("no", "equiv", "safe", "same_kind", "unsafe")
    return isinstance(value, {"where": object, "order": str, "subok": bool}.get(key, ()))


def set_module(module: str | None) -> Callable[[Any], Any]:
    """A decorator that names the module which a function or class says that it comes from."""

    def decorate(member: Any) -> Any:
        member.__module__ = module or member.__module__
        return member

    return decorate


def wrap_ctx_to_device_func(func: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function that takes `device` take the older `ctx` too."""

    @functools.wraps(func)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        older = {"device": kwargs.pop("ctx")} if "ctx" in kwargs else {}
        return func(*args, **kwargs, **older)

    return renaming
