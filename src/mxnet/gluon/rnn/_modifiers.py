"""Cells without parameters of their own: dropout, and wrappers that change another cell."""

from collections.abc import Sequence
from typing import Any

from glueball.core.interrupts import switched
from mxnet import ndarray
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, States
from mxnet.gluon.rnn._composite import BidirectionalCell


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell without states, to go between the cells of a stack. One mask is shared along `axes`."""

    def __init__(self, rate: float, axes: Sequence[int] = (), prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> tuple[Any, States]:
        if self._rate == 0:
            return inputs, states
        return flavoured(F, inputs).Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd"), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        """A sequence that is merged, or is to be, gets one dropout, and `axes` then count in `layout`."""
        axis = sequences.time_axis(layout)
        sequence = sequences.arranged(inputs, merge_outputs, length, axis)
        if not sequences.is_merged(sequence):
            return super().unroll(length, sequence, begin_state, layout, merge_outputs, valid_length)
        self.reset()
        dropped, _ = self(sequence, [])
        return dropped if valid_length is None else sequences.masked(dropped, valid_length, axis), []

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"


class ModifierCell(HybridRecurrentCell):
    """The base of cells that wrap `base_cell`. They have its states and parameters, and are used in its place."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        if base_cell._modified:
            raise ValueError(f"{base_cell.name} is wrapped already; wrap its wrapper instead")
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell
        base_cell._modified = True

    @property
    def params(self) -> Any:
        return self.base_cell.params

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return self.base_cell.state_info(batch_size)

    def _output_size(self, input_size: int) -> int:
        return self.base_cell._output_size(input_size)

    def _unwrapped(self) -> switched:
        return switched(self.base_cell, _modified=False)

    def begin_state(self, func: Any = ndarray.zeros, **kwargs: Any) -> States:  # type: ignore[override]
        """The first states of the wrapped cell."""
        if not callable(func):  # the batch size, which all other cells take first
            func, kwargs = ndarray.zeros, {**kwargs, "batch_size": func}
        with self._unwrapped():
            return self.base_cell.begin_state(func=func, **kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and of the states keeps its last value with the given probability."""

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if any(isinstance(block, BidirectionalCell) for block in base_cell._walk()):
            raise ValueError("zoneout works step by step, so it goes around the cells inside a BidirectionalCell")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def reset(self) -> None:
        super().reset()
        self._prev_output: Any = None

    def hybridize(self, *args: Any, **kwargs: Any) -> None:
        """Hybridize the wrapped cell only: a graph of one step would not remember the last output."""
        super().hybridize(*args, **kwargs)
        self._active = False

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> tuple[Any, States]:
        F = flavoured(F, inputs)

        def zoneout(new: Any, old: Any, probability: float) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p=probability), new, old)

        output, after = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            last = self._prev_output if type(self._prev_output) is type(output) else F.zeros_like(output)
            self._prev_output = output = zoneout(output, last, self.zoneout_outputs)
        if self.zoneout_states:
            after = [zoneout(new, old, self.zoneout_states) for new, old in zip(after, states)]
        return output, after

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"


class ResidualCell(ModifierCell):
    """Adds the input to the wrapped cell's output."""

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> tuple[Any, States]:
        output, after = self.base_cell(inputs, states)
        return flavoured(F, inputs).elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), after

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        self.reset()
        axis = sequences.time_axis(layout)
        with self._unwrapped():
            outputs, states = self.base_cell.unroll(
                length, inputs, begin_state, layout, merge_outputs, valid_length=valid_length
            )
        shortcut = inputs if valid_length is None else sequences.masked(inputs, valid_length, axis)
        if sequences.is_merged(outputs):
            return outputs + sequences.merged(shortcut, axis), states
        return [output + step for output, step in zip(outputs, sequences.steps_of(shortcut, length, axis))], states
