"""The base class of cells. Users' cells build on its private names, so those are MXNet's."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from mxnet import ndarray
from mxnet import symbol as sym
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

Steps: TypeAlias = Symbol | Sequence[Symbol]  # one tensor with a time axis, or one tensor for each step
Unrolled: TypeAlias = tuple[Any, list[Any]]


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise ValueError(f"a sequence's layout needs a T for time, as 'NTC' and 'TNC' have, but is {layout!r}")
    return layout.index("T")


def arranged(steps: Steps, length: int | None, layout: str, merged: bool | None) -> Any:
    """The sequence as one tensor, as a list of steps, or with None as it is."""
    axis = time_axis(layout)
    if isinstance(steps, Symbol):
        if len(steps) != 1:
            raise ValueError("a sequence is one Symbol or a list of them, not a group; pass list(group)")
        return list(sym.split(steps, num_outputs=length, axis=axis, squeeze_axis=True)) if merged is False else steps
    if steps is None or length not in (None, len(steps)):
        raise ValueError(f"unrolling needs {length} inputs, but got {None if steps is None else len(steps)}")
    return sym.Concat(*(sym.expand_dims(step, axis=axis) for step in steps), dim=axis) if merged else list(steps)


def taken(arrays: dict[str, NDArray], name: str) -> NDArray:
    if name not in arrays:
        raise KeyError(f"the parameters lack {name}: they belong to other cells, or are already in the wanted form")
    return arrays.pop(name)


class RNNParams:
    """The variables of cells, by name. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable of this name after the prefix. The keywords describe it if it is new."""
        full_name = f"{self._prefix}{name}"
        if full_name not in self._params:
            self._params[full_name] = sym.var(full_name, **kwargs)
        return self._params[full_name]


class BaseRNNCell:
    """A subclass defines `state_info`, and `__call__(inputs, states)`, which gives `(output, next_states)`."""

    _modified = False  # whether a ModifierCell has wrapped this one

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params = prefix, RNNParams(prefix) if params is None else params
        self._counter = self._init_counter = -1

    def reset(self) -> None:
        """Number the steps and the initial states from 0 again, ready for another graph."""
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        raise NotImplementedError(f"a {type(self).__name__} cannot take single steps; use unroll")

    @property
    def params(self) -> RNNParams:
        return self._params

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """For each state, its `shape` (with 0 for the batch) and its `__layout__`."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def _next_step(self) -> str:
        """The prefix of the names in one more step."""
        self._counter += 1
        return f"{self._prefix}t{self._counter}_"

    def _get_activation(self, inputs: Symbol, activation: str | Callable[..., Symbol], **kwargs: Any) -> Symbol:
        return activation(inputs, **kwargs) if callable(activation) else sym.Activation(inputs, activation, **kwargs)

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        """The states before the first step, made by `func`: `mx.sym.var`, for instance, makes them inputs."""
        if self._modified:
            raise ValueError("this cell is wrapped in a modifier; ask that one for its states")
        states = []
        for info in self.state_info:
            self._init_counter += 1
            states.append(func(name=f"{self._prefix}begin_state_{self._init_counter}", **kwargs | (info or {})))
        return states

    def _stacked_gates(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each parameter, and those of the gates that are stacked in it."""
        for source, kind in itertools.product(("i2h", "h2h"), ("weight", "bias")) if self._gate_names else ():
            stem = f"{self._params._prefix}{source}"
            yield f"{stem}_{kind}", [f"{stem}{gate}_{kind}" for gate in self._gate_names]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The parameters with one array for each gate: the form in which fused and plain cells agree."""
        arrays = dict(args)
        for name, gates in self._stacked_gates():
            stacked = taken(arrays, name)
            rows = len(stacked) // len(gates)
            arrays.update((gate, stacked[at * rows : (at + 1) * rows].copy()) for at, gate in enumerate(gates))
        return arrays

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The inverse of `unpack_weights`."""
        arrays = dict(args)
        for name, gates in self._stacked_gates():
            arrays[name] = ndarray.concatenate([taken(arrays, gate) for gate in gates])
        return arrays

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        """The outputs of `length` steps, and the last states.

        `inputs` is a tensor in `layout` or a list of steps. So are the outputs: as `merge_outputs` says, or with None
        in the form that the cell produces.
        """
        self.reset()
        states: Any = self.begin_state() if begin_state is None else begin_state
        outputs = []
        for step in arranged(inputs, length, layout, merged=False):
            output, states = self(step, states)
            outputs.append(output)
        return arranged(outputs, length, layout, merge_outputs), states
