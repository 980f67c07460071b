"""MKLDNN's quantized nodes, computed in float32 on the values that their integers stand for.

Such a node takes its subgraph's inputs, some of them as 8-bit codes, and then the least and the greatest value for each
of those. It gives codes and their range again. Weights that arrive as floats are rounded to 8 bits, as MXNet does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float32, int8, int32, uint8
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.graph.lowering import lower
from glueball.graph.node import Node, Subgraph, post_order
from glueball.ops import context

_NEVER_NEGATIVE = ("relu", "sigmoid", "softrelu", "clip", "square", "sqrt", "exp", "abs")


class Output(NamedTuple):
    """What a node gives: floats, or 8-bit codes for a calibrated range, or without either int32 sums."""

    is_float: bool
    least: float | None
    greatest: float | None


def _step(dtype: DType, reach: Tensor) -> Tensor:
    """The distance between two codes. The range ends half a step beyond the greatest code."""
    return reach / (np.iinfo(dtype).max + 0.5)


def _encode(values: Tensor, step: Tensor, dtype: DType) -> Tensor:
    limits = np.iinfo(dtype)
    greatest = min(limits.max, 2**31 - 128)  # float32 has no greater int32
    return p.clip(p.rint(values / p.where(p.equal(step, 0), 1, step)), limits.min, greatest)


def _kind(node: Node) -> str:
    return node.operator.name if node.operator else ""


def _result_is_unsigned(last: Node) -> bool:
    return getattr(last.parsed, "act_type", _kind(last)) in _NEVER_NEGATIVE


def _norm_factors(graph: Subgraph, values: dict[Node, Tensor]) -> Tensor | None:
    """What a BatchNorm after the convolution multiplies each filter by."""
    for node in post_order(graph.heads):
        if _kind(node) == "BatchNorm":
            gamma, _, _, variance = (values[source] for source, _ in node.inputs[1:])
            return (1 if node.parsed.fix_gamma else gamma) / p.sqrt(variance + node.parsed.eps)
    return None


def _rounded(weight: Tensor, factors: Tensor | None, by_filter: bool) -> tuple[Tensor, Tensor]:
    """The weight as 8 bits hold it once `factors` are folded in, and the greatest magnitude that they must hold."""
    column = (weight.shape[0], *[1] * (weight.ndim - 1))
    factors = p.full(column, 1, float32) if factors is None else p.reshape(factors, column)
    folded = weight * factors
    reach = p.reduce_max(p.absolute(folded), tuple(range(by_filter, weight.ndim)), keepdims=True)
    step = _step(int8, reach)
    return _encode(folded, step, int8) * step / p.where(p.equal(factors, 0), 1, factors), reach


def run_quantized(graph: Subgraph, data: Sequence[Tensor], coded: Sequence[int], output: Output) -> list[Tensor]:
    """`coded` are the positions of the inputs that are codes."""
    count = len(graph.inputs)
    inputs, bounds = list(data[:count]), [p.reshape(p.absolute(x), ()) for x in data[count:]]
    scales: dict[int, tuple[DType, Tensor]] = {}  # the dtype of each input's codes, and its greatest magnitude
    for position, least, greatest in zip(coded, bounds[::2], bounds[1::2]):
        codes = inputs[position]
        require(codes.dtype in (int8, uint8), f"{graph.inputs[position].name} must be int8 or uint8")
        scales[position] = codes.dtype, p.maximum(least, greatest)
        inputs[position] = p.cast(codes, float32) * _step(*scales[position])

    is_calibrated = None not in (output.least, output.greatest)
    if count > 1 and 1 not in coded:
        factors = _norm_factors(graph, dict(zip(graph.inputs, inputs)))
        inputs[1], reach = _rounded(inputs[1], factors, by_filter=is_calibrated or output.is_float)
        scales[1] = int8, reach
    predicting = context.Trace(context.mode()._replace(training=False))
    [result] = lower(graph.heads, dict(zip(graph.inputs, inputs)), predicting).outputs
    if output.is_float:
        return [result]
    if is_calibrated:
        dtype: DType = uint8 if _result_is_unsigned(graph.heads[0].node) else int8
        least, greatest = (p.constant(bound, float32) for bound in (output.least, output.greatest))
        step = _step(dtype, p.maximum(p.absolute(least), p.absolute(greatest)))
    else:  # the sums of the products of the codes, as they are
        (first, first_reach), (second, second_reach) = scales[0], scales.get(1, scales[0])
        dtype, step = int32, _step(first, first_reach) * _step(second, second_reach)
        greatest = first_reach / np.iinfo(first).max * second_reach / np.iinfo(second).max * float(2**31 - 1)
        least = -greatest
    return [p.cast(_encode(result, step, dtype), dtype), p.reshape(least, (1,)), p.reshape(greatest, (1,))]
