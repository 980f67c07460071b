"""`_delegated`: a subgraph that a partitioner's own function runs."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core import autodiff
from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.graph import Graph
from glueball.core.primitives.custom import host_call
from glueball.core.tensor import Tensor, placeholder
from glueball.graph.embedding import only, rules_of, run_inline
from glueball.graph.node import Subgraph
from glueball.graph.subgraphs import InnerGraph, Subgraphs
from glueball.ops import context
from glueball.ops.record import Updated, operator
from glueball.runtime.state import state
from mxnet._partition.registry import Request
from mxnet._partition.views import symbol_of
from mxnet.base import MXNetError


@operator("_delegated", **rules_of())
def delegated(*data: Tensor, backend: str, options: str = "{}", subgraphs: Subgraphs = ()) -> Updated:
    """The outputs of a subgraph, from the function that the partitioner `backend` compiles for it.

    That function only predicts, so Glueball runs the subgraph while training, and computes every gradient.
    """
    graph = only(subgraphs)
    if context.is_training():
        return run_inline(graph, data)
    inner = InnerGraph(graph, range(len(data)), [x.type for x in data])
    if inner.is_random:  # the numbers must follow the seed, and be drawn again for the gradient
        return run_inline(graph, data)
    types = [(x.shape, x.dtype) for x in inner.graph.outputs[: len(graph.heads)]]
    function = _Compiled(graph, backend, options, len(types), context.mode())
    return Updated(host_call(function, data, types, functools.partial(_gradients, inner.graph)))


def _gradients(graph: Graph, cotangents: Sequence[Tensor], _: Any, *inputs: Tensor) -> list[Tensor]:
    """Differentiated apart from the caller's graph, where two inputs may be one tensor or depend on each other."""
    seeds = [placeholder(*x.type) for x in cotangents]
    found = autodiff.gradients(graph.outputs[: len(seeds)], seeds, graph.inputs)
    filled = [p.zeros_like(x) if gradient is None else gradient for x, gradient in zip(graph.inputs, found)]
    return Graph([*graph.inputs, *seeds], filled).inline([*inputs, *cotangents])


class _Compiled:
    """Compiles at the first call: loading a graph and inferring its shapes do not need its back end."""

    def __init__(self, graph: Subgraph, backend: str, options: str, count: int, mode: context.Mode) -> None:
        self._graph, self._backend, self._options, self._count, self._mode = graph, backend, options, count, mode
        self._function: Callable[..., Any] | None = None

    def __call__(self, *arrays: np.ndarray) -> list[Any]:
        if self._function is None:
            self._function = self._compile(arrays)
        views = [array.view() for array in arrays]
        for view in views:
            view.flags.writeable = False  # they are the parameters themselves, and values that others still read
        results = self._function(*views)
        results = list(results) if isinstance(results, (list, tuple)) else [results]
        require(len(results) == self._count, f"{self._backend!r} gave {len(results)} outputs, not {self._count}")
        return results

    def _compile(self, arrays: Sequence[np.ndarray]) -> Callable[..., Any]:
        try:
            options = dict(json.loads(self._options))
        except (TypeError, ValueError):
            raise MXNetError(f"the options of {self._backend!r} must be a JSON object, not {self._options!r}") from None
        backend = Request.checked(self._backend, options).backend
        require(hasattr(backend, "compile"), f"the graph needs {self._backend!r} to be a partitioner with `compile`")
        named = {node.name: array for node, array in zip(self._graph.inputs, arrays)}
        shapes, dtypes = {name: x.shape for name, x in named.items()}, {name: x.dtype for name, x in named.items()}
        outer, state.mode = state.mode, self._mode
        try:
            return backend(**options).compile(symbol_of(self._graph.heads), shapes, dtypes)
        finally:
            state.mode = outer
