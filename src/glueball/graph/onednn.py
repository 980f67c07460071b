"""The nodes that MXNet 2.0's ONEDNN back end adds to those of `mkldnn.py`. Most are saved without a subgraph."""

import functools
from collections.abc import Callable
from typing import Any

from glueball.core.tensor import Tensor
from glueball.graph.embedding import only, rules_of, run_inline
from glueball.graph.mkldnn import fusion_rules
from glueball.graph.mkldnn_int8 import Output, run_quantized
from glueball.graph.node import Entry, Node, Subgraph, new_node
from glueball.graph.subgraphs import Subgraphs
from glueball.ops.record import Updated, operator


def _node(kind: str, *inputs: Entry, **attrs: Any) -> Entry:
    return Entry(new_node(kind, kind, *inputs, **attrs))


def _variable(name: str) -> Entry:
    return Entry(Node(None, name))


def _by_head(heads: int) -> list[Entry]:
    """The queries, keys and values as (batch, heads, time, width), from (batch, time, 3 * heads * width)."""
    parts = _node("Reshape", _variable("queries_keys_values"), shape=(0, 0, 3, heads, -1))
    parts = _node("transpose", parts, axes=(2, 0, 3, 1, 4))
    return _node("SliceChannel", parts, num_outputs=3, axis=0, squeeze_axis=True).node.outputs()


@functools.cache
def _scores(heads: int) -> Subgraph:
    return Subgraph([_node("batch_dot", *_by_head(heads)[:2], transpose_b=True)])


@functools.cache
def _mixed_values(heads: int) -> Subgraph:
    mixed = _node("batch_dot", _variable("attention"), _by_head(heads)[2])
    return Subgraph([_node("Reshape", _node("transpose", mixed, axes=(0, 2, 1, 3)), shape=(0, 0, -1))])


@functools.cache
def _product(transpose_a: bool, transpose_b: bool) -> Subgraph:
    factors = map(_variable, ("lhs", "rhs"))
    return Subgraph([_node("batch_dot", *factors, transpose_a=transpose_a, transpose_b=transpose_b)])


def _rules(usual_graph: Callable[[Any], Subgraph]) -> dict[str, Any]:
    """When such a node is quantized, all its inputs are codes."""

    def graph_of(at: Any) -> Subgraph:
        return only(at.subgraphs or [usual_graph(at)])

    return fusion_rules(lambda at: range(len(graph_of(at).inputs)), graph_of)


def _run(graph: Subgraph, data: tuple[Tensor, ...], quantized: bool, output: Output) -> Any:
    return run_quantized(graph, data, range(len(graph.inputs)), output) if quantized else run_inline(graph, data)


def _attention_product(name: str, graph_for: Callable[[int], Subgraph]) -> None:
    @operator(name, **_rules(lambda at: graph_for(at.heads)))
    def body(
        *data: Tensor,
        heads: int,
        subgraphs: Subgraphs = (),
        quantized: bool = False,
        enable_float_output: bool = False,
        min_calib_range: float | None = None,
        max_calib_range: float | None = None,
    ) -> Any:
        """One of the two products of self-attention, with the batch first and the projections side by side."""
        output = Output(enable_float_output, min_calib_range, max_calib_range)
        return _run(only(subgraphs or [graph_for(heads)]), data, quantized, output)


_attention_product("_sg_onednn_selfatt_qk", _scores)
_attention_product("_sg_onednn_selfatt_valatt", _mixed_values)


@operator("_sg_onednn_batch_dot", **_rules(lambda at: _product(at.transpose_a, at.transpose_b)))
def fused_batch_dot(
    *data: Tensor,
    subgraphs: Subgraphs = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
    quantized: bool = False,
    enable_float_output: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Any:
    """`batch_dot`, also of 8-bit codes."""
    output = Output(enable_float_output, min_calib_range, max_calib_range)
    return _run(only(subgraphs or [_product(transpose_a, transpose_b)]), data, quantized, output)


@operator("_sg_onednn_batch_norm", **rules_of())
def fused_batch_norm(*data: Tensor, subgraphs: Subgraphs = ()) -> Updated:
    """A BatchNorm with the ReLU that follows it."""
    return run_inline(only(subgraphs), data)
