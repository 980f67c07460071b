"""What all recurrent cells share."""

from collections.abc import Callable
from typing import Any

from mxnet import ndarray
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.rnn import _sequences as sequences

States = list[Any]


class RecurrentCell(Block):
    """One step of a recurrence: `cell(input, states)` returns the output and the next states."""

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._modified = False  # whether a ModifierCell has taken this cell over
        self.reset()

    def reset(self) -> None:
        """Forget the last sequence, before starting another."""
        # Both count from 0 once they are used, and go into the names of a graph's nodes.
        self._counter = self._init_counter = -1
        for child in self._child_blocks.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """For each state, its "shape" and its "__layout__"."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any) -> States:
        """The first states. `func` makes each from a `name`, its entry of `state_info`, and `kwargs`."""
        if self._modified:
            raise ValueError(f"{self.name} is wrapped in a modifier cell; ask that one for the states")
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            states.append(sequences.make_state(func, f"{self.prefix}begin_state_{self._init_counter}", info, kwargs))
        return states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, States]:
        """Run `length` steps, from zeros unless `begin_state` is given, and return the outputs and the last states.

        `inputs` is one array in `layout`, or a list of steps. `merge_outputs` picks one of these forms for the outputs;
        None takes the cheaper. With `valid_length`, a sample's outputs past its length are zero, and its states are
        those of its last valid step.
        """
        axis = sequences.time_axis(layout)
        steps, states = self._start(length, inputs, begin_state, axis)
        outputs: Any = []
        history = []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
            if valid_length is not None:
                history.append(states)
        if valid_length is not None:
            states = [sequences.last_valid(course, valid_length) for course in zip(*history)]
            outputs = sequences.masked(outputs, valid_length, axis)
        return sequences.arranged(outputs, merge_outputs, len(steps), axis), states

    def _start(self, length: int, inputs: Any, states: States | None, axis: int) -> tuple[list[Any], States]:
        """Begin a sequence: its steps, and its first states."""
        self.reset()
        steps = sequences.steps_of(inputs, length, axis)
        return steps, sequences.zero_states(self, steps[0], 0) if states is None else states

    def _fit_input(self, position: int, x: Any, is_bidirectional: bool) -> None:
        """Gluon 2's `infer_shape` of a cell. `x` is the input of the stack in which this cell has that position."""
        for child in self._child_blocks.values():
            if isinstance(child, RecurrentCell) and hasattr(child, "infer_shape"):
                child.infer_shape(position, x, is_bidirectional)

    def _output_size(self, input_size: int) -> int:
        """The last extent of an output: by default that of the first state, and without states the input's."""
        infos = self.state_info()
        return infos[0]["shape"][-1] if infos else input_size

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply a block or a function, or the activation with this name. `kwargs` may name the node."""
        if isinstance(activation, Block):
            return activation(inputs)
        if callable(activation):
            return activation(inputs, **kwargs)
        return flavoured(F, inputs).Activation(inputs, act_type=activation, **kwargs)

    def forward(self, inputs: Any, states: States) -> Any:
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A recurrent cell that can be hybridized."""

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)

    def infer_shape(self, *args: Any) -> None:
        """Complete the parameters' shapes from a step's arguments, or from Gluon 2's `(position, x, is_bidirect)`."""
        if isinstance(args[0], int):
            self._fit_input(*args)
        else:
            super().infer_shape(*args)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """One step: takes the input, the states and the parameters, and returns the output and the next states."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward")
