"""Cells made of cells."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mxnet import symbol as sym
from mxnet.ndarray import NDArray
from mxnet.rnn._base import BaseRNNCell, RNNParams, Steps, Unrolled, arranged, time_axis
from mxnet.symbol import Symbol


class CompositeCell(BaseRNNCell):
    """Its states are those of its cells, one after another. `params` gathers their variables."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []

    def _include(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self._params._params.update(cell.params._params)

    def reset(self) -> None:
        super().reset()
        for cell in self._cells:
            cell.reset()

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Symbol]:
        return [state for cell in self._cells for state in cell.begin_state(*args, **kwargs)]

    def _with_states(self, states: Sequence[Symbol] | None) -> Iterator[tuple[BaseRNNCell, list[Symbol]]]:
        remaining = list(self.begin_state() if states is None else states)
        if len(remaining) < len(self.state_info):
            raise ValueError(f"the cells have {len(self.state_info)} states, but {len(remaining)} were given")
        for cell in self._cells:
            yield cell, [remaining.pop(0) for _ in cell.state_info]

    def _owners(self) -> list[BaseRNNCell]:
        """One cell for each set of weights, since cells may share theirs."""
        return list({id(cell.params): cell for cell in self._cells}.values())

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        for cell in self._owners():
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        for cell in self._owners():
            args = cell.pack_weights(args)
        return dict(args)


class SequentialRNNCell(CompositeCell):
    """A stack: each cell's output is the next one's input."""

    def add(self, cell: BaseRNNCell) -> None:
        self._include(cell)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> Unrolled:
        self._counter += 1
        following = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        """Layer by layer, so that the stack may hold cells that need the whole sequence."""
        self.reset()
        last_states = []
        for position, (cell, own) in enumerate(self._with_states(begin_state), start=1):
            inputs, own = cell.unroll(
                length, inputs, own, layout, merge_outputs if position == len(self._cells) else None
            )
            last_states += own
        return inputs, last_states


class BidirectionalCell(CompositeCell):
    """`l_cell` reads forwards and `r_cell` backwards; their outputs are concatenated. It can only be unrolled."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._include(l_cell)
        self._include(r_cell)

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Symbol] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        """The states come as two lists, one for each direction."""
        self.reset()
        steps = arranged(inputs, length, layout, merged=False)
        (forwards, forward_states), (backwards, backward_states) = (
            cell.unroll(length, steps[::direction], own, layout, merge_outputs)
            for (cell, own), direction in zip(self._with_states(begin_state), (1, -1))
        )
        outputs: Any
        if isinstance(forwards, Symbol) and isinstance(backwards, Symbol):
            realigned = sym.reverse(backwards, axis=time_axis(layout))
            outputs = sym.Concat(forwards, realigned, dim=2, name=f"{self._output_prefix}out")
        else:
            pairs = zip(arranged(forwards, length, layout, False), reversed(arranged(backwards, length, layout, False)))
            outputs = [sym.Concat(*pair, dim=1, name=f"{self._output_prefix}t{at}") for at, pair in enumerate(pairs)]
        return outputs, [forward_states, backward_states]
