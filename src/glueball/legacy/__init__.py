"""The names that Python, NumPy, Pillow and setuptools have removed since MXNet's last release."""

import collections
import collections.abc
import contextlib
import functools
import importlib.util
import inspect
import math
import multiprocessing.spawn
import time
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from glueball.legacy import numpy_names, stand_ins

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")
_PILLOW_FILTERS = {"ANTIALIAS": "LANCZOS", "LINEAR": "BILINEAR", "CUBIC": "BICUBIC"}


@functools.cache
def restore_legacy_names() -> None:
    """Let code from MXNet's time run on today's Python, as `glueball run` does. Call it before importing that code.

    It adds `np.int`, `np.Inf`, `distutils.version`, `PIL.Image.ANTIALIAS` and their like, in this process and in
    those that `multiprocessing` starts from it. Nothing that exists is replaced.
    """
    import fractions

    import numpy as np

    _add_missing(np, numpy_names.removed())
    _add_missing(collections, {name: kind for name, kind in vars(collections.abc).items() if name[0].isupper()})
    _add_missing(inspect, {"getargspec": _getargspec, "ArgSpec": ArgSpec})
    _add_missing(fractions, {"gcd": math.gcd})
    _add_missing(time, {"clock": time.process_time})
    if importlib.util.find_spec("PIL"):
        with contextlib.suppress(ImportError):  # a broken Pillow matters only to code that imports it
            from PIL import Image

            _add_missing(Image, {old: getattr(Image, new) for old, new in _PILLOW_FILTERS.items()})
    stand_ins.install()
    _restore_in_spawned_processes()


def _add_missing(module: ModuleType, names: Mapping[str, Any]) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)  # `hasattr` would set off NumPy's warnings


def _getargspec(function: Any) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(function)[:4])


class _RestoreWhenUnpickled:
    def __reduce__(self) -> tuple[Any, tuple[()]]:
        return restore_legacy_names, ()


def _restore_in_spawned_processes() -> None:
    """A spawned worker imports the user's script afresh. All it does before that is to unpickle this dictionary."""
    preparation = multiprocessing.spawn.get_preparation_data

    @functools.wraps(preparation)
    def with_legacy_names(name: str) -> dict[str, Any]:
        return preparation(name) | {"glueball_legacy_names": _RestoreWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = with_legacy_names
