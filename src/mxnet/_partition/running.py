"""Runs one back end on an operator graph."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from glueball.core.dtypes import CODE_OF
from glueball.graph.embedding import unpacked
from glueball.graph.mkldnn import is_float_fusion
from glueball.graph.node import Entry, Node, post_order, substitute, variables
from glueball.graph.partitioning import Part, can_move, partition, unused_name
from glueball.ops import find_operator
from glueball.runtime.sparse.graphs import StorageTypes
from glueball.runtime.state import state
from mxnet import autograd
from mxnet._partition import delegated  # noqa: F401 (registers its operator)
from mxnet._partition.editing import EditedGraph
from mxnet._partition.onnx_runtime import OnnxRuntime
from mxnet._partition.registry import Request
from mxnet._partition.views import Known, NodeView, Types, symbol_of
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray

_DECLARED_STYPES = {"1": "row_sparse", "2": "csr"}


class Optimized(NamedTuple):
    heads: list[Entry]
    params: dict[str, NDArray]  # those that the graph uses


def optimize(
    heads: Sequence[Entry], request: Request, params: Mapping[str, NDArray], known: Known, infer: bool = True
) -> Optimized:
    """A changed copy of the graph. `known` describes the variables that are not among `params`."""
    heads, known, left = substitute(heads, {}), known.with_arrays(params), dict(params)
    if request.is_native:
        heads = unpacked(heads, is_float_fusion)
    else:
        types = Types.inferred(heads, known) if infer else Types({}, {})
        if request.is_pass:
            heads, left = _run_pass(heads, request, left, types)
        else:
            heads = run_partitioner(heads, request, known, types)
    return Optimized(heads, {node.name: left[node.name] for node in variables(heads) if node.name in left})


def _run_pass(heads: list[Entry], request: Request, params: dict[str, NDArray], types: Types) -> Optimized:
    title, before = f"the graph pass {request.name!r}", variables(heads)
    inputs = {node.name for node in before} - params.keys()
    graph = EditedGraph(heads, dict(params), types)
    with autograd.pause():
        returned = request.backend(graph, **request.options)
    if returned is not None:
        raise TypeError(f"{title} must edit the graph with graph.replace and return nothing, but it gave {returned!r}")
    heads, originals = graph._finished(title), set(before)
    by_name = {node.name: node for node in before}
    replacements = {}
    for node in variables(heads):
        array = graph.params.get(node.name)
        if not (isinstance(array, NDArray) or (array is None and node.name in inputs)):
            raise MXNetError(f"{title} uses the variable {node.name!r}, but graph.params has no NDArray for it")
        first = node if node in originals else by_name.setdefault(node.name, node)  # one name, one variable
        replacements[node] = Entry(first)
        if array is not params.get(node.name):
            _describe(first, array)
    return Optimized(substitute(heads, replacements), graph.params)


def _describe(variable: Node, array: Any) -> None:
    """A pass may have given the parameter another shape or dtype than the variable declares."""
    for key, text in (("__shape__", str(array.shape)), ("__dtype__", str(CODE_OF[array._spec.dtype]))):
        if key in variable.attrs:
            variable.attrs[key] = text


def run_partitioner(heads: Sequence[Entry], request: Request, known: Known, types: Types) -> list[Entry]:
    """The result has the same variables."""
    partitioner = request.backend(**request.options)
    operator, attrs = find_operator("_CachedOp"), {"__backend__": request.name}
    if hasattr(partitioner, "compile"):
        operator, attrs = find_operator("_delegated"), {"backend": request.name, "options": request.saved_options()}
    chosen = {node for node in _offered(heads, known) if partitioner.supports(NodeView(node, types))}
    names = {node.name for node in post_order(heads)}
    if isinstance(partitioner, OnnxRuntime):
        partitioner.warn_of_strays(names)
    numbers = itertools.count()

    def wrap(part: Part) -> Node | None:
        if hasattr(partitioner, "accepts") and not partitioner.accepts(symbol_of(part.subgraph.heads)):
            return None
        return Node(operator, unused_name(f"{request.name}_subgraph{next(numbers)}", names), attrs)

    return partition(heads, chosen, wrap)


def _offered(heads: Sequence[Entry], known: Known) -> list[Node]:
    """Subgraphs are dense, so what reads or makes a sparse value or gradient stays outside."""
    declared = {
        node: known.stypes.get(node.name) or _DECLARED_STYPES.get(node.attrs.get("__storage_type__", ""), "default")
        for node in variables(heads)
    }
    storage = StorageTypes(heads, declared)
    sparse = {node for node, form in storage.forms.items() if form.rows_for}
    movable = (node for node in storage.nodes if can_move(node, state.mode))
    return [node for node in movable if not (storage.touches_sparse(node) or node in sparse)]
