"""Lazy updates: an optimizer's operator, run on the rows of a row-sparse gradient alone."""

from collections.abc import Callable
from typing import Any

from glueball.runtime.array import Array
from glueball.runtime.dispatch import invoke
from glueball.runtime.rows import gathered
from glueball.runtime.sparse.arrays import CSR, ROWS
from glueball.runtime.sparse.forms import Form, Use, apply, rule

# Whether the other rows stay as they are, from the attributes and the weight's storage type.
_IS_LAZY: dict[str, Callable[[Any, str], bool]] = {
    **dict.fromkeys(
        ("sgd_update", "sgd_mom_update", "mp_sgd_update", "mp_sgd_mom_update", "adam_update"),
        lambda at, weight: at.lazy_update,
    ),
    "ftrl_update": lambda at, weight: weight == ROWS,
    "_sparse_adagrad_update": lambda at, weight: not at.wd,
    "_contrib_group_adagrad_update": lambda at, weight: True,
}


def _on_rows(use: Use) -> Array:
    weight, gradient, *states = use.inputs
    if use.out is not weight:
        weight = apply("_copy", weight)
    with gathered(gradient._as_rows(), [weight, *states]) as (values, own, *own_states):
        invoke(use.call, [own, values, *own_states], use.scalars, Array, [own])
    return weight


def _register(name: str) -> None:
    @rule(name)
    def updating(at: Any, weight: str, gradient: str, *states: str) -> Form | None:
        if CSR in (weight, gradient, *states):
            return None
        return Form(weight, _on_rows if gradient == ROWS and _IS_LAZY[name](at, weight) else None)


for _name in _IS_LAZY:
    _register(_name)
