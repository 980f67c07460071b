"""Submodules that load on first use, which keeps `import mxnet` quick."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from typing import Any


def lazy_submodules(package: str, **short_names: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. They find its submodules, also under `short_names`."""
    members = vars(sys.modules[package])

    def names() -> list[str]:
        submodules = (found.name for found in pkgutil.iter_modules(members["__path__"]))
        return sorted({*members, *short_names, *submodules})

    def load(name: str) -> Any:
        module = f"{package}.{short_names.get(name, name)}"
        if not name.isidentifier() or importlib.util.find_spec(module) is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        members[name] = importlib.import_module(module)
        return members[name]

    return load, names
