"""ONNX's operators as one more primitive, so that every rule of the export is a plain function over tensors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, int32, int64
from glueball.core.extents import Extent, Shape, is_known
from glueball.core.tensor import Primitive, Tensor

Rule = TypeVar("Rule", bound=Callable[..., Any])

OPSET = 18

NATIVE = Primitive("onnx", lambda *inputs, types, **_: types, None)


class NoConversion(Exception):
    """ONNX cannot express what a rule was given. The text says why; the node is added later."""


class Rules(dict[Any, Callable[..., Any]]):
    def add(self, *keys: Any) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(keys, rule))
            return rule

        return register


# `rule(attributes, outputs, *inputs)`, by an operator's name. None leaves the node to its primitives.
OPERATOR_RULES = Rules()
# The same, but asked only where all floating-point inputs, the first among them, are float32 or all are float16.
LAYER_RULES = Rules()
# `rule(attributes, *inputs)`, in place of a body that needs the value of an extent that is free.
FREE_AXIS_RULES = Rules()
# `rule(result, *inputs, **params)`, by a primitive's name. It may use other primitives.
PRIMITIVE_RULES = Rules()
# `rule(result_types, *inputs, **keywords)`, by the NumPy function that a host step calls with those keywords.
HOST_RULES = Rules()


def natives(
    op_type: str, inputs: Sequence[Tensor | None], types: Iterable[tuple[Shape, DType]], **attributes: Any
) -> list[Tensor]:
    """The results of an ONNX node. None is an omitted input. A `Dim` that is new in `types` is read off the result."""
    return NATIVE.bind_several(
        *(x for x in inputs if x is not None),
        op_type=op_type,
        omitted=tuple(position for position, x in enumerate(inputs) if x is None),
        attributes=tuple(attributes.items()),
        types=tuple(types),
    )


def native(op_type: str, inputs: Sequence[Tensor | None], like: tuple[Shape, DType], **attributes: Any) -> Tensor:
    return natives(op_type, inputs, [like], **attributes)[0]


def vector(extents: Iterable[Extent]) -> Tensor:
    """Shapes, axes and bounds, as the int64 operand in which ONNX takes them."""
    extents = tuple(extents)
    if is_known(*extents):
        return p.constant(np.array(extents, int64))
    return p.concatenate([p.reshape(p.constant(extent, int64), (1,)) for extent in extents], 0)


def flat(x: Tensor) -> Tensor:
    return p.reshape(x, (x.size,))


def roomy(x: Tensor) -> Tensor:
    """Booleans and narrow integers as int32 or int64, for which runtimes have kernels."""
    if x.dtype.kind == "f":
        return x
    return p.cast(x, int32 if np.can_cast(x.dtype, int32) else int64 if np.can_cast(x.dtype, int64) else x.dtype)


def computed(op_type: str, like: Tensor, first: Tensor, *others: Tensor | None, **attributes: Any) -> Tensor:
    """A node whose result has the dtype of its first input, which is computed in a `roomy` one."""
    first = roomy(first)
    return p.cast(native(op_type, [first, *others], (like.shape, first.dtype), **attributes), like.dtype)


def floor_quotient(a: Tensor, b: Any) -> Tensor:
    return (a - a % b) / b
