"""What Gluon 2 moved out of `gluon.contrib`. It loads on first use, because `contrib` builds on its new homes."""

import importlib
from collections.abc import Callable
from typing import Any


def promoted(home: str, *packages: str, but: tuple[str, ...] = ()) -> Callable[[str], Any]:
    """A `__getattr__` for the module `home`, which offers the classes of these packages of `gluon.contrib`."""

    def find(name: str) -> Any:
        for package in packages if name[0].isupper() and name not in but else ():
            if (found := getattr(importlib.import_module(f"mxnet.gluon.contrib.{package}"), name, None)) is not None:
                return found
        raise AttributeError(f"module {home!r} has no attribute {name!r}")

    return find
