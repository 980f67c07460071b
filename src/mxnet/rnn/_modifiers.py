"""Dropout, and cells that change what another cell gives."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glueball.core.interrupts import switched
from mxnet import symbol as sym
from mxnet.ndarray import NDArray
from mxnet.rnn._base import BaseRNNCell, RNNParams, Steps, Unrolled, arranged
from mxnet.symbol import Symbol


class DropoutCell(BaseRNNCell):
    """Dropout as a layer of a stack. It has no states."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        if not isinstance(dropout, numbers.Real) or not 0 <= float(dropout) <= 1:
            raise ValueError(f"dropout must be a number from 0 to 1, not {dropout!r}")
        self.dropout: float = dropout

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return []

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, list(states)

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        inputs = arranged(inputs, length, layout, merge_outputs)
        if isinstance(inputs, Symbol):  # all steps at once
            return self(inputs, [])
        return super().unroll(length, inputs, begin_state, layout, merge_outputs)


class ModifierCell(BaseRNNCell):
    """Wraps a cell, whose weights and states it takes over. From then on, use the modifier instead of the cell."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(params=base_cell.params)
        self.base_cell, base_cell._modified = base_cell, True

    def _unwrapped(self) -> switched:
        return switched(self.base_cell, _modified=False)

    def reset(self) -> None:
        super().reset()
        self.base_cell.reset()

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return self.base_cell.state_info

    def begin_state(self, init_sym: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:  # type: ignore[override]
        """The function may also be passed as `func`, as for other cells."""
        with self._unwrapped():
            return self.base_cell.begin_state(**{"func": init_sym} | kwargs)

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        return self.base_cell.pack_weights(args)


def _zoned_out(new: Symbol, old: Symbol, probability: float) -> Symbol:
    return sym.where(sym.Dropout(sym.ones_like(new), p=probability), new, old) if probability else new


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and of the states keeps its last value with the given probability."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if type(base_cell).__call__ is BaseRNNCell.__call__:
            raise ValueError(f"zoneout needs single steps, which a {type(base_cell).__name__} cannot take")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states
        self.prev_output: Symbol | None = None

    def reset(self) -> None:
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        output, following = self.base_cell(inputs, states)
        earlier = sym.zeros_like(output) if self.prev_output is None else self.prev_output
        self.prev_output = _zoned_out(output, earlier, self.zoneout_outputs)
        return self.prev_output, [_zoned_out(new, old, self.zoneout_states) for new, old in zip(following, states)]


def _plus_input(output: Symbol, inputs: Symbol) -> Symbol:
    return sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")


class ResidualCell(ModifierCell):
    """Adds a cell's input to its output."""

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        output, following = self.base_cell(inputs, states)
        return _plus_input(output, inputs), following

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        self.reset()
        with self._unwrapped():
            outputs, states = self.base_cell.unroll(length, inputs, begin_state, layout, merge_outputs)
        if isinstance(outputs, Symbol):
            return _plus_input(outputs, arranged(inputs, length, layout, merged=True)), states
        return list(map(_plus_input, outputs, arranged(inputs, length, layout, merged=False))), states
