"""The engine under `mxnet`. The names in `__all__` are public; the subpackages are internal."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glueball.legacy import restore_legacy_names
    from glueball.report import explain
    from glueball.tools.inspector import inspect
    from glueball.tools.nan_search import detect_nan
    from mxnet._partition.registry import register_partitioner, register_pass

__all__ = ["detect_nan", "explain", "inspect", "register_partitioner", "register_pass", "restore_legacy_names"]

_HOMES = {
    "detect_nan": "glueball.tools.nan_search",
    "inspect": "glueball.tools.inspector",
    "explain": "glueball.report",
    "register_partitioner": "mxnet._partition.registry",
    "register_pass": "mxnet._partition.registry",
    "restore_legacy_names": "glueball.legacy",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glueball' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
