"""How an operator adds a body for a sparse signature.

A rule maps attributes and the inputs' storage types to a `Form`, or to None if the operator must fall back to dense.
It sees no shapes, so it serves inference on graphs too. The dense body has checked the shapes before a form runs.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glueball.ops import OPERATORS, Attributes, Operator
from glueball.runtime.array import Array, SparseRows, Spec
from glueball.runtime.dispatch import Call, invoke, prepare
from glueball.runtime.rows import host, padded
from glueball.runtime.sparse.arrays import DENSE


class Use(NamedTuple):
    """One call of an operator."""

    call: Call
    scalars: Sequence[np.ndarray]
    at: Attributes  # with the scalars' values
    inputs: Sequence[Any]
    result: Spec  # as if it were dense
    out: Array | None  # a body may write to it, and then returns it

    def dense(self, values: np.ndarray) -> Array:
        """The result, from its elements in any shape."""
        values = np.ascontiguousarray(values, self.result.dtype).reshape(self.result.shape)
        return Array._wrap(values, self.result.device)

    def on_values(self, *operands: np.ndarray, fill: int = 1) -> np.ndarray:
        """The dense operator on stored values. They are padded to a round count, so that few shapes are compiled."""
        arrays = [Array._wrap(padded(values, fill), self.result.device) for values in operands]
        return host(invoke(self.call, arrays, self.scalars, Array)[0])

    def rows_gradient(self, position: int, rows: np.ndarray, values: np.ndarray) -> SparseRows:
        spec = self.inputs[position]._spec
        values = np.ascontiguousarray(values, spec.dtype).reshape(len(rows), *spec.shape[1:])
        return SparseRows(Array._wrap(rows, spec.device), Array._wrap(values, spec.device), spec.shape)


class Form(NamedTuple):
    """A body and a gradient may return `NotImplemented`, which leaves that call to the dense ones."""

    stype: str  # of the result, which is converted if the body gives another
    # None: the result is as large as the dense inputs would be, so making those is no cause for a warning.
    body: Callable[[Use], Array] | None = None
    # `gradient(use, cotangent, position)` gives an `Array` or `SparseRows`, and is given either.
    gradient: Callable[[Use, Any, int], Any] | None = None
    rows_for: tuple[int, ...] = ()  # the inputs whose gradient is row-sparse
    passes_rows: bool = False  # a row-sparse cotangent gives row-sparse gradients
    is_composed: bool = False  # the body calls other operators, and the tape records those


Rule = TypeVar("Rule", bound=Callable[..., Form | None])

_rules: dict[Operator, Callable[..., Form | None]] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register `rule(at, *stypes)` for these operators."""

    def register(function: Rule) -> Rule:
        _rules.update((OPERATORS[name], function) for name in names)
        return function

    return register


def form_for(operator: Operator, at: Attributes, stypes: Sequence[str]) -> Form | None:
    return _rules[operator](at, *stypes) if operator in _rules else None


def is_dense(*stypes: str) -> bool:
    return all(stype == DENSE for stype in stypes)


def apply(name: str, *inputs: Array, **attributes: Any) -> Any:
    """Another operator, for bodies that are made of them."""
    call, scalars = prepare(OPERATORS[name], attributes)
    return invoke(call, inputs, scalars, Array)[0]
