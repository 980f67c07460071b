"""The object that keeps an optimizer's state for each weight."""

from collections.abc import Sequence
from typing import Any

from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.optimizer import state_files
from mxnet.optimizer.base import Optimizer


class Updater:
    """Call it with (index, gradient, weight), or with a list of each. States are made on first use."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self.states_synced: dict[Any, bool] = {}  # False for a loaded state that may lie on another context
        self.aggregate_updates = optimizer.aggregate_num > 0

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, (list, tuple)):
            index, grad, weight = [index], [grad], [weight]
        if not index:
            return
        optimizer, synced = self.optimizer, self.states_synced
        indices = [one.decode() if type(one) is bytes else one for one in index]
        optimizer._set_current_context(weight[0]._spec.device.id)
        for one, array in zip(indices, weight, strict=True):
            if not synced.get(one) or one not in self.states:
                self._prepare(one, array.as_nd_ndarray())
        states = [self.states[one] for one in indices]
        if optimizer._takes_all_weights():
            optimizer.update_multi_precision(indices, weight, grad, states)
        else:
            weights, grads = ([array.as_nd_ndarray() for array in arrays] for arrays in (weight, grad))
            self._update_in_turn(list(zip(indices, weights, grads, states, strict=True)))

    def _prepare(self, index: Any, weight: NDArray) -> None:
        if index in self.states:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
        else:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        self.states_synced[index] = True

    def _update_in_turn(self, calls: Sequence[tuple[Any, NDArray, NDArray, Any]]) -> None:
        """For an optimizer that its user wrote: singly, or in lists of one dtype if it has an `aggregate_num`."""
        if not self.aggregate_updates:
            for call in calls:
                self.optimizer.update_multi_precision(*call)
            return
        size = self.optimizer.aggregate_num
        for dtype in dict.fromkeys(call[1].dtype for call in calls):
            alike = [call for call in calls if call[1].dtype is dtype]
            for start in range(0, len(alike), size):
                self.optimizer.update_multi_precision(*map(list, zip(*alike[start : start + size])))

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """`state`, with all its arrays on `context`."""
        if isinstance(state, (tuple, list)):
            moved = [self.sync_state_context(part, context) for part in state]
            return moved if isinstance(state, list) else tuple(moved)
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states as bytes. `dump_optimizer` adds the optimizer, with its rates and its counts of updates."""
        return state_files.dumps((self.states, self.optimizer) if dump_optimizer else self.states)

    def set_states(self, states: bytes) -> None:
        """Restore what `get_states` gave. The bytes may hold only arrays, plain data, optimizers and schedulers."""
        self.states, optimizer = state_files.loads(states)
        self.optimizer = optimizer or self.optimizer
        self.aggregate_updates = self.optimizer.aggregate_num > 0
        self.states_synced = {}


def get_updater(optimizer: Optimizer) -> Updater:
    """An `Updater` for `optimizer`."""
    return Updater(optimizer)
