"""The functions of `mx.npx` whose arguments have another order, name or default in MXNet 2."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple


class _Change(NamedTuple):
    leading: str = ""  # the first parameters, in 2.0's order; the others follow in 1.9.1's
    renamed: dict[str, str] = {}  # noqa: RUF012  (from 1.9.1's name to 2.0's)
    defaults: dict[str, Any] = {}  # noqa: RUF012


_CHANGES = {
    "activation": _Change(defaults={"act_type": "relu"}),
    "batch_dot": _Change(renamed={"lhs": "a", "rhs": "b"}),
    "batch_norm": _Change(renamed={"data": "x", "moving_mean": "running_mean", "moving_var": "running_var"}),
    "convolution": _Change(defaults={"num_filter": 1}),
    "deconvolution": _Change(defaults={"num_filter": 1, "no_bias": False}),
    "fully_connected": _Change(renamed={"data": "x"}, defaults={"no_bias": True}),
    "group_norm": _Change(defaults={"eps": 1e-3}),
    "log_softmax": _Change("data axis length temperature use_length"),
    "one_hot": _Change(renamed={"indices": "data"}),
    "pick": _Change("data index axis mode"),
    "pooling": _Change("data kernel stride pad pool_type pooling_convention"),
    "rnn": _Change(
        "data parameters state state_cell sequence_length mode state_size num_layers bidirectional state_outputs p "
        "use_sequence_length"
    ),
    "softmax": _Change("data length axis temperature use_length"),
}


def _changed(function: Callable[..., Any], change: _Change) -> Callable[..., Any]:
    signature = inspect.signature(function)
    *named, variable = signature.parameters.values()
    defaults = {one.name: one.default for one in named} | change.defaults
    order = dict.fromkeys([*change.leading.split(), *defaults])
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(change.renamed.get(name, name), kind, default=defaults.get(name)) for name in order]
    signature = signature.replace(parameters=[*parameters, variable])
    older_names = {new: old for old, new in change.renamed.items()}

    @functools.wraps(function)
    def changed(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        given |= given.pop(variable.name, {})
        keywords = {older_names.get(name, name): value for name, value in given.items()}
        # An argument that 1.9.1's operator lacks may be None; with a value, the operator refuses it.
        keywords = {name: value for name, value in keywords.items() if value is not None or name in defaults}
        return function(**change.defaults | keywords)

    changed.__signature__ = signature  # type: ignore[attr-defined]
    return changed


def adopt(namespace: dict[str, Any]) -> None:
    namespace.update({name: _changed(namespace[name], change) for name, change in _CHANGES.items()})
