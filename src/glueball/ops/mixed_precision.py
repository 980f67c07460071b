"""Which precision each operator computes in under automatic mixed precision, and the casts that give it that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float16, float32, is_float
from glueball.core.tensor import Origin, Tensor, attributed_to
from glueball.ops.context import Trace
from glueball.ops.record import Attributes, Operator, Precision, Traced
from glueball.ops.tensor.copies import rounded_to_bfloat16

LowType = Literal["float16", "bfloat16"]
Condition = tuple[str, Collection[Any]]  # an attribute, and the values of it that call for float32


@dataclass(frozen=True)
class Policy:
    """The records' classes, with a user's exceptions."""

    target: LowType
    classes: Mapping[Operator, Precision] = field(default_factory=dict)
    conditional: Mapping[Operator, Sequence[Condition]] = field(default_factory=dict)

    def precision_of(self, operator: Operator, at: Attributes) -> Precision:
        def holds(conditions: Sequence[Condition]) -> bool:
            return any(getattr(at, name) in values for name, values in conditions)

        if operator.default_precision == "loss":  # or it would not get the loss scale
            return "loss"
        if holds(self.conditional.get(operator, ())):
            return "full"
        if operator in self.classes:
            return self.classes[operator]
        return "full" if holds(list(operator.full_precision_if.items())) else operator.default_precision

    def trace(self, operator: Operator, trace: Trace, inputs: Sequence[Tensor], at: Attributes, name: str) -> Traced:
        """`Operator.trace`, with casts. Only float32 is ever lowered, and only float16 raised."""
        precision, cast = self.precision_of(operator, at), list(inputs)
        dtypes = {x.dtype for x in inputs}
        if precision == "own" or (precision == "widest" and not dtypes >= {float16, float32}):
            return operator.trace(trace, inputs, at, name)
        with attributed_to(Origin(operator.name, name)):
            for position in castable_inputs(operator, at, len(inputs), precision):
                cast[position] = self._lowered(inputs[position]) if precision == "low" else p.widen(inputs[position])
                if precision == "loss" and is_float(cast[position].dtype):
                    cast[position] = p.with_gradient(cast[position], [cast[position]], _times_loss_scale)
            outputs, updates = operator.trace(trace, cast, at, name)
            if precision == "low" and self.target == "bfloat16":
                outputs = list(map(self._lowered, outputs))
        return Traced(outputs, updates)

    def _lowered(self, x: Tensor) -> Tensor:
        if self.target == "float16":
            return p.cast(x, float16) if x.dtype == float32 else x
        return rounded_to_bfloat16(x) if x.dtype in (float16, float32) else x


def _times_loss_scale(g: Tensor, out: Tensor, x: Tensor) -> tuple[Tensor]:
    """A loss head ignores the gradient that arrives, and with it the scale, so that is read when backward runs."""
    [scale] = p.host_call(_current_loss_scale, [], [((), g.dtype)])
    return (g * scale,)


def _current_loss_scale() -> float:
    return process.loss_scale


def castable_inputs(operator: Operator, at: Attributes, count: int, precision: Precision) -> list[int]:
    """Their positions. What an operator updates must stay the caller's own array."""
    kept = {*operator.mutated_inputs(at), *(operator.exact_inputs if precision == "low" else ())}
    return [position for position, name in enumerate(operator.input_names(at, count)[:count]) if name not in kept]


class _Process:
    policy: Policy | None = None  # set by `amp.init`, for every thread
    loss_scale = 1.0  # within `amp.scale_loss`


process = _Process()


def trace_mixed(
    policy: Policy | None, operator: Operator, trace: Trace, inputs: Sequence[Tensor], at: Attributes, name: str = ""
) -> Traced:
    return policy.trace(operator, trace, inputs, at, name) if policy else operator.trace(trace, inputs, at, name)
