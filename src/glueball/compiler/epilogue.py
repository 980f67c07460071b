"""Library calls take on what follows them: a scale per channel, a bias, a residual, a ReLU and its ceiling."""

import math
from collections.abc import Collection
from typing import NamedTuple

from glueball.compiler.target import Target
from glueball.core import primitives as p
from glueball.core.graph import Graph
from glueball.core.primitives import elementwise as e
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT
from glueball.core.primitives.leaves import value_of
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import Origin, Primitive, Tensor


class Epilogue(NamedTuple):
    """The `epilogue` parameter of a convolution or matmul. The bias and then the residual follow its operands."""

    bias: bool = False
    residual: bool = False
    relu: bool = False
    origins: tuple[Origin | None, ...] = ()
    ceiling: float = math.inf  # of the ReLU


def epilogue_of(node: Tensor) -> Epilogue:
    return node.params.get("epilogue", Epilogue())


class _Call(NamedTuple):
    base: Tensor
    weight: Tensor
    weight_is_fixed: bool
    bias: Tensor | None = None
    residual: Tensor | None = None
    relu: bool = False
    origins: tuple[Origin | None, ...] = ()
    ceiling: float = math.inf

    @property
    def channel_axis(self) -> int:
        return self.base.ndim - 1 if self.base.primitive is MATMUL else 1

    def per_channel(self, x: Tensor) -> Tensor | None:
        """`x` as a vector, if it varies along the channels alone."""
        channels = self.base.shape[self.channel_axis]
        padded = (1,) * (self.base.ndim - x.ndim) + x.shape
        return p.reshape(x, (channels,)) if padded[self.channel_axis] == x.size == channels else None

    def node(self) -> Tensor:
        extras = [x for x in (self.bias, self.residual) if x is not None]
        epilogue = Epilogue(self.bias is not None, self.residual is not None, self.relu, self.origins, self.ceiling)
        params = self.base.params | {"epilogue": epilogue}
        node = Tensor(self.base.primitive, (self.base.inputs[0], self.weight, *extras), params, *self.base.type)
        node.origin = self.base.origin
        return node


def attach_epilogues(graph: Graph, fixed: Collection[Tensor], target: Target) -> Graph:
    """`fixed` are the tensors that rarely change. Only then is scaling the weights cheaper than scaling the result."""
    open_calls: dict[Tensor, _Call] = {}  # by their node in the old graph, if nothing else reads it

    def rule(node: Tensor, inputs: list[Tensor]) -> Tensor | None:
        call = None
        if target.has_library_call(node) and _takes_epilogue(node):
            call = _Call(node.with_inputs(inputs), inputs[1], node.inputs[1] in fixed)
        elif node.primitive is e.relu and node.inputs[0] in open_calls:
            call = open_calls[node.inputs[0]]._replace(relu=True)
        elif node.primitive in (e.maximum, e.minimum) and node.inputs[0] in open_calls:
            call = _clip(open_calls[node.inputs[0]], node)
        elif node.primitive in (e.add, e.subtract, e.multiply) and node.inputs[0] is not node.inputs[1]:
            # Of two calls, the later takes the sum: the other's result is ready by then.
            for side in sorted((0,) if node.primitive is e.subtract else (0, 1), key=lambda i: -node.inputs[i].serial):
                if call is None and node.inputs[side] in open_calls and node.shape == node.inputs[side].shape:
                    other = 1 - side
                    call = _extend(
                        open_calls[node.inputs[side]], node.primitive, inputs[other], node.inputs[other] in fixed
                    )
        if call is None:
            return None
        call = call._replace(origins=(*call.origins, node.origin))
        if len(graph.readers[node]) == 1:
            open_calls[node] = call
        return call.node()

    return graph.rewrite(rule)


def _takes_epilogue(node: Tensor) -> bool:
    if node.primitive is CONVOLUTION_DATA_GRADIENT:
        return node.params["groups"] == 1
    return node.primitive in (CONVOLUTION, MATMUL)


def _clip(call: _Call, node: Tensor) -> _Call | None:
    bound = None if node.inputs[1].shape else value_of(node.inputs[1])
    if bound is None:
        return None
    if node.primitive is e.maximum:
        return call._replace(relu=True) if bound == 0 else None
    return call._replace(ceiling=min(call.ceiling, float(bound))) if call.relu and bound > 0 else None


def _extend(call: _Call, primitive: Primitive, other: Tensor, other_is_fixed: bool) -> _Call | None:
    if call.residual is not None or call.relu:
        return None
    vector = call.per_channel(other)
    if vector is None:
        return call._replace(residual=other) if primitive is e.add and other.shape == call.base.shape else None
    if primitive is e.add:
        return call._replace(bias=vector if call.bias is None else call.bias + vector)
    if primitive is e.subtract:
        return call._replace(bias=-vector if call.bias is None else call.bias - vector)
    if not (call.weight_is_fixed and other_is_fixed):
        return None
    trailing = {CONVOLUTION: call.weight.ndim - 1, CONVOLUTION_DATA_GRADIENT: call.weight.ndim - 2, MATMUL: 0}
    by_filter = p.reshape(vector, (-1, *[1] * trailing[call.base.primitive]))
    return call._replace(weight=call.weight * by_filter, bias=None if call.bias is None else call.bias * vector)
