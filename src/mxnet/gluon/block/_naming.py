"""Name scopes: where the prefixes of blocks, parameters and graph nodes come from."""

import threading
from typing import Any, Self

from glueball.core.interrupts import undisturbed
from mxnet._api import API_2
from mxnet.gluon.parameter import ParameterDict
from mxnet.name import NameManager, Prefix


class _Open(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[Any, Prefix]] = []


_open = _Open()


class _BlockScope:
    """Blocks and symbols made inside it get the block's prefix. A block whose prefix is "" opens no scope."""

    def __init__(self, block: Any) -> None:
        self._block = block

    def __enter__(self) -> Self:
        if not self._block._empty_prefix:
            _open.scopes += [(self._block, Prefix(self._block.prefix).__enter__())]
        return self

    @undisturbed
    def __exit__(self, *_: Any) -> None:
        if not self._block._empty_prefix:
            _open.scopes[-1][1].__exit__()
            del _open.scopes[-1]

    @staticmethod
    def create(prefix: str | None, params: ParameterDict | None, hint: str) -> tuple[str, ParameterDict]:
        """The full prefix and the parameter dictionary of a new block of the kind `hint`."""
        if _open.scopes:
            parent = _open.scopes[-1][0]
            own = parent._child_names.get(None, hint) + "_" if prefix is None else prefix
            full, inherited = parent.prefix + own, ParameterDict(parent.params.prefix + own, parent.params._shared)
        else:
            full = NameManager.current.get(None, hint) + "_" if prefix is None else prefix
            inherited = ParameterDict(full)
        if API_2:  # a parameter is just "weight", and is told from the others by its path
            inherited = ParameterDict("")
        return full, inherited if params is None else ParameterDict(params.prefix, params)
