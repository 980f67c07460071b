"""The back ends by name, and a request for one with its options."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from mxnet._partition.onnx_runtime import OnnxRuntime
from mxnet.base import MXNetError

Registered = TypeVar("Registered", bound=Callable[..., Any])

# These asked MXNet for fusions that our compiler always does.
NATIVE = ("MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN", "ONEDNN_QUANTIZE")


def _native_options(graph: Any, dedup_subgraph: bool = False) -> None:
    """Its signature is all that counts. The one option is a hint: a subgraph never takes a value twice."""


_BACKENDS: dict[str, Callable[..., Any]] = dict.fromkeys(NATIVE, _native_options) | {"onnxruntime": OnnxRuntime}
_RESERVED = (*_BACKENDS, "NONE")


def _check_name(name: str) -> None:
    if not (isinstance(name, str) and name):
        raise TypeError(f"a backend's name must be a string that is not empty, not {name!r}")
    if name in _RESERVED:
        raise ValueError(f"the name {name!r} is built in; choose another")


def register_partitioner(name: str) -> Callable[[Registered], Registered]:
    """A class decorator, after which `optimize_for(name, **options)` partitions with `cls(**options)`.

    `supports(node)` chooses operators, and connected ones become a subgraph. The class may also define
    `accepts(subgraph)` to turn one down, and `compile(subgraph, shapes, dtypes)` to give a function that runs one
    on NumPy arrays. A later registration of the name replaces this one. See docs/partitioning.md.
    """
    _check_name(name)

    def register(cls: Registered) -> Registered:
        if not (isinstance(cls, type) and hasattr(cls, "supports")):
            raise TypeError(f"the partitioner {name!r} must be a class with the method supports(node)")
        _BACKENDS[name] = cls
        return cls

    return register


def register_pass(name: str) -> Callable[[Registered], Registered]:
    """A decorator, after which `optimize_for(name, **options)` calls `function(graph, **options)`.

    The function edits `graph` with `replace`, and may add to `graph.params`. A later registration of the name
    replaces this one. See docs/partitioning.md.
    """
    _check_name(name)

    def register(function: Registered) -> Registered:
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"the graph pass {name!r} must be a function of the graph and its options")
        _BACKENDS[name] = function
        return function

    return register


class Request(NamedTuple):
    """It holds only the name, so that a block with one can be pickled."""

    name: str
    options: dict[str, Any]

    @classmethod
    def checked(cls, name: str, options: Mapping[str, Any]) -> "Request":
        request = cls(name, dict(options))
        signature = inspect.signature(request.backend)
        graph = [None] if request.is_pass else []
        try:
            signature.bind(*graph, **options)
        except TypeError as error:
            known = ", ".join(list(signature.parameters)[len(graph) :]) or "none"
            raise TypeError(f"the backend {name!r}: {error}; its options are: {known}") from None
        return request

    @property
    def backend(self) -> Callable[..., Any]:
        if not isinstance(self.name, str) or self.name not in _BACKENDS:
            raise MXNetError(
                f"there is no backend {self.name!r}; the known ones are {', '.join(sorted(_BACKENDS))}. "
                "glueball.register_partitioner and glueball.register_pass add others"
            )
        return _BACKENDS[self.name]

    @property
    def is_native(self) -> bool:
        return self.name in NATIVE

    @property
    def is_pass(self) -> bool:
        return not isinstance(self.backend, type)

    def saved_options(self) -> str:
        try:
            return json.dumps(self.options, sort_keys=True)
        except (TypeError, ValueError) as error:
            raise TypeError(f"the options of {self.name!r} are saved with the graph as JSON: {error}") from None
