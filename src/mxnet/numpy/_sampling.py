"""Calling a sampler whose parameters may each be a number or an array."""

from typing import Any

import numpy as np

from glueball.core.dtypes import float64
from glueball.runtime.state import state
from mxnet.context import device_of
from mxnet.numpy._calls import Operand, array_class, call, is_number, is_operand, is_symbolic, or_default


def sample(operator: str, parameters: dict[str, Any], size: Any, out: Any = None, **attributes: Any) -> Operand:
    if out is not None:
        size = out.shape if size is None else size
        if "dtype" in attributes and attributes["dtype"] is None:
            attributes["dtype"] = out.dtype
    if "dtype" in attributes:
        attributes["dtype"] = or_default(attributes["dtype"])
    operands = [value for value in parameters.values() if is_operand(value)]
    if not is_symbolic(*operands) and state.recorder is None:
        # As inputs, new numbers need no new trace.
        ctx = attributes.get("ctx") or getattr(out, "ctx", None)
        device = operands[0]._spec.device if operands else device_of(ctx)
        parameters = {
            name: array_class()._wrap(np.array(value, float64), device) if is_number(value) else value
            for name, value in parameters.items()
        }
    inputs = [value for value in parameters.values() if not is_number(value)]
    numbers = {name: value if is_number(value) else None for name, value in parameters.items()}
    given = {name: value for name, value in attributes.items() if value is not None}
    size = None if isinstance(size, tuple) and not size else size
    return call(operator, *inputs, size=size, out=out, **numbers, **given)
