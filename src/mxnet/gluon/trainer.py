"""Applying an optimizer to a network's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from glueball.formats.files import Path, local_path, reading, replacing
from glueball.runtime.tape import Leaf, leaf_of
from mxnet import autograd
from mxnet.base import MXNetError
from mxnet.gluon.parameter import Parameter
from mxnet.optimizer import Optimizer, Updater, create

__all__ = ["Trainer"]

# A parameter's index, its array on each context, and their variables on the tape.
Due = tuple[int, Sequence[Any], Sequence[Any]]


def _distinct_parameters(params: Any) -> list[Parameter]:
    if hasattr(params, "keys"):
        params = [params[name] for name in sorted(params.keys())]  # saved states are indexed in this order
    if not isinstance(params, (list, tuple)):
        raise ValueError(f"a Trainer takes a list or a dict of Parameters, not a {type(params).__name__}")
    for parameter in params:
        if not isinstance(parameter, Parameter):
            raise ValueError(f"a Trainer takes Parameters, but one item is a {type(parameter).__name__}")
    return list({id(parameter): parameter for parameter in params}.values())


class Trainer:
    """Updates `params` from the gradients that `backward` left, all in one fused step.

    `optimizer` is an `Optimizer`, or a name to create one by with `optimizer_params`. With `kvstore` "device" or
    "local", the gradients of a parameter's copies on several contexts are summed; with None, each copy follows its
    own. The sum is applied once and the result copied, unless `update_on_kvstore=False` has each context apply it.
    """

    def __init__(
        self,
        params: Any,
        optimizer: Optimizer | str,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if kvstore not in (None, "device", "local"):
            raise MXNetError(f"the kvstore {kvstore!r} is not supported; use 'device', 'local' or None")
        self._params = _distinct_parameters(params)
        self._param2idx = {parameter.name: index for index, parameter in enumerate(self._params)}
        self._contexts = self._check_contexts()
        self._sums_gradients = kvstore is not None
        if compression_params and self._sums_gradients and len(self._contexts) > 1:
            raise MXNetError("gradient compression is not supported")
        if update_on_kvstore and not self._sums_gradients:
            raise ValueError("update_on_kvstore=True needs a kvstore")
        if update_on_kvstore is None:  # copying a table would cost more than updating some of its rows
            update_on_kvstore = all(parameter._grad_stype == "default" for parameter in self._params)
        self._updates_once = self._sums_gradients and update_on_kvstore
        self._kvstore = self._update_on_kvstore = None  # libraries look at these; no store object is involved

        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, param_dict=dict(enumerate(self._params)), **(optimizer_params or {}))
        elif optimizer_params:
            raise ValueError("optimizer_params go with an optimizer's name, not with an Optimizer")
        self._adopt([Updater(optimizer) for _ in self._contexts or [None]])
        self._scale = optimizer.rescale_grad
        for parameter in self._params:
            parameter._set_trainer(self)

    def _adopt(self, updaters: list[Updater]) -> None:
        self._updaters, self._optimizer = updaters, updaters[0].optimizer
        self._optimizer.param_dict = dict(enumerate(self._params))
        for updater in updaters:
            updater.optimizer = self._optimizer

    def _check_contexts(self) -> list[Any]:
        contexts = self._params[0].list_ctx() if self._params else []
        for parameter in self._params:
            if parameter.list_ctx() != contexts:
                raise ValueError(
                    f"all parameters must lie on the same contexts, but {self._params[0].name!r} is on {contexts} "
                    f"and {parameter.name!r} on {parameter.list_ctx()}"
                )
        return contexts

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """`allreduce_grads`, then `update`. Call it after `backward`, outside `autograd.record()`."""
        self._optimizer.rescale_grad = self._scale / batch_size
        due = self._due(ignore_stale_grad)  # first, so that a refused step changes nothing
        self._allreduce_grads()
        self._apply(due)

    def allreduce_grads(self) -> None:
        """Give each context the sum of all contexts' gradients. Follow it with `update`, not `step`."""
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Apply the gradients, divided by `batch_size`.

        A gradient that no `backward` has written since the last update is an error; with `ignore_stale_grad`, its
        parameter is left as it is.
        """
        self._optimizer.rescale_grad = self._scale / batch_size
        self._update(ignore_stale_grad)

    def _update(self, ignore_stale_grad: bool = False) -> None:
        self._apply(self._due(ignore_stale_grad))

    def _due(self, ignore_stale_grad: bool) -> list[Due]:
        due: list[Due] = []
        for index, parameter in enumerate(self._params):
            if parameter.grad_req == "null":
                continue
            arrays = parameter._check_and_get(parameter._data, list)
            leaves = list(map(leaf_of, arrays))
            stale = [array for array, leaf in zip(arrays, leaves) if leaf is None or not leaf.fresh]
            if stale and not ignore_stale_grad:
                raise UserWarning(
                    f"the gradient of {parameter.name!r} on {stale[0].context} is stale: no backward has reached it "
                    "since the last step. If the network uses only some parameters on purpose, pass "
                    "ignore_stale_grad=True to leave the others as they are"
                )
            if len(stale) < len(arrays):
                due.append((index, arrays, leaves))
        if due and [array.context for array in due[0][1]] != self._contexts:  # after `reset_ctx`
            self._contexts, states = self._check_contexts(), self._updaters[0].get_states()
            self._updaters = self._restored(states)
        return due

    def _allreduce_grads(self) -> None:
        if not self._sums_gradients or len(self._contexts) == 1:
            return
        with autograd.pause():
            for parameter in self._params:
                if parameter.grad_req != "null":
                    self._sum_over_contexts(parameter._check_and_get(parameter._data, list))

    @staticmethod
    def _sum_over_contexts(arrays: Sequence[Any]) -> None:
        """A context that `backward` did not reach holds an old gradient, which is left out."""
        leaves: list[Leaf] = [leaf for leaf in map(leaf_of, arrays) if leaf is not None]
        counted = [leaf for leaf in leaves if leaf.fresh or leaf.request == "add"] or leaves
        total, fresh = counted[0].gradient, any(leaf.fresh for leaf in leaves)
        for leaf in counted[1:]:
            total += leaf.gradient.as_in_context(total.context)
        for leaf in leaves:
            leaf.fresh = fresh
            if leaf.gradient is not total:
                total.copyto(leaf.gradient)

    def _apply(self, due: Sequence[Due]) -> None:
        updaters = self._updaters[:1] if self._updates_once else self._updaters
        with autograd.pause():
            for place, updater in enumerate(updaters):
                calls = [(i, leaves[place].gradient, arrays[place]) for i, arrays, leaves in due if leaves[place].fresh]
                if calls:
                    updater(*zip(*calls))
            for _, arrays, leaves in due:
                for copy in arrays[len(updaters) :]:
                    arrays[0].copyto(copy)
                for leaf in leaves:
                    leaf.fresh = False

    def save_states(self, fname: Path) -> None:
        """Save the optimizer and its states, such as momenta. The parameters themselves are not included."""
        states = self._updaters[0].get_states(dump_optimizer=True)
        with replacing(fname) as file:
            file.write(states)

    def load_states(self, fname: Path) -> None:
        """Continue from what `save_states` wrote, here or in MXNet. Nothing in the file is executed."""
        with reading(fname) as file:
            states = file.read()
        try:
            self._adopt(self._restored(states))
        except MXNetError as error:
            raise MXNetError(f"{local_path(fname)}: {error}") from None

    def _restored(self, states: bytes) -> list[Updater]:
        updaters = [Updater(self._optimizer) for _ in self._contexts or [None]]
        for updater in updaters:
            updater.set_states(states)
        # Counts are kept by device, and the states may come from other devices than these.
        by_device = updaters[0].optimizer._all_index_update_counts
        counts = max(by_device.values(), key=len)
        for context in self._contexts:
            by_device[context.device_id] = by_device.get(context.device_id) or dict(counts)
        return updaters
