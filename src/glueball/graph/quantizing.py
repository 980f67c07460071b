"""Turns a graph's convolutions and fully connected layers into products of bytes.

Only the products are quantized. What lies between them stays in float32, where fusion makes it one pass from a
product's sums to the next one's bytes.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glueball.core.dtypes import CODE_OF, float32, int8
from glueball.core.errors import InvalidValue
from glueball.core.tensor import Type
from glueball.graph.mkldnn import is_float_fusion
from glueball.graph.node import Entry, Node, new_node, post_order, substitute
from glueball.graph.rewrites import rewrite
from glueball.ops.nn.convolution import is_channels_last

QUANTIZE = "_contrib_quantize_v2"
QUANTIZED_FORMS = {"Convolution": "_contrib_quantized_conv", "FullyConnected": "_contrib_quantized_fully_connected"}
# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, which holds them up to this weight.
WEIGHT_LEVELS = 64


class Options(NamedTuple):
    out_type: str  # of the data
    per_channel: bool


def _declaration(array: np.ndarray | Type) -> dict[str, str]:
    return {"__shape__": str(array.shape), "__dtype__": str(CODE_OF[array.dtype])}


def weight_arrays(name: str, weight: np.ndarray, per_channel: bool) -> dict[str, np.ndarray]:
    """The bytes and their range; and, for each channel, the factor that it was divided by."""
    reaches = abs(weight).reshape(len(weight), -1).max(axis=1)
    if not np.isfinite(reaches).all():
        raise InvalidValue(f"{name} cannot be quantized: it is not finite")
    largest = reaches.max() or np.float32(1)
    factors = np.where(reaches > 0, reaches / largest, 1) if per_channel else np.ones_like(reaches)
    steps = (factors * largest / WEIGHT_LEVELS).reshape(-1, *[1] * (weight.ndim - 1))
    reach = np.array([largest * 127 / WEIGHT_LEVELS], float32)
    parts = {"": np.rint(weight / steps).astype(int8), "_min": -reach, "_max": reach}
    if per_channel:
        parts["_scale"] = factors.astype(float32)
    return {f"{name}_quantize{suffix}": value for suffix, value in parts.items()}


class _Quantizer:
    def __init__(self, weights: Mapping[str, np.ndarray], options: Options) -> None:
        self.weights, self.options = weights, options
        self.arrays: dict[str, np.ndarray] = {}
        self._variables: dict[str, Entry] = {}
        self._bytes: dict[Entry, list[Entry]] = {}

    def _variable(self, name: str, value: np.ndarray) -> Entry:
        self.arrays[name] = value
        declared = _declaration(value)
        if name.endswith("_scale"):  # initializers know the other names; a graph is often timed without its weights
            declared["__init__"] = '["one", {}]'
        return self._variables.setdefault(name, Entry(Node(None, name, declared)))

    def _weight(self, name: str) -> list[Entry]:
        arrays = weight_arrays(name, self.weights[name], self.options.per_channel)
        return [self._variable(key, value) for key, value in arrays.items()]

    def replacement(self, node: Node, inputs: list[Entry]) -> list[Entry]:
        """The last of the new nodes has the layer's name, so that every value keeps the name that it had."""
        assert node.operator is not None
        (data, weight, *bias), name, at = inputs, node.name, node.parsed
        if data not in self._bytes:
            label = f"{data.name}_quantize"
            self._bytes[data] = new_node(QUANTIZE, label, data, out_type=self.options.out_type).outputs()
        (left, *left_range), (right, low, high, *scale) = self._bytes[data], self._weight(weight.node.name)
        operands = (left, right, *left_range, low, high)
        sums = new_node(
            QUANTIZED_FORMS[node.operator.name], f"quantized_{name}", *operands, **node.given | {"no_bias": True}
        )
        result = new_node("_contrib_dequantize", f"{name}_dequantize", *sums.outputs())
        is_convolution = node.operator.name == "Convolution"
        trailing = len(at.kernel) if is_convolution and not is_channels_last(at.layout) else 0
        for operator, role, vectors in (("broadcast_mul", "scale", scale), ("broadcast_add", "bias", bias)):
            for vector in vectors:
                column = new_node("Reshape", f"{name}_{role}_reshape", vector, shape=(-1, *[1] * trailing))
                result = new_node(operator, f"{name}_with_{role}", Entry(result), Entry(column))
        result.name = name
        return result.outputs()


def _is_product(node: Node) -> bool:
    return node.operator is not None and node.operator.name in QUANTIZED_FORMS


def _has_stored_weight(node: Node, weights: Mapping[str, np.ndarray]) -> bool:
    """One in float32."""
    if node.inputs[1].node.operator:
        return False
    weight = weights.get(node.inputs[1].node.name)
    return weight is not None and weight.dtype == float32


def _opened(heads: Sequence[Entry], is_chosen: Callable[[Node], bool]) -> list[Entry]:
    """With the operators that MXNet's MKLDNN back end fused in place of each such node, if they are all chosen."""

    def rule(node: Node, inputs: list[Entry]) -> list[Entry] | None:
        if not is_float_fusion(node):
            return None
        [graph] = node.subgraphs
        if not all(map(is_chosen, [node, *post_order(graph.heads)])):
            return None
        [result] = substitute(graph.heads, dict(zip(graph.inputs, inputs, strict=True)))
        result.node.name = node.name  # under which calibration sees its value
        return [result]

    return rewrite(heads, rule)


def quantize_products(
    heads: Sequence[Entry],
    types: Mapping[str, Type],
    weights: Mapping[str, np.ndarray],
    is_chosen: Callable[[Node], bool],
    options: Options,
) -> tuple[list[Entry], dict[str, np.ndarray]]:
    """The graph with the chosen products quantized, and the values of its new variables.

    `types` describes every parameter, and `weights` has the values of the dense ones.
    """
    quantizer, left_out = _Quantizer(weights, options), []

    def rule(node: Node, inputs: list[Entry]) -> list[Entry] | None:
        if node.operator is None and node.name in types:  # no layer is left to tell a bias its shape and dtype
            return Node(None, node.name, node.attrs | _declaration(types[node.name])).outputs()
        if not _is_product(node) or not is_chosen(node):
            return None
        if _has_stored_weight(node, weights):
            return quantizer.replacement(node, inputs)
        left_out.append(node.name)
        return None

    heads = rewrite(_opened(heads, is_chosen), rule)
    if left_out:
        warnings.warn(f"{', '.join(left_out)} cannot be quantized: only dense float32 parameters can be", stacklevel=2)
    return heads, quantizer.arrays


def _source_name(node: Node) -> str | None:
    """For a node that quantizes, the name of what it reads."""
    is_quantizer = node.operator is not None and node.operator.name == QUANTIZE
    return node.inputs[0].name if is_quantizer else None


def names_to_calibrate(heads: Sequence[Entry]) -> list[str]:
    return [name for name in map(_source_name, post_order(heads)) if name is not None]


def with_ranges(
    heads: Sequence[Entry],
    ranges: Mapping[str, tuple[float, float]],
) -> list[Entry]:
    """The graph with the ranges written into the nodes that quantize the values of those names."""

    def rule(node: Node, inputs: list[Entry]) -> list[Entry] | None:
        if (name := _source_name(node)) is None or name not in ranges:
            return None
        (low, high), out_type = map(float, ranges[name]), node.parsed.out_type
        if low < 0 and out_type == "uint8":
            raise InvalidValue(
                f"{name} goes down to {low:.3g}, which uint8 cannot hold; use quantized_dtype='auto', or exclude "
                "the layers that read it"
            )
        return new_node(
            QUANTIZE, node.name, *inputs, out_type=out_type, min_calib_range=low, max_calib_range=high
        ).outputs()

    return rewrite(heads, rule)
