"""The nodes that MXNet's MKLDNN back end leaves in saved graphs.

Each holds the operators that it fused as a subgraph. Those run in its place, and the compiler fuses them anew.
The `with_…` attributes only repeat what the subgraph says, and the calibration is for the quantized forms.
"""

from typing import Any

from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.graph.control_flow import Subgraphs
from glueball.graph.embedding import only, rules_of, run_inline
from glueball.graph.node import Node, Subgraph
from glueball.ops.record import Updated, operator


def is_float_fusion(node: Node) -> bool:
    return node.operator is not None and node.operator.name.startswith("_sg_mkldnn_") and not node.parsed.quantized


def _float_graph(at: Any) -> Subgraph:
    require(not at.quantized, "MKLDNN's quantized nodes are not supported; quantize the float32 model again")
    return only(at.subgraphs)


@operator("_sg_mkldnn_conv", **rules_of(_float_graph))
def fused_convolution(
    *data: Tensor,
    subgraphs: Subgraphs = (),
    with_bn: bool = False,
    with_act: bool = False,
    with_sum: bool = False,
    with_postsum_act: bool = False,
    with_relu: bool = False,  # these two are MXNet 1.4's names
    with_postsum_relu: bool = False,
    quantized: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Updated:
    """A convolution with the BatchNorm, activations and sum that follow it."""
    return run_inline(only(subgraphs), data)


@operator("_sg_mkldnn_fully_connected", **rules_of(_float_graph))
def fused_fully_connected(
    *data: Tensor,
    subgraphs: Subgraphs = (),
    with_eltwise: bool = False,
    quantized: bool = False,
    enable_float_output: bool = False,
    channel_wise_quantize: bool | None = None,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Updated:
    """A dense layer with the element-wise function that follows it."""
    return run_inline(only(subgraphs), data)


def fused_attention(
    *data: Tensor,
    heads: int,
    subgraphs: Subgraphs = (),
    quantized: bool = False,
    enable_float_output: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Updated:
    """One of the two products of self-attention."""
    return run_inline(only(subgraphs), data)


for _name in ("_sg_mkldnn_selfatt_qk", "_sg_mkldnn_selfatt_valatt"):
    operator(_name, **rules_of(_float_graph))(fused_attention)
