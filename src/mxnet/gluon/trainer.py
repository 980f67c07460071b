"""Applying an optimizer to a network's parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glueball.core.interrupts import interrupts_held
from glueball.formats.files import Path, local_path, reading, replacing
from glueball.runtime import postponed
from glueball.runtime.state import state
from glueball.runtime.tape import Leaf, leaf_of
from mxnet import autograd
from mxnet.base import MXNetError
from mxnet.gluon.parameter import Parameter
from mxnet.kvstore._arguments import Groups
from mxnet.kvstore._replicas import Replicas, is_idle, store_for, updates_on
from mxnet.kvstore._sums import copy_into, zeros_like
from mxnet.kvstore._synchronous import DistributedStore
from mxnet.optimizer import Optimizer, Updater, create

__all__ = ["Trainer"]

# A parameter's index, its array on each context, and their variables on the tape.
Due = tuple[int, Sequence[Any], Sequence[Any]]


class StepTakenError(UserWarning, AssertionError):
    """The gradients were used up by `step`. Programs catch either base."""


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

    `optimizer` is an `Optimizer`, or a name to create one by with `optimizer_params`. `kvstore` is a store or its
    name. It sums the gradients of a parameter's copies on several contexts, and with "dist_sync" on several workers;
    with None, each copy follows its own. The sum is applied once and the result copied, unless
    `update_on_kvstore=False` has each context apply it. `compression_params` go to `set_gradient_compression`.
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
        self._params = _distinct_parameters(params)
        self._param2idx = {parameter.name: index for index, parameter in enumerate(self._params)}
        self._contexts = self._check_contexts()
        if update_on_kvstore and kvstore is None:
            raise ValueError("update_on_kvstore=True needs a kvstore")
        self._store = store_for(kvstore, compression_params)
        self._kvstore_params = {"kvstore": kvstore, "update_on_kvstore": update_on_kvstore}
        self._replicas: Any = None  # made by `_init_kvstore`, if the store has work to do
        self._kvstore: Any = None
        self._update_on_kvstore: bool | None = None
        self._kv_initialized = self._updates_once = self._has_stepped = False
        self._indices = {parameter: index for index, parameter in enumerate(self._params)}
        self._unshared = dict(self._indices)

        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, param_dict=dict(enumerate(self._params)), **(optimizer_params or {}))
        elif optimizer_params:
            raise ValueError("optimizer_params go with an optimizer's name, not with an Optimizer")
        self._adopt([Updater(optimizer) for _ in self._contexts or [None]])
        self._scale = optimizer.rescale_grad
        self._amp_loss_scaler: Any = None  # set by `amp.init_trainer`
        for parameter in self._params:
            parameter._set_trainer(self)
        if isinstance(self._store, DistributedStore):  # now, so that even the first gradients are of rank 0's weights
            self._init_kvstore()

    def _adopt(self, updaters: list[Updater]) -> None:
        self._updaters, self._optimizer = updaters, updaters[0].optimizer
        self._optimizer.param_dict = dict(enumerate(self._params))
        for updater in updaters:
            updater.optimizer = self._optimizer
        if self._replicas:
            self._replicas.use(updaters[0])

    def _init_kvstore(self) -> None:
        """Start to use the store, or go on with it after the parameters were replaced."""
        has_tables = any(parameter._stype != "default" for parameter in self._params)
        is_needed = not is_idle(self._kvstore_params["kvstore"], self._store, len(self._contexts))
        if self._replicas is None and self._store is not None and (is_needed or has_tables):
            asked = self._kvstore_params["update_on_kvstore"]
            has_rows = any(parameter._grad_stype != "default" for parameter in self._params)
            self._update_on_kvstore = updates_on(self._store, asked, has_rows and not has_tables)
            # Copying a table to the other contexts would cost more than updating some of its rows on each.
            self._updates_once = self._update_on_kvstore and (bool(asked) or not has_rows)
            self._replicas = Replicas(self._store, self._update_on_kvstore)
            self._replicas.use(self._updaters[0])
        if self._replicas:
            self._kvstore = self._store
            self._init_params()
        self._kv_initialized = True

    @property
    def _params_to_init(self) -> list[Parameter]:
        return list(self._unshared) if self._replicas or not self._kv_initialized else []

    def _init_params(self) -> None:
        """Share the parameters that have got their arrays since the last call."""
        ready = [parameter for parameter in self._unshared if parameter._data is not None]
        if ready and self._replicas:
            self._replicas.share({self._indices[parameter]: parameter._data for parameter in ready})
            for parameter in ready:
                del self._unshared[parameter]

    def _notice_new_values(self, parameter: Parameter) -> None:
        """A parameter calls this when anything but an update has given it values."""
        if self._replicas is None or parameter not in self._indices:
            return
        if parameter not in self._unshared:
            self._replicas.rewritten.add(self._indices[parameter])
            if not self._replicas.spans_job:
                self._kvstore, self._kv_initialized = None, False
        elif self._replicas.spans_job:
            self._init_params()
        else:
            self._kv_initialized = False

    def _weights_of(self, index: Any) -> list[Any]:
        return self._params[index]._data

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
        """The optimizer. `load_states` replaces it with the saved one."""
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The rate now, before any parameter's `lr_mult`."""
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. It is refused if a scheduler decides it."""
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """`allreduce_grads`, then `update`. Call it after `backward`, outside `autograd.record()`."""
        due = self._due(ignore_stale_grad)  # first, so that a refused step changes nothing
        self._rescale(batch_size)
        if self._replicas and self._replicas.delegates:
            self._delegate()
        else:
            self._allreduce_grads()
            self._apply(self._due(True) if self._replicas else due)  # other workers may have reached more
        self._has_stepped = True

    def allreduce_grads(self) -> None:
        """Give each context the sum of all contexts' and workers' gradients. Follow it with `update`, not `step`."""
        self._check_half_step("allreduce_grads")
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Apply the gradients, divided by `batch_size`. Workers that give different sizes all use their mean.

        A gradient that no `backward` has written since the last update is an error; with `ignore_stale_grad`, its
        parameter is left as it is.
        """
        self._check_half_step("update", may_be_stale=ignore_stale_grad)
        self._rescale(batch_size)
        self._update(ignore_stale_grad)

    def _rescale(self, batch_size: float) -> None:
        if not self._kv_initialized:
            self._init_kvstore()
        if self._replicas:
            total, workers = self._replicas.tally([batch_size, 1])
            batch_size = total / workers
        self._optimizer.rescale_grad = self._scale / batch_size

    def _check_half_step(self, method: str, may_be_stale: bool = False) -> None:
        has_fresh = bool(self._due(True))
        if not self._kv_initialized:
            self._init_kvstore()
        if self._replicas and self._replicas.delegates:
            raise AssertionError(f"{method} cannot be called by itself when the kvstore applies the updates; use step")
        is_alone = self._update_on_kvstore and not self._replicas.spans_job  # other workers may have gradients
        if is_alone and self._has_stepped and not (has_fresh or may_be_stale):
            raise StepTakenError(f"the gradients are stale: step has summed and applied them, so {method} cannot")
        self._has_stepped = self._has_stepped and not has_fresh

    def _update(self, ignore_stale_grad: bool = False) -> None:
        self._apply(self._due(ignore_stale_grad))

    def _due(self, ignore_stale_grad: bool) -> list[Due]:
        if postponed.tasks and len(self._contexts) > 1:
            postponed.require_ready()
        due: list[Due] = []
        is_plain = len(self._contexts) == 1 and state.recorder is None
        for index, parameter in enumerate(self._params):
            if parameter._grad_req == "null":
                continue
            arrays = parameter._data
            if is_plain and arrays and len(arrays) == 1:  # the usual case, without a call for each parameter
                entry = arrays[0]._entry
                if entry is not None and type(leaf := entry[0]) is Leaf and leaf.fresh:
                    due.append((index, arrays, (leaf,)))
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
            self._updaters, self._kv_initialized = self._restored(states), False
            if self._replicas and not self._replicas.delegates:
                self._replicas.use(self._updaters[0])
        return due

    def _gradients_to_send(self) -> Groups:
        """A context that `backward` did not reach holds an old gradient, and sends zeros instead."""
        leaves = {index: self._leaves_of(index) for index in range(len(self._params))}
        sends_all = self._replicas.waits_unseen
        fresh = {index for index, own in leaves.items() if any(sends_all or leaf.fresh for leaf in own)}
        return {
            index: [x.gradient if x.fresh or x.request == "add" else zeros_like(x.gradient) for x in leaves[index]]
            for index in self._replicas.begin_step(fresh, self._weights_of)
        }

    def _leaves_of(self, index: Any) -> list[Any]:
        return list(filter(None, map(leaf_of, self._weights_of(index) or ())))

    def _allreduce_grads(self) -> None:
        if self._replicas is None:
            return
        with autograd.pause():
            fresh = self._gradients_to_send()
            # If no backward has run at all, the program has filled the gradients itself.
            gradients = fresh or {at: one._grad for at, one in enumerate(self._params) if one._grad}
            for index, total in self._replicas.totals(gradients).items():
                for leaf in self._leaves_of(index):
                    copy_into(total, [leaf.gradient])
                    leaf.fresh = bool(fresh)

    def _delegate(self) -> None:
        with autograd.pause():
            gradients = self._gradients_to_send()
            if not self._overflows(x for group in gradients.values() for x in group):
                self._replicas.delegate(gradients, self._weights_of)
        for index in gradients:
            for leaf in self._leaves_of(index):
                leaf.fresh = False

    def _overflows(self, gradients: Iterable[Any]) -> bool:
        return self._amp_loss_scaler is not None and self._amp_loss_scaler.rejects(list(gradients))

    def _apply(self, due: Sequence[Due]) -> None:
        if not self._overflows(leaf.gradient for _, _, leaves in due for leaf in leaves if leaf.fresh):
            if len(self._contexts) > 1:
                with interrupts_held():  # or the contexts' weights would differ from then on
                    self._run_updaters(due)
            else:
                self._run_updaters(due)
        for _, _, leaves in due:
            for leaf in leaves:
                leaf.fresh = False

    def _run_updaters(self, due: Sequence[Due]) -> None:
        updaters = self._updaters[:1] if self._updates_once else self._updaters
        with autograd.pause():
            for place, updater in enumerate(updaters):
                calls = [(i, leaves[place].gradient, arrays[place]) for i, arrays, leaves in due if leaves[place].fresh]
                if calls:
                    updater(*zip(*calls))
            for _, (updated, *others), _ in due if len(self._contexts) > len(updaters) else ():
                copy_into(updated, others)

    def save_states(self, fname: Path) -> None:
        """Save the optimizer and its states, such as momenta. The parameters themselves are not included."""
        if self._delegates():
            self._store.save_optimizer_states(fname, dump_optimizer=True)
            return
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
        if self._delegates():
            self._store.load_optimizer_states(fname)

    def _delegates(self) -> bool:
        if not self._kv_initialized:
            self._init_kvstore()
        return bool(self._replicas and self._replicas.delegates)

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
