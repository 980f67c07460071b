"""The engine under `mxnet`. `explain` is its one public name; the subpackages are internal."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glueball.report import explain

__all__ = ["explain"]


def __getattr__(name: str) -> Any:
    if name != "explain":
        raise AttributeError(f"module 'glueball' has no attribute {name!r}")
    from glueball.report import explain

    return explain
