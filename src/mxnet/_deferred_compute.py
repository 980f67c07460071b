"""MXNet 2's way of getting a Symbol from imperative code. Here operators compute at once, and the graph is kept beside.

`hybridize` does not use this module: it records without computing.
"""

import weakref
from collections.abc import Sequence
from typing import Any

from glueball.core.interrupts import switched
from glueball.graph.node import Entry, Node
from glueball.runtime.dispatch import Call, invoke
from glueball.runtime.recorder import Recorder, attribute_texts, suspended
from glueball.runtime.state import state
from mxnet.base import MXNetError, _as_list
from mxnet.name import NameManager
from mxnet.symbol import Symbol

_entries: dict[int, Entry] = {}  # by the id of an array, for as long as it lives


def _remember(array: Any, entry: Entry) -> None:
    _entries[id(array)] = entry
    weakref.finalize(array, _entries.pop, id(array), None)


def _entry_of(array: Any) -> Entry:
    if id(array) not in _entries:
        raise TypeError("a graph holds only arrays that were given to set_variable, and what is computed from them")
    return _entries[id(array)]


class _Follower(Recorder):
    """Takes the recorder's place, so that views and indexing go through operators."""

    def __init__(self) -> None:
        self.is_open = True

    def refuse(self, reason: Any) -> Any:
        raise MXNetError(f"a graph cannot hold code that {reason}")

    def entry_of(self, array: Any) -> Entry:
        return _entry_of(array)

    def stand_in_for(self, array: Any, name: str, owner: Any) -> Any:
        return array

    def record(self, call: Call, inputs: Any, scalars: Any, cls: Any, out: Any, device: Any, name: Any) -> list[Any]:
        if out is not None:
            self.refuse("writes in place")
        name = NameManager.current.get(name, call.operator.name.lower())
        texts, subgraphs = attribute_texts(call, scalars, len(inputs)), call.given.get("subgraphs", ())
        node = Node(call.operator, name, texts, [_entry_of(array) for array in inputs], subgraphs)
        with suspended():
            results = invoke(call, inputs, scalars, cls, None, device)
        for index, result in enumerate(results):
            _remember(result, Entry(node, index))
        return results


def is_deferred_compute() -> bool:
    """Whether this thread's operators are being turned into a graph, here or by `hybridize`."""
    return state.recorder is not None


def set_deferred_compute(state_: bool, /) -> bool:
    """Start or stop following this thread's operators. Returns the old setting."""
    was_on = is_deferred_compute()
    state.recorder = (state.recorder or _Follower()) if state_ else None
    return was_on


def context(state_: bool = True, /) -> switched:
    """A `with` statement's worth of `set_deferred_compute`."""
    return switched(state, recorder=(state.recorder or _Follower()) if state_ else None)


def set_variable(arrays: Any, variables: Any) -> None:
    """Let each array stand for a variable of the graph."""
    for array, variable in zip(_as_list(arrays), _as_list(variables), strict=True):
        _remember(array, variable._heads[0])


def get_symbol(output_arrays: Any, *, sym_cls: type[Symbol] = Symbol) -> Symbol:
    """The graph that computed these arrays."""
    return sym_cls([_entry_of(array) for array in _as_list(output_arrays)])


def clear(arrays: Sequence[Any]) -> None:
    """Forget how these arrays were computed."""
    for array in _as_list(arrays):
        _entries.pop(id(array), None)
