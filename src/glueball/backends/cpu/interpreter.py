"""Evaluates a primitive graph with NumPy, node by node. It is the route for tiny graphs and the compiler's oracle."""

import contextvars
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.backends.interface import Conventions, Data, Executable
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.primitives.leaves import value_of
from glueball.core.tensor import Kind, Origin, Tensor

if np.lib.NumpyVersion(np.__version__) >= "2.0.0b1":
    # NumPy 2 keeps its error state in a context variable; entering a copy costs a tenth of `errstate`.
    _QUIET = contextvars.Context()
    _QUIET.run(np.seterr, all="ignore")

    def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
        return _QUIET.copy().run(function, *arguments)
else:

    def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)


def evaluator(node: Tensor) -> Callable[..., Any]:
    evaluate = node.primitive.evaluate
    assert evaluate is not None, f"{node} has no value"
    return functools.partial(evaluate, **node.params) if node.params else evaluate


def blame(error: BaseException, origin: Origin | None) -> MXNetError:
    """`error`, as the failure of the operator that a node came from."""
    if isinstance(error, MemoryError):
        error = MXNetError(f"out of memory: {error}")
    assert isinstance(error, MXNetError)
    title = "" if origin is None else f"{origin.operator}{f' (node {origin.name!r})' if origin.name else ''}: "
    return type(error)(f"{title}{error}")


class Interpreter:
    def __init__(self, graph: Graph, conventions: Conventions) -> None:
        slots = {tensor: slot for slot, tensor in enumerate((*graph.inputs, *graph.nodes))}
        self._blank = [value_of(node) for node in graph.nodes]
        self._steps = []
        for node, constant in zip(graph.nodes, self._blank):
            if constant is None:
                dying = [slots[source] for source in set(node.inputs) if graph.readers[source][-1] is node]
                self._steps.append((evaluator(node), [slots[x] for x in node.inputs], slots[node], dying, node.origin))
        # An output needs a copy unless it is the only one to hold memory that a step made.
        self._outputs = [
            (slots[x], x.kind in (Kind.LEAF, Kind.VIEW) or graph.outputs.index(x) != index)
            for index, x in enumerate(graph.outputs)
        ]
        self._donated = conventions.donated

    def __call__(
        self, inputs: Sequence[Data], destinations: Mapping[int, Data] | None = None, stamp: Any = None
    ) -> list[Data]:
        results = quietly(self._evaluate, [*inputs, *self._blank])
        if self._donated:
            destinations = {**(destinations or {}), **{out: inputs[at] for out, at in self._donated.items()}}
        for index, destination in (destinations or {}).items():
            destination[...] = results[index]
            results[index] = destination
        return results

    def _evaluate(self, values: list[Any]) -> list[Data]:
        origin = None
        try:
            for evaluate, sources, slot, dying, origin in self._steps:  # noqa: B007  (the handler reads `origin`)
                values[slot] = evaluate(*[values[source] for source in sources])
                for source in dying:
                    values[source] = None
            return [
                np.array(values[slot], order="C") if shared else np.asarray(values[slot], order="C")
                for slot, shared in self._outputs
            ]
        except (MXNetError, MemoryError) as error:
            raise blame(error, origin) from error.__cause__


def interpret(graph: Graph, conventions: Conventions) -> Executable:
    general = Interpreter(graph, conventions)
    node = graph.outputs[0] if len(graph.outputs) == 1 else None
    if node is None or conventions.donated or node.inputs != graph.inputs or not node.shape or node.size > 1 << 24:
        return general
    ufunc = node.primitive.evaluate
    if not isinstance(ufunc, np.ufunc) or conventions.strides:  # a ufunc's result follows its operands' layout
        return general

    def run_ufunc(inputs: Sequence[Data], destinations: Mapping[int, Data] | None = None, stamp: Any = None) -> Any:
        """`a + b` and its like, without the loop."""
        return general(inputs, destinations) if destinations else [quietly(ufunc, *inputs)]

    return run_ufunc
