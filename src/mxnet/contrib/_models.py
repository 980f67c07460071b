"""From a hybridized block to a graph with parameters and back, for the tools that convert models."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from glueball.core.errors import InvalidValue
from glueball.graph.node import post_order
from mxnet import symbol
from mxnet.gluon import HybridBlock, SymbolBlock
from mxnet.gluon._shared import is_numpy
from mxnet.gluon.block._nesting import fill
from mxnet.ndarray import NDArray

Arrays = dict[str, NDArray]
Names = Iterable[str] | None


class Model(NamedTuple):
    graph: symbol.Symbol
    input_names: list[str]
    arg_params: Arrays
    aux_params: Arrays
    template: Any  # how the block nests its results
    contexts: Any


def names_in(names: Names, argument: str) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{argument} must be a list of names, not the one string {names!r}")
    return list(names or ())


def require_nodes(graph: symbol.Symbol, names: Names, argument: str) -> set[str]:
    """The names, each of which must be a node's: a misspelt exclusion would otherwise go unnoticed."""
    listed = set(names_in(names, argument))
    if unknown := sorted(listed - {node.name for node in post_order(graph._heads)}):
        raise InvalidValue(f"{argument}: the graph has no node named {', '.join(unknown)}")
    return listed


def model_of(block: Any) -> Model:
    if not isinstance(block, HybridBlock):
        raise TypeError(f"only a HybridBlock can be converted, not a {type(block).__name__}")
    trace = block._trace_for_export()
    _, graph, arrays = trace.exported()
    args, auxs = ({key[4:]: x for key, x in arrays.items() if key.startswith(kind)} for kind in ("arg:", "aux:"))
    contexts = next((parameter.list_ctx() for parameter in trace.parameters.values()), None)
    graph = graph.as_np_ndarray() if any(map(is_numpy, arrays.values())) else graph
    return Model(graph, [node.name for node in trace.inputs], args, auxs, trace.template, contexts)


def block_of(model: Model, graph: symbol.Symbol, params: Mapping[str, NDArray], ctx: Any) -> SymbolBlock:
    """A block that is called as the model's was, and computes `graph` from copies of `params`."""
    outputs = fill(model.template, (type(graph)([head]) for head in graph._heads))
    block = SymbolBlock(outputs, [symbol.var(name) for name in model.input_names])
    copies = {name: params[name].copy() for name in block.params}
    block.params.load_dict(copies, ctx or model.contexts, cast_dtype=True, dtype_source="saved")
    return block
