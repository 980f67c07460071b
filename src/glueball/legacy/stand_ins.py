"""The parts of `distutils` and `pkg_resources` that old libraries use, for a Python that has neither."""

import functools
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@functools.total_ordering
class LooseVersion:
    """Any text as a version: its runs of digits compare as numbers, and its runs of letters as words."""

    def __init__(self, vstring: str) -> None:
        self.vstring = vstring
        self.version = [int(part) if part.isdecimal() else part for part in re.findall(r"\d+|[^\d.]+", vstring)]

    def _key(self) -> list[tuple[bool, int | str]]:
        return [(isinstance(part, str), part) for part in self.version]

    def __eq__(self, other: object) -> bool:
        return self._key() == LooseVersion(str(other))._key() if isinstance(other, str | LooseVersion) else False

    def __lt__(self, other: object) -> bool:
        if not isinstance(other, str | LooseVersion):
            return NotImplemented
        return self._key() < LooseVersion(str(other))._key()

    def __str__(self) -> str:
        return self.vstring

    def __repr__(self) -> str:
        return f"LooseVersion({self.vstring!r})"


def strtobool(val: str) -> int:
    no, yes = "0 n no f false off".split(), "1 y yes t true on".split()  # noqa: SIM905
    if val.lower() not in no + yes:
        raise ValueError(f"{val!r} is not one of {', '.join(yes + no)}")
    return int(val.lower() in yes)


def _pkg_resources() -> dict[str, Any]:
    from importlib import metadata

    from packaging.version import parse

    return {
        "parse_version": parse,
        "get_distribution": metadata.distribution,
        "DistributionNotFound": metadata.PackageNotFoundError,
    }


_CONTENTS = {
    "distutils": dict,
    "distutils.version": lambda: {"LooseVersion": LooseVersion},
    "distutils.util": lambda: {"strtobool": strtobool},
    "pkg_resources": _pkg_resources,
}


class _StandIns:
    """The last finder that Python asks, so a real module always wins."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name == "distutils") if name in _CONTENTS else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def missing(name: str) -> Any:
            raise AttributeError(
                f"Glueball's stand-in for {module.__name__} has no {name!r}; "
                "`pip install 'setuptools<81'` brings the whole module"
            )

        contents: Any = _CONTENTS[module.__name__]
        vars(module).update(contents(), __getattr__=missing)


def install() -> None:
    sys.meta_path.append(_StandIns())
