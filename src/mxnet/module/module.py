"""The module of one Symbol."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

from glueball.core.interrupts import interrupts_held
from glueball.formats.files import Path
from mxnet.context import Context, cpu
from mxnet.io import DataDesc
from mxnet.module._checkpoints import Arrays, Given, epoch_file, load_checkpoint, save_checkpoint
from mxnet.module._inputs import as_names, check_names, described, require_arguments, reshaped, with_batch_size
from mxnet.module._optimization import Optimization
from mxnet.module._parameters import HostParameters, warn_of_unused
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule, NotReadyError
from mxnet.module.executor_group import DataParallelExecutorGroup


def _shaped_like(descriptions: Sequence[DataDesc], parts: Sequence[Sequence[Any]]) -> list[DataDesc]:
    """The descriptions with the shapes of a batch, which comes whole or in one part for each context."""
    found = []
    for one, arrays in zip(descriptions, zip(*parts)):
        one = one if one.shape == arrays[0].shape else reshaped(one, arrays[0].shape)
        if len(arrays) > 1 and (axis := DataDesc.get_batch_axis(one.layout)) >= 0:
            one = with_batch_size(one, sum(array.shape[axis] for array in arrays))
        found.append(one)
    return found


class Module(BaseModule):
    """Trains and runs a Symbol. Arguments that are not data, labels or states are its parameters.

    With several contexts, each gets a part of the batch, in proportion to `work_load_list`. `fixed_param_names` are
    not trained. `state_names` are inputs that `set_states` fills and that persist from batch to batch.
    """

    def __init__(
        self,
        symbol: Any,
        data_names: Any = ("data",),
        label_names: Any = ("softmax_label",),
        logger: Any = logging,
        context: Any = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Any = None,
        state_names: Any = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        self._context = [cpu()] if context is None else [context] if isinstance(context, Context) else list(context)
        self._work_load_list = list(work_load_list or [1] * len(self._context))
        if not self._context or len(self._work_load_list) != len(self._context):
            raise ValueError(f"there are {len(self._work_load_list)} work loads for {len(self._context)} contexts")
        self._symbol, self._group2ctxs, self._compression_params = symbol, group2ctxs, compression_params
        self._data_names, self._label_names = as_names(data_names), as_names(label_names)
        self._state_names, self._fixed_param_names = as_names(state_names), as_names(fixed_param_names)

        arguments = symbol.list_arguments()
        require_arguments(self._data_names, arguments, "data_names")
        require_arguments(self._state_names, arguments, "state_names")
        require_arguments(self._fixed_param_names, arguments, "fixed_param_names")
        if unknown := [name for name in self._label_names if name not in arguments]:
            warnings.warn(f"label_names has {unknown}, which the symbol does not take", stacklevel=2)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()

        self._host = HostParameters()
        self._exec_group: Any = None
        self._optimization: Any = None
        self._grad_req: Any = None
        self._preload_opt_states: Path | None = None
        self._bound_labels: list[DataDesc] = []  # remembered while batches come without labels

    @staticmethod
    def load(prefix: Path, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> "Module":
        """The module of a checkpoint, still to be bound. Optimizer states are read by `init_optimizer`."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._arg_params, module._aux_params, module.params_initialized = arg_params, aux_params, True
        module._preload_opt_states = epoch_file(prefix, epoch, "states") if load_optimizer_states else None
        return module

    def save_checkpoint(
        self, prefix: Path, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write `prefix-symbol.json`, `prefix-<epoch>.params` and, if asked, `prefix-<epoch>.states`."""
        if save_optimizer_states:
            self._require(optimizer=True)
        with interrupts_held():
            save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
            if save_optimizer_states:
                self.save_optimizer_states(epoch_file(prefix, epoch, "states"))

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require(params=False)
        return self._exec_group.data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require(params=False)
        return self._exec_group.label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        self._require(params=False)
        return self._exec_group.get_output_shapes()

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        if self._keeps_binding(force_rebind, for_training, inputs_need_grad):
            return
        if shared_module is not None:
            if not isinstance(shared_module, Module):
                raise TypeError(f"shared_module must be a Module, not {type(shared_module).__name__}")
            shared_module._require()
        data, labels = described(data_shapes), described(label_shapes)
        check_names(data, self._data_names, labels, self._label_names)
        group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            data,
            labels,
            self._param_names,
            for_training,
            inputs_need_grad,
            shared_module and shared_module._exec_group,
            self.logger,
            self._fixed_param_names,
            grad_req,
            self._state_names,
            self._group2ctxs,
        )
        if shared_module is not None:
            self._host, self.params_initialized = shared_module._host, True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)
        elif self.params_initialized:
            self.get_params()  # the old executors may hold newer values
            self._host.restore(group)
        self._exec_group, self._grad_req, self._bound_labels = group, grad_req, labels
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Take inputs of other shapes from now on. `forward` does this by itself."""
        self._require(params=False)
        data, labels = described(data_shapes), described(label_shapes)
        check_names(data, self._data_names, labels, self._label_names)
        self._exec_group.reshape(data, labels)
        self._bound_labels = labels or self._bound_labels

    def get_params(self) -> tuple[Arrays, Arrays]:
        if not self.params_initialized:
            raise NotReadyError("the module's parameters have no values; call init_params or set_params first")
        if self._host.stale:
            self._sync_params_from_devices()
        return self._host.args, self._host.aux

    def _sync_params_from_devices(self) -> None:
        self._host.refresh(self._exec_group)

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self._keeps_params(force_init):
            return
        self._require(params=False)
        self._host.initialize(self._exec_group, initializer, arg_params, aux_params, allow_missing)
        self.params_initialized = True
        if self._optimization and arg_params is not self._host.args:
            self._optimization.notice_new_values()
        if not allow_extra and arg_params is not self._host.args:
            warn_of_unused({*self._exec_group.arg_names, *self._aux_names}, arg_params, aux_params)

    def set_params(
        self,
        arg_params: Given,
        aux_params: Given,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        if not allow_missing:
            super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)
        elif not self._keeps_params(force_init):
            # A misspelt name would pass for one missing and one extra, so here an extra one is an error.
            self._require(params=False)
            self._exec_group.set_params(arg_params, aux_params, allow_extra)
            self.params_initialized = self._host.stale = True
            if self._optimization:
                self._optimization.notice_new_values()

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if self._keeps_optimizer(force_init):
            return
        if not isinstance(optimizer, str) and optimizer_params and optimizer_params != DEFAULT_OPTIMIZER_PARAMS:
            warnings.warn("optimizer_params are not applied to an Optimizer, only to a name", stacklevel=2)
        optimization = Optimization(self._exec_group, kvstore, optimizer, optimizer_params, self._compression_params)
        self._host.stale |= optimization.sums_gradients  # the executors now have rank 0's values
        if self._preload_opt_states is not None:
            optimization.load(self._preload_opt_states)
        self._optimization, self._preload_opt_states, self.optimizer_initialized = optimization, None, True

    def borrow_optimizer(self, shared_module: "Module") -> None:
        """Use another module's optimizer, and its states."""
        shared_module._require(optimizer=True)
        self._optimization, self.optimizer_initialized = shared_module._optimization, True

    def save_optimizer_states(self, fname: Path) -> None:
        """Save the states, such as momenta. As in MXNet, the optimizer's settings and counts are not included."""
        self._require(optimizer=True)
        self._optimization.save(fname)

    def load_optimizer_states(self, fname: Path) -> None:
        """Continue from what `save_optimizer_states` wrote, here or in MXNet. Nothing in the file is executed."""
        self._require(optimizer=True)
        self._optimization.load(fname)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs of a batch of any shape, or of a list with one batch for each context."""
        self._require()
        is_train = self.for_training if is_train is None else is_train
        self._follow(data_batch if isinstance(data_batch, list) else [data_batch], is_train)
        if isinstance(data_batch, list) and len(data_batch) != len(self._context):
            raise ValueError(f"there are {len(data_batch)} batches for {len(self._context)} contexts")
        self._exec_group.forward(data_batch, is_train)
        self._host.stale |= bool(is_train and self._aux_names)

    def _follow(self, parts: list[Any], is_train: bool) -> None:
        """Reshape to the batch, if it differs from the last."""
        group, first = self._exec_group, parts[0]
        if not isinstance(getattr(first, "data", None), (list, tuple)):
            raise TypeError(f"forward takes a DataBatch, whose data is a list of arrays, not {type(first).__name__}")
        if len(first.data) < len(group.data_names):
            raise ValueError(f"the batch has {len(first.data)} arrays for the data {group.data_names}")
        data = _shaped_like(group.data_shapes, [part.data for part in parts])
        if getattr(first, "label", None):
            if is_train and not self._bound_labels:  # or it would learn from labels of 0
                self._bound_labels = [DataDesc(name, (), x.dtype) for name, x in zip(self._label_names, first.label)]
            labels = _shaped_like(self._bound_labels, [part.label for part in parts])
        elif data == group.data_shapes:
            return
        else:
            labels = self._labels_for(data)
        if data != group.data_shapes or labels != (group.label_shapes or []):
            group.reshape(data, labels)

    def _labels_for(self, data: list[DataDesc]) -> list[DataDesc]:
        """Labels follow a new batch size. After any other change of the data, their shapes are left to inference."""
        group, axis = self._exec_group, self._exec_group.data_layouts[0]
        if not 0 <= axis < len(data[0].shape):
            return []
        size, labels = data[0].shape[axis], group.label_shapes or []
        resized = [with_batch_size(one, size) for one in group.data_shapes]
        follows = data == resized and all(one == with_batch_size(one, group.batch_size) for one in labels)
        return [with_batch_size(one, size) for one in labels] if follows else []

    def backward(self, out_grads: Any = None) -> None:
        self._require()
        self._exec_group.backward(out_grads)
        self._host.stale |= bool(self._aux_names)

    def update(self) -> None:
        self._require(optimizer=True)
        self._host.stale = True
        self._optimization.step(self._exec_group)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require()
        return self._exec_group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require()
        return self._exec_group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`, arranged like `get_outputs`."""
        self._require()
        return self._exec_group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._require()
        self._exec_group.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require(params=False)
        self._exec_group.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require(params=False)
        self._exec_group.install_monitor(mon)

    # Training scripts reach for these private names of MXNet's.

    @property
    def _arg_params(self) -> Arrays:
        return self._host.args

    @_arg_params.setter
    def _arg_params(self, arrays: Arrays) -> None:
        self._host.args = arrays

    @property
    def _aux_params(self) -> Arrays:
        return self._host.aux

    @_aux_params.setter
    def _aux_params(self, arrays: Arrays) -> None:
        self._host.aux = arrays

    @property
    def _params_dirty(self) -> bool:
        return self._host.stale

    @_params_dirty.setter
    def _params_dirty(self, stale: bool) -> None:
        self._host.stale = stale

    @property
    def _updater(self) -> Any:
        return self._optimization and self._optimization._updater

    @property
    def _optimizer(self) -> Any:
        return self._updater and self._updater.optimizer

    @property
    def _kvstore(self) -> Any:
        """The store that sums the gradients, if one does."""
        return self._optimization.replicas.store if self._optimization and self._optimization.replicas else None

    @property
    def _total_exec_bytes(self) -> int:
        """The memory that the executors hold between runs."""
        executors = self._exec_group.execs if self.binded else ()
        arrays = (x for e in executors for x in (*e.arg_arrays, *e.grad_arrays, *e.aux_arrays, *e.outputs))
        return sum(array._data.nbytes for array in arrays if array is not None)
