"""Evaluates a primitive graph with NumPy, node by node. It is the route for tiny graphs and the compiler's oracle."""

import contextvars
import functools
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import numpy as np

from glueball.backends.cpu import headroom, pool
from glueball.backends.interface import Conventions, Data, Executable
from glueball.core.errors import MXNetError, OutOfMemory
from glueball.core.extents import size_of
from glueball.core.graph import Graph
from glueball.core.primitives.leaves import value_of
from glueball.core.tensor import SELECT, Kind, Origin, Tensor

# `quiet().run(function, *arguments)` calls it with NumPy's warnings off.
if np.lib.NumpyVersion(np.__version__) >= "2.0.0b1":
    # NumPy 2 keeps its error state in a context variable; entering a copy costs a tenth of `errstate`.
    _QUIET = contextvars.Context()
    _QUIET.run(np.seterr, all="ignore")

    quiet: Callable[[], Any] = _QUIET.copy
else:

    class _Quiet:
        @staticmethod
        def run(function: Callable[..., Any], *arguments: Any) -> Any:
            with np.errstate(all="ignore"):
                return function(*arguments)

    quiet = _Quiet


def _allocates(node: Tensor) -> bool:
    return node.kind is not Kind.VIEW and node.primitive is not SELECT


def evaluator(node: Tensor) -> Callable[..., Any]:
    evaluate = node.primitive.evaluate
    assert evaluate is not None, f"{node} has no value"
    evaluate = _if_there_is_room(node, evaluate, headroom.STEP if _allocates(node) else pool.UNCOUNTABLE)
    return functools.partial(evaluate, **node.params) if node.params else evaluate


def _if_there_is_room(node: Tensor, evaluate: Callable[..., Any], least: int = headroom.STEP) -> Callable[..., Any]:
    """NumPy allocates the results itself, and would not ask. Those below `least` bytes go unchecked."""
    large = [one for one in node.results or [node.type] if size_of(one.shape) * one.dtype.itemsize >= least]

    def checked(*arrays: Any, **params: Any) -> Any:
        for shape, dtype in large:
            pool.require_room(shape, dtype)
        return evaluate(*arrays, **params)

    return checked if large else evaluate


def blame(error: BaseException, origin: Origin | None) -> MXNetError:
    """`error`, as the failure of the operator that a node came from."""
    if not isinstance(error, MXNetError):
        error = OutOfMemory(f"out of memory: {error}")
    title = "" if origin is None else f"{origin.operator}{f' (node {origin.name!r})' if origin.name else ''}: "
    return type(error)(f"{title}{error}")


@functools.lru_cache(1024)
def _python_code(source: str) -> CodeType:
    return compile(source, "<glueball graph>", "exec")


def _as_function(graph: Graph) -> Callable[[Sequence[Data]], list[Data]]:
    """The graph as a Python function with a line for each node, since a loop would cost more than tiny arrays do.

    Its text holds only numbered names. Constants and parameters reach it as objects, through its globals.
    """
    names = {tensor: f"v{number}" for number, tensor in enumerate((*graph.inputs, *graph.nodes))}
    lines = ["def evaluate(inputs):", f" [{', '.join(names[x] for x in graph.inputs)}] = inputs", " try:"]
    origins: dict[int, Origin | None] = {}  # by line
    known: dict[str, Any] = {"np": np, "failures": (MXNetError, MemoryError)}
    known["blamed"] = lambda error: blame(error, origins.get(error.__traceback__.tb_lineno))
    arrays = [x for x in graph.nodes if not x.results and _allocates(x)] + list(graph.outputs)
    largest = max(arrays, key=lambda x: x.nbytes, default=None)
    if largest is not None and largest.nbytes >= headroom.STEP:  # asked first, or gigabytes could be filled in vain
        known["require_room"] = functools.partial(pool.require_room, largest.shape, largest.dtype)
        lines.append("  require_room()")
        origins[len(lines)] = largest.origin
    for node in graph.nodes:
        name = names[node]
        if (constant := value_of(node)) is not None:
            known[name] = constant
            continue
        known[f"make_{name}"] = evaluator(node)
        dying = [x for x in dict.fromkeys(node.inputs) if x.kind is not Kind.LEAF and graph.readers[x][-1] is node]
        call = f"  {name} = make_{name}({', '.join(names[x] for x in node.inputs)})"
        lines.append(call + "".join(f"; del {names[x]}" for x in dying))
        origins[len(lines)] = node.origin
    results, taken = [], set()
    for x in graph.outputs:  # an output needs a copy unless it is the only one to hold memory that a step made
        shared = x.kind in (Kind.LEAF, Kind.VIEW) or x in taken
        known[f"copy_{names[x]}"] = _if_there_is_room(x, np.array)
        results.append(f"{f'copy_{names[x]}' if shared else 'np.asarray'}({names[x]}, order='C')")
        taken.add(x)
    lines += [f"  return [{', '.join(results)}]", " except failures as error:"]
    exec(_python_code("\n".join([*lines, "  raise blamed(error) from error.__cause__"])), known)
    return known.pop("evaluate")


def _sole_ufunc(graph: Graph, conventions: Conventions) -> np.ufunc | None:
    """The ufunc that is all of the graph, as for `a + b`."""
    node = graph.outputs[0] if len(graph.outputs) == 1 else None
    if node is None or node.inputs != graph.inputs or not node.shape or node.nbytes >= headroom.STEP:
        return None
    ufunc = node.primitive.evaluate
    return ufunc if isinstance(ufunc, np.ufunc) and not conventions.strides else None  # it follows its operands' layout


def interpret(graph: Graph, conventions: Conventions) -> Executable:
    donated, ufunc = conventions.donated, _sole_ufunc(graph, conventions)

    def run_ufunc(inputs: Sequence[Data], destinations: Mapping[int, Data] | None = None, stamp: Any = None) -> Any:
        if donated or destinations:
            out = destinations[0] if destinations else inputs[donated[0]]
            return [quiet().run(lambda: ufunc(*inputs, out=out))]  # type: ignore[misc]
        return [quiet().run(ufunc, *inputs)]

    if ufunc is not None:
        return run_ufunc
    evaluate = _as_function(graph)

    def run(inputs: Sequence[Data], destinations: Mapping[int, Data] | None = None, stamp: Any = None) -> list[Data]:
        results = quiet().run(evaluate, inputs)
        if donated:
            destinations = {**(destinations or {}), **{out: inputs[at] for out, at in donated.items()}}
        if destinations:
            for index, destination in destinations.items():
                destination[...] = results[index]
                results[index] = destination
        return results

    return run
