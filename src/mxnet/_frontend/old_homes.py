"""MXNet defined many functions in one large module, and some code names that module: `mx.nd.ndarray.maximum`."""

import sys
from typing import Any


def forward_to_package(module_name: str) -> None:
    """Let a module answer for its package's public names, without making them its globals."""
    package = sys.modules[module_name.rpartition(".")[0]]

    def look_up(name: str) -> Any:
        if name.startswith("_") or name not in vars(package):
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        return vars(package)[name]

    vars(sys.modules[module_name])["__getattr__"] = look_up
