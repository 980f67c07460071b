"""Applying an optimizer to the parameters of an executor group, and storing its states."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glueball.formats.files import Path, local_path, reading, replacing
from mxnet import autograd
from mxnet.base import MXNetError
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

    def __init__(self, group: DataParallelExecutorGroup, kvstore: Any, optimizer: Any, optimizer_params: Any) -> None:
        if kvstore not in (None, "device", "local"):
            raise MXNetError(f"the kvstore {kvstore!r} is not supported; use 'device', 'local' or None")
        self.sums_gradients = kvstore is not None and len(group.contexts) > 1
        self._shapes = {name: arrays[0].shape for name, arrays in zip(group.param_names, group.param_arrays)}
        # Copies that follow their own gradients have an index each, numbered as in MXNet's files.
        copies = 1 if self.sums_gradients else len(group.contexts)
        self._indices = {name: range(at * copies, (at + 1) * copies) for at, name in enumerate(self._shapes)}
        names = {index: name for name, indices in self._indices.items() for index in indices}

        if isinstance(optimizer, str):
            options = {"sym": group.symbol, "param_idx2name": names, "rescale_grad": 1 / group.batch_size}
            optimizer = create(optimizer, **options | dict(optimizer_params or ()))
        elif not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be a name or an Optimizer, not {type(optimizer).__name__}")
        else:
            self._adopt(optimizer, names, group.batch_size)
        self._updater = Updater(optimizer)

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
        due = [row for row in zip(group.param_names, group.grad_arrays, group.param_arrays) if row[1][0] is not None]
        if unknown := [name for name, _, _ in due if name not in self._indices]:
            raise MXNetError(f"the borrowed optimizer has no parameter named {unknown[0]}")
        with autograd.pause():
            for at in range(1 if self.sums_gradients else len(group.contexts)):
                self._updater(
                    [self._indices[name][at] for name, _, _ in due],
                    [self._total(grads) if self.sums_gradients else grads[at] for _, grads, _ in due],
                    [weights[at] for _, _, weights in due],
                )
            for _, _, (updated, *others) in due if self.sums_gradients else ():
                for other in others:
                    updated.copyto(other)

    @staticmethod
    def _total(gradients: Sequence[NDArray]) -> NDArray:
        """A new array: with grad_req "add", a sum left in one of the gradients would be counted again."""
        first, *others = gradients
        return sum((other.as_in_context(first.context) for other in others), first)

    def save(self, fname: Path) -> None:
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
        self._updater = Updater(optimizer or self._updater.optimizer)
        for name, states in by_name.items():
            for at, index in enumerate(self._indices[name]):
                self._updater.states[index] = states[at] if at < len(states) else copy.deepcopy(states[0])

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
