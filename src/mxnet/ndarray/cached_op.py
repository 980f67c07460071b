"""A symbol as a function of arrays."""

from collections.abc import Iterable
from typing import Any

from glueball.graph.node import variables
from glueball.runtime.compiled_graph import CompiledGraph
from mxnet._frontend.symbolic import Heads
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray

# MXNet's hints on planning memory and scheduling. None of them changes a result.
_HINTS = frozenset(
    ("static_alloc", "static_shape", "inline_limit", "forward_bulk_size", "backward_bulk_size")
    + ("data_indices", "param_indices", "is_dynamic")
)


class CachedOp:
    """Compiles `sym` for each new signature. It is called with one array for each of `sym.list_inputs()`."""

    def __init__(self, sym: Heads, flags: Iterable[tuple[str, Any]] = ()) -> None:
        given = dict(flags)
        if unknown := sorted(given.keys() - _HINTS):
            raise MXNetError(f"CachedOp: there is no flag {unknown[0]!r}; its flags are: {', '.join(sorted(_HINTS))}")
        self._graph = CompiledGraph(sym._heads, variables(sym._heads))
        self._graph.label.inline_limit = int(given.get("inline_limit", 2))

    def __call__(self, *args: NDArray, out: Any = None) -> Any:
        names = [variable.name for variable in self._graph.variables]
        if len(args) != len(names) or not all(isinstance(array, NDArray) for array in args):
            raise MXNetError(f"CachedOp: expected {len(names)} arrays ({', '.join(names)})")
        targets = [out] if isinstance(out, NDArray) else out
        results = self._graph(args, type(args[0]) if args else NDArray, targets)
        for result, target in zip(results, targets or results, strict=True):
            if result is not target:  # a graph that ran operator by operator has not written them
                result.copyto(target)
        return out if out is not None else results[0] if len(results) == 1 else results
