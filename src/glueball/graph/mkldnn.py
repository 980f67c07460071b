"""The nodes that MXNet's MKLDNN back end leaves in saved graphs.

Each holds the operators that it fused as a subgraph. Those run in its place, and the compiler fuses them anew.
The `with_…` attributes only repeat what the subgraph says, and the calibration is for the quantized forms.
"""

from collections.abc import Callable, Sequence
from typing import Any

from glueball.core.dtypes import DType, float32, int8
from glueball.core.errors import require
from glueball.core.extents import Shape
from glueball.core.tensor import Tensor
from glueball.graph.embedding import is_embedding, only, rules_of, run_inline
from glueball.graph.mkldnn_int8 import Output, run_quantized
from glueball.graph.node import Node, Subgraph
from glueball.graph.subgraphs import Subgraphs
from glueball.ops.record import operator


def is_float_fusion(node: Node) -> bool:
    return node.operator is not None and node.operator.name.startswith("_sg_") and is_embedding(node)


def _convolution_codes(subgraphs: Subgraphs, with_sum: bool, dedup_sum: bool) -> Sequence[int]:
    return [0, len(only(subgraphs).inputs) - 1] if with_sum and not dedup_sum else [0]


def _dense_codes(subgraphs: Subgraphs, channel_wise_quantize: bool | None = None) -> Sequence[int]:
    return [0] if channel_wise_quantize else range(len(only(subgraphs).inputs))


def fusion_rules(
    codes: Callable[[Any], Sequence[int]], graph_of: Callable[[Any], Subgraph] = lambda at: only(at.subgraphs)
) -> dict[str, Any]:
    """The rules of an embedded graph, and for a quantized node those of its ranges.

    `codes(at)` gives the positions of the inputs that such a node takes as integers.
    """
    plain = rules_of(graph_of)

    def ranges(at: Any) -> list[str]:
        names = plain["inputs"](at)
        require(names, "its subgraph has no inputs")
        return [f"{end}_{names[one]}" for one in codes(at) for end in ("min", "max")] if at.quantized else []

    def outputs(at: Any) -> Any:
        gives_codes = at.quantized and not getattr(at, "enable_float_output", False)
        return ("output", "min_output", "max_output") if gives_codes else plain["outputs"](at)

    def sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
        return plain["sizes"](at, *shapes[: len(graph_of(at).inputs)]) | dict.fromkeys(ranges(at), (1,))

    def dtypes(at: Any, first: DType) -> dict[str, DType]:
        if not at.quantized:
            return plain["dtypes"](at, first)
        return {name: int8 if position in codes(at) else float32 for position, name in enumerate(inputs(at))}

    def inputs(at: Any) -> list[str]:
        return [*plain["inputs"](at), *ranges(at)]

    return plain | {"inputs": inputs, "outputs": outputs, "sizes": sizes, "dtypes": dtypes}


@operator(
    "_sg_mkldnn_conv",
    "_sg_onednn_conv",
    **fusion_rules(lambda at: _convolution_codes(at.subgraphs, at.with_sum, at.dedup_sum)),
)
def fused_convolution(
    *data: Tensor,
    subgraphs: Subgraphs = (),
    with_bn: bool = False,
    with_act: bool = False,
    with_sum: bool = False,
    with_postsum_act: bool = False,
    dedup_sum: bool = False,  # the sum is with the data itself
    with_relu: bool = False,  # these two are older names
    with_postsum_relu: bool = False,
    quantized: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Any:
    """A convolution with the BatchNorm, activations and sum that follow it."""
    if not quantized:
        return run_inline(only(subgraphs), data)
    output = Output(False, min_calib_range, max_calib_range)
    return run_quantized(only(subgraphs), data, _convolution_codes(subgraphs, with_sum, dedup_sum), output)


@operator(
    "_sg_mkldnn_fully_connected",
    "_sg_onednn_fully_connected",
    **fusion_rules(lambda at: _dense_codes(at.subgraphs, at.channel_wise_quantize)),
)
def fused_fully_connected(
    *data: Tensor,
    subgraphs: Subgraphs = (),
    with_eltwise: bool = False,
    with_relu: bool = False,  # its older name
    quantized: bool = False,
    enable_float_output: bool = False,
    channel_wise_quantize: bool | None = None,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Any:
    """A dense layer with the element-wise function that follows it."""
    if not quantized:
        return run_inline(only(subgraphs), data)
    output = Output(enable_float_output, min_calib_range, max_calib_range)
    return run_quantized(only(subgraphs), data, _dense_codes(subgraphs, channel_wise_quantize), output)


@operator("_sg_mkldnn_selfatt_qk", **fusion_rules(lambda at: _dense_codes(at.subgraphs)))
@operator("_sg_mkldnn_selfatt_valatt", **fusion_rules(lambda at: _dense_codes(at.subgraphs)))
def fused_attention(
    *data: Tensor,
    heads: int,
    subgraphs: Subgraphs = (),
    quantized: bool = False,
    enable_float_output: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Any:
    """One of the two products of self-attention."""
    if not quantized:
        return run_inline(only(subgraphs), data)
    output = Output(enable_float_output, min_calib_range, max_calib_range)
    return run_quantized(only(subgraphs), data, _dense_codes(subgraphs), output)
