"""Applying an optimizer to the parameters of an executor group, and storing its states."""

import copy
import pathlib
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from glueball.formats.files import Path, local_path, reading, replacing
from glueball.runtime import postponed
from mxnet import autograd
from mxnet.base import MXNetError
from mxnet.kvstore._replicas import Replicas, is_idle, store_for, updates_on
from mxnet.kvstore._sums import copy_into, zeros_like
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater, create, state_files


def _arrays_in(state: Any) -> Iterator[NDArray]:
    if isinstance(state, (tuple, list)):
        for part in state:
            yield from _arrays_in(part)
    elif isinstance(state, NDArray):
        yield state


class Optimization:
    """An optimizer with its states. Parameters are found by name, so modules that share them can share this too."""

    def __init__(
        self,
        group: DataParallelExecutorGroup,
        kvstore: Any,
        optimizer: Any,
        optimizer_params: Any,
        compression_params: Any = None,
    ) -> None:
        store = store_for(kvstore, compression_params)
        self.sums_gradients = not is_idle(kvstore, store, len(group.contexts))
        self.replicas: Any = Replicas(store, updates_on(store, None, False)) if self.sums_gradients else None
        self._weights = self._weights_in(group)
        self._gradients = dict(zip(group.param_names, group.grad_arrays))
        batch_size = group.batch_size
        if self.replicas:
            self.replicas.share(self._weights)
            batch_size = self.replicas.whole_batch(batch_size)
        self._shapes = {name: arrays[0].shape for name, arrays in zip(group.param_names, group.param_arrays)}
        # Copies that follow their own gradients have an index each, numbered as in MXNet's files.
        copies = 1 if self.sums_gradients else len(group.contexts)
        self._indices = {name: range(at * copies, (at + 1) * copies) for at, name in enumerate(self._shapes)}
        names = {index: name for name, indices in self._indices.items() for index in indices}

        if isinstance(optimizer, str):
            options = {"sym": group.symbol, "param_idx2name": names, "rescale_grad": 1 / batch_size}
            optimizer = create(optimizer, **options | dict(optimizer_params or ()))
        elif not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be a name or an Optimizer, not {type(optimizer).__name__}")
        else:
            self._adopt(optimizer, names, batch_size)
        self._use(Updater(optimizer))

    @staticmethod
    def _weights_in(group: DataParallelExecutorGroup) -> dict[Any, list[NDArray]]:
        return dict(zip((*group.param_names, *group.aux_names), (*group.param_arrays, *group.aux_arrays)))

    def _use(self, updater: Updater) -> None:
        self._updater = updater
        if self.replicas:
            self.replicas.use(updater)

    def notice_new_values(self) -> None:
        """The user has set parameters, which the store and the other workers need too."""
        if self.replicas:
            self.replicas.rewritten.update(self._weights)

    def _adopt(self, optimizer: Optimizer, names: dict[int, str], batch_size: int) -> None:
        if optimizer.rescale_grad != 1 / batch_size:
            warnings.warn(
                f"the optimizer's rescale_grad is {optimizer.rescale_grad}, so gradients are not averaged over the "
                f"batch of {batch_size}, as they are when the optimizer is given by name",
                stacklevel=4,
            )
        if not optimizer.idx2name:
            optimizer.idx2name = names
        elif self.sums_gradients:  # it may have been numbered with an index for each context
            numbered = {name: index for index, name in optimizer.idx2name.items()}
            if numbered.keys() >= self._indices.keys():
                self._indices = {name: range(numbered[name], numbered[name] + 1) for name in self._indices}

    def step(self, group: DataParallelExecutorGroup) -> None:
        """One fused update of all parameters that have gradients."""
        if postponed.tasks:
            postponed.require_ready()
        due = [row for row in zip(group.param_names, group.grad_arrays, group.param_arrays) if row[1][0] is not None]
        if unknown := [name for name, _, _ in due if name not in self._indices]:
            raise MXNetError(f"the borrowed optimizer has no parameter named {unknown[0]}")
        with autograd.pause():
            if self.replicas:
                self._weights |= self._weights_in(group)
                self._step_together({name: grads for name, grads, _ in due})
                return
            for at in range(len(group.contexts)):
                self._updater(
                    [self._indices[name][at] for name, _, _ in due],
                    [grads[at] for _, grads, _ in due],
                    [weights[at] for _, _, weights in due],
                )

    def _step_together(self, own: dict[Any, list[NDArray]]) -> None:
        """Another worker's bucket may use parameters that this one's does not."""
        names = self.replicas.begin_step(own, self._weights.__getitem__)
        gradients = {name: own.get(name) or list(map(zeros_like, self._gradients[name])) for name in names}
        if self.replicas.delegates:
            self.replicas.delegate(gradients, self._weights.__getitem__)
            return
        totals = self.replicas.totals(gradients)  # not left in the gradients: "add" would count them again
        firsts = [self._weights[name][0] for name in names]
        self._updater([self._indices[name][0] for name in names], [totals[name] for name in names], firsts)
        for first, *others in map(self._weights.__getitem__, names):
            copy_into(first, others)

    def save(self, fname: Path) -> None:
        if self.replicas and self.replicas.delegates:
            self.replicas.store.save_optimizer_states(fname)
            return
        states = self._updater.states
        if self.sums_gradients:  # there, MXNet looks states up by name
            states = {name: states[index] for name, (index,) in self._indices.items() if index in states}
        with replacing(fname) as file:
            file.write(state_files.dumps(states))

    def load(self, fname: Path) -> None:
        """The file may come from any number of contexts. If it does not fit, nothing changes."""
        with reading(fname) as file:
            content = file.read()
        try:
            stored, optimizer = state_files.loads(content)
            by_name = self._named(stored)
            self._check_shapes(by_name, optimizer or self._updater.optimizer)
        except MXNetError as error:
            raise MXNetError(f"{local_path(fname)}: {error}") from None
        self._use(Updater(optimizer or self._updater.optimizer))
        if self.replicas and self.replicas.delegates:
            self._hand_over({name: states[0] for name, states in by_name.items()})
            return
        for name, states in by_name.items():
            for at, index in enumerate(self._indices[name]):
                self._updater.states[index] = states[at] if at < len(states) else copy.deepcopy(states[0])

    def _hand_over(self, states: Mapping[str, Any]) -> None:
        """A store knows parameters by name, and takes states only from a file."""
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "states")
            path.write_bytes(state_files.dumps(states))
            self.replicas.store.load_optimizer_states(str(path))

    def _named(self, stored: Mapping[Any, Any]) -> dict[str, list[Any]]:
        """Each parameter's states. Keys are names, or `position * contexts + context` for some number of contexts."""
        names = list(self._indices)
        if all(key in self._indices for key in stored):
            return {name: [state] for name, state in stored.items()}
        if all(isinstance(key, int) and key >= 0 for key in stored):
            for contexts in range(1, len(stored) + 1):
                positions = {key // contexts for key in stored}
                if max(positions) < len(names) and len(positions) * contexts == len(stored):
                    return {names[at]: [stored[at * contexts + k] for k in range(contexts)] for at in positions}
        raise MXNetError(f"its {len(stored)} optimizer states do not belong to this module's {len(names)} parameters")

    def _check_shapes(self, by_name: Mapping[str, Any], optimizer: Optimizer) -> None:
        if not type(optimizer).__module__.startswith("mxnet."):  # a user's optimizer may keep anything
            return
        for name, states in by_name.items():
            shape = self._shapes[name]
            for array in _arrays_in(states):
                if array.shape not in (shape, (shape[0], 1)):  # the second is one number for each row
                    raise MXNetError(f"{name} has shape {shape}, but its optimizer state has shape {array.shape}")
