"""The engine under `mxnet`. The names in `__all__` are public; the subpackages are internal."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glueball.legacy import restore_legacy_names
    from glueball.report import explain

__all__ = ["explain", "restore_legacy_names"]

_HOMES = {"explain": "glueball.report", "restore_legacy_names": "glueball.legacy"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glueball' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
