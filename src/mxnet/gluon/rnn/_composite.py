"""Cells made of several cells, whose states they list one after another."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from mxnet import ndarray
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, States


class _Composite(RecurrentCell):
    @property
    def _cells(self) -> list[Any]:
        return list(self._child_blocks.values())

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [info for cell in self._cells for info in cell.state_info(batch_size)]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any) -> States:
        kwargs |= {"batch_size": batch_size, "func": func}
        return [state for cell in self._cells for state in cell.begin_state(**kwargs)]

    def _shares(self, states: States) -> Iterator[tuple[Any, States]]:
        """Each cell, with its own part of `states`."""
        counts = [len(cell.state_info()) for cell in self._cells]
        if sum(counts) != len(states):
            raise ValueError(f"{self.name} has {sum(counts)} states, but was given {len(states)}")
        remaining = iter(states)
        return ((cell, list(itertools.islice(remaining, count))) for cell, count in zip(self._cells, counts))


class _Stack(_Composite):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top: it takes the output of the one below."""
        self.register_child(cell)

    def __getitem__(self, i: int) -> Any:
        return self._cells[i]

    def __len__(self) -> int:
        return len(self._child_blocks)

    def _fit_input(self, position: int, x: Any, is_bidirectional: bool) -> None:
        for cell in self._cells if position == 0 else ():  # elsewhere the input is unknown until the first call
            if hasattr(cell, "infer_shape"):
                cell.infer_shape(0, x, is_bidirectional)
            x = ndarray.zeros((1, cell._output_size(x.shape[-1]))).as_np_ndarray()

    def _output_size(self, input_size: int) -> int:
        return functools.reduce(lambda size, cell: cell._output_size(size), self._cells, input_size)

    def _step(self, x: Any, states: States) -> tuple[Any, States]:
        after: States = []
        for cell, share in self._shares(states):
            x, share = cell(x, share)
            after.extend(share)
        return x, after

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        """Unroll one cell after the other, each over the whole sequence, so that they may be bidirectional."""
        axis = sequences.time_axis(layout)
        sequence, states = self._start(length, inputs, begin_state, axis)
        after: States = []
        for cell, share in self._shares(states):
            sequence, share = cell.unroll(length, sequence, share, layout, None, valid_length=valid_length)
            after.extend(share)
        return sequences.arranged(sequence, merge_outputs, length, axis), after


class SequentialRNNCell(_Stack):
    """A stack of cells."""

    def infer_shape(self, i: int, x: Any, is_bidirect: bool) -> None:
        """Complete the cells' shapes for the input `x`, as Gluon 2 asks before the first call."""
        self._fit_input(i, x, is_bidirect)

    def forward(self, inputs: Any, states: States) -> tuple[Any, States]:
        self._counter += 1
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of hybrid cells, which can be part of a hybrid block."""

    def hybridize(self, *args: Any, **kwargs: Any) -> None:
        """Hybridize the cells one by one: some keep something between steps, which a graph of one step would lose."""
        super().hybridize(*args, **kwargs)
        self._active = False

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> tuple[Any, States]:
        return self._step(inputs, states)


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Runs `l_cell` forwards and `r_cell` backwards, and joins their outputs. It can only be unrolled."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")
        self._output_prefix = output_prefix

    def _output_size(self, input_size: int) -> int:
        return sum(cell._output_size(input_size) for cell in self._cells)

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError("a BidirectionalCell needs the whole sequence, so it has no single step; use unroll")

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        axis = sequences.time_axis(layout)
        steps, states = self._start(length, inputs, begin_state, axis)
        (left, left_states), (right, right_states) = self._shares(states)
        options = {"layout": layout, "valid_length": valid_length}
        ahead, left_states = left.unroll(length, steps, left_states, merge_outputs=merge_outputs, **options)
        turned = sequences.backwards(steps, valid_length)
        turned, right_states = right.unroll(length, turned, right_states, merge_outputs=False, **options)
        behind = sequences.backwards(turned, valid_length)
        join, prefix = sequences.operators_for(steps[0]).concat, self._output_prefix
        if sequences.is_merged(ahead):
            outputs = join(ahead, sequences.merged(behind, axis), dim=2, name=f"{prefix}out")
        else:
            outputs = [join(*pair, dim=1, name=f"{prefix}t{time}") for time, pair in enumerate(zip(ahead, behind))]
        return outputs, [*left_states, *right_states]

    def __repr__(self) -> str:
        return "{}(forward={}, backward={})".format(type(self).__name__, *self._cells)
