"""Finds what a convolution of bytes can do while its sums are in registers.

A quantized layer scales its sums, adds a bias and perhaps a residual, takes a ReLU, and rounds the result to bytes for
the next layer. As a pass of its own, that writes and reads four bytes for each one that it is after.
"""

from typing import NamedTuple

from glueball.core import primitives as p
from glueball.core.dtypes import float32
from glueball.core.graph import Graph
from glueball.core.primitives import elementwise as e
from glueball.core.primitives.convolution import is_byte_convolution
from glueball.core.primitives.leaves import value_of
from glueball.core.primitives.rounding import before_rounding
from glueball.core.tensor import Origin, Primitive, Tensor


class Layer(NamedTuple):
    """A convolution and what follows it, as tensors of the graph."""

    sums: Tensor
    is_float: bool = False
    terms: tuple[tuple[Primitive, Tensor], ...] = ()  # applied in turn, with operands that vary by filter at most
    residual: Tensor | None = None
    relu: bool = False
    as_bytes: Tensor | None = None  # the result times `multiplier`, rounded
    multiplier: float = 1
    origins: tuple[Origin | None, ...] = ()


def _is_by_filter(x: Tensor, sums: Tensor) -> bool:
    return all(extent == 1 for axis, extent in enumerate(x.shape, sums.ndim - x.ndim) if axis != 1)


def _extended(layer: Layer, last: Tensor, node: Tensor) -> Layer | None:
    """With `node`, which reads its `last` tensor."""
    if not layer.is_float:
        return layer._replace(is_float=True) if node.primitive is e.CAST and node.dtype == float32 else None
    if node.primitive is e.relu:
        return layer._replace(relu=True)
    is_open = layer.residual is None and not layer.relu
    if not is_open or node.primitive not in (e.add, e.subtract, e.multiply) or node.shape != last.shape:
        return None
    other = node.inputs[node.inputs[0] is last]
    if other is last or (node.primitive is e.subtract and other is node.inputs[0]):
        return None
    if _is_by_filter(other, last):
        return layer._replace(terms=(*layer.terms, (node.primitive, other)))
    return layer._replace(residual=other) if node.primitive is e.add and other.shape == last.shape else None


def _without_multiplier(x: Tensor) -> tuple[Tensor, float]:
    number = value_of(x.inputs[1]) if x.primitive is e.multiply and not x.inputs[1].shape else None
    return (x, 1) if number is None else (x.inputs[0], float(number))


def layers_of(graph: Graph) -> dict[Tensor, Layer]:
    """By their last tensors. Nothing else reads those before."""
    layers: dict[Tensor, Layer] = {}
    for node in graph.nodes:
        if is_byte_convolution(node):
            layers[node] = Layer(node)
        elif (unrounded := before_rounding(node)) is not None and unrounded.dtype == float32:
            last, multiplier = (unrounded, 1) if unrounded in layers else _without_multiplier(unrounded)
            if last in layers and layers[last].as_bytes is None:
                origins = (*layers[last].origins, node.origin)
                layers[last] = layers[last]._replace(as_bytes=node, multiplier=multiplier, origins=origins)
        else:
            private = (x for x in node.inputs if x in layers and len(graph.readers[x]) == 1)
            # Of two layers, the later takes the sum: the other's result is ready by then.
            for last in sorted(private, key=lambda x: -x.serial):
                is_whole = layers[last].sums.inputs[0].params["groups"] == 1
                if is_whole and (longer := _extended(layers[last], last, node)):
                    del layers[last]
                    layers[node] = longer._replace(origins=(*longer.origins, node.origin))
                    break
    return layers


def scale_and_bias(terms: list[tuple[Primitive, Tensor]], filters: int) -> Tensor:
    """The terms as one product and one sum for each filter."""
    scale, bias = p.full((1, filters), 1, float32), p.full((1, filters), 0, float32)
    for primitive, operand in terms:
        row = p.reshape(operand, (1, -1))
        scale, bias = scale * row if primitive is e.multiply else scale, primitive(bias, row)
    return p.concatenate([scale, bias], 0)
