"""Ways out of the composed rules: another gradient, or a NumPy function as a step of the graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core.errors import MXNetError
from glueball.core.extents import Shape
from glueball.core.tensor import SELECT, Kind, Primitive, Tensor

GradientRule = Callable[..., Sequence[Tensor | None]]

STOP_GRADIENT = Primitive("stop_gradient", lambda x: x.type, None, kind=Kind.MARKER)

# Its inputs are `count` values, which it passes on, and then the tensors that the rule gives gradients to.
CUSTOM_GRADIENT = Primitive(
    "custom_gradient",
    lambda *inputs, count, rule: [x.type for x in inputs[:count]],
    None,
    lambda g, out, *inputs, count, rule: (*[None] * count, *rule(g, out, *inputs[count:])),
    Kind.MARKER,
)


def stop_gradient(x: Tensor) -> Tensor:
    return STOP_GRADIENT.bind(x)


def with_gradients(values: Sequence[Tensor], inputs: Sequence[Tensor], rule: GradientRule) -> list[Tensor]:
    """`values`, differentiated by `rule(cotangents, values, *inputs)`, which gives one gradient for each input.

    The rule must reach every tensor through its arguments, not through a closure: graphs are copied.
    To reuse an intermediate, compute it again from the inputs; the compiler merges the two.
    """
    return CUSTOM_GRADIENT.bind_several(*values, *inputs, count=len(values), rule=rule)


def with_gradient(value: Tensor, inputs: Sequence[Tensor], rule: GradientRule) -> Tensor:
    """`with_gradients` for one value: `rule(cotangent, value, *inputs)`."""
    return with_gradients([value], inputs, lambda g, out, *inputs: rule(g[0], out[0], *inputs))[0]


def marked_value(node: Tensor) -> Tensor | None:
    """What a marker passes on, now that no gradient is to be taken. None for any other node."""
    if node.primitive is SELECT and node.inputs[0].primitive is CUSTOM_GRADIENT:
        return node.inputs[0].inputs[node.params["index"]]
    return node.inputs[0] if node.primitive is STOP_GRADIENT else None


def _call(*arrays: np.ndarray, function: Callable[..., Any], types: tuple[Any, ...], rule: Any) -> list[np.ndarray]:
    results = function(*map(np.asarray, arrays))
    results = results if isinstance(results, (list, tuple)) else [results]
    found = [np.array(result, dtype, order="C") for result, (_, dtype) in zip(results, types, strict=True)]
    for result, (shape, _) in zip(found, types):
        if result.shape != tuple(shape):
            raise MXNetError(f"a host function gave shape {result.shape} where {tuple(shape)} was declared")
    return found


HOST_CALL = Primitive(
    "host_call",
    lambda *inputs, function, types, rule: types,
    _call,
    lambda g, out, *inputs, function, types, rule: rule(g, out, *inputs) if rule else (),
)


def host_call(
    function: Callable[..., Any],
    inputs: Sequence[Tensor],
    types: Sequence[tuple[Shape, Any]],
    rule: GradientRule | None = None,
) -> list[Tensor]:
    """Run `function` on NumPy arrays, which it must not change. It returns one array for each (shape, dtype).

    `rule` is as in `with_gradients`; without it no gradient passes. A call whose results nobody reads is dropped.
    """
    declared = tuple((tuple(shape), np.dtype(dtype)) for shape, dtype in types)
    return HOST_CALL.bind_several(*inputs, function=function, types=declared, rule=rule)
