"""One set of parameters under several graphs, such as a recurrent network unrolled to several lengths."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.core.interrupts import interrupts_held
from glueball.formats.files import Path, local_path
from mxnet import ndarray
from mxnet import symbol as symbols
from mxnet.module._checkpoints import Arrays, Given, epoch_file, load_params, save_checkpoint
from mxnet.module._inputs import reshaped
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from mxnet.module.module import Module
from mxnet.name import NameManager


def _graph_file(prefix: Path, key: Hashable) -> str:
    return f"{local_path(prefix)}-{key}-symbol.json"


class BucketingModule(BaseModule):
    """`sym_gen(key)` gives `(symbol, data_names, label_names)`, and a batch's `bucket_key` picks the graph.

    The graph of `default_bucket_key` must use every parameter. The other arguments are those of `Module`.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], Any],
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        context: Any = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Any = None,
        state_names: Any = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if sym_gen is None or default_bucket_key is None:
            raise ValueError("a BucketingModule needs sym_gen and default_bucket_key")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._options = {
            "logger": logger,
            "context": context,
            "work_load_list": work_load_list,
            "fixed_param_names": fixed_param_names,
            "state_names": state_names,
            "group2ctxs": group2ctxs,
            "compression_params": compression_params,
        }
        self._buckets: dict[Hashable, Module] = {}
        self._curr_bucket_key: Hashable = default_bucket_key
        self._curr_module = self._last_run = self._add_bucket(default_bucket_key)
        self._grad_req: Any = None
        self._monitor: Any = None

    def _add_bucket(self, key: Hashable, symbol: Any = None) -> Module:
        with NameManager():  # layers without names must get the same ones in every bucket
            generated, data_names, label_names = self._sym_gen(key)
        symbol = generated if symbol is None else symbol
        options = dict(self._options)
        if key != self._default_bucket_key and options["fixed_param_names"]:  # a bucket may use only some
            options["fixed_param_names"] = {*options["fixed_param_names"]} & {*symbol.list_arguments()}
        self._buckets[key] = Module(symbol, data_names, label_names, **options)
        return self._buckets[key]

    @property
    def _default(self) -> Module:
        """The owner of the parameters and the optimizer."""
        return self._buckets[self._default_bucket_key]

    @property
    def data_names(self) -> Any:
        return self._curr_module.data_names

    @property
    def output_names(self) -> Any:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> Any:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._curr_module.output_shapes

    @property
    def symbol(self) -> Any:
        """The current bucket's graph."""
        return self._curr_module.symbol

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
        """Bind the default bucket. The others are bound when a batch first asks for them."""
        if self._keeps_binding(force_rebind, for_training, inputs_need_grad):
            return
        shared = shared_module._default if isinstance(shared_module, BucketingModule) else shared_module
        default = self._default
        default.bind(data_shapes, label_shapes, for_training, inputs_need_grad, force_rebind, shared, grad_req)
        for module in self._buckets.values():
            module.binded = module is default
        self._curr_module, self._curr_bucket_key, self._grad_req = default, self._default_bucket_key, grad_req
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        self.params_initialized, self.optimizer_initialized = default.params_initialized, default.optimizer_initialized

    def switch_bucket(self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None) -> None:
        """Make a bucket the current one, binding it to these shapes if it is new."""
        self._curr_module, self._curr_bucket_key = self._bound(bucket_key, data_shapes, label_shapes), bucket_key

    def _bound(self, key: Hashable, data_shapes: Any, label_shapes: Any) -> Module:
        self._require(params=False)
        module = self._buckets.get(key) or self._add_bucket(key)
        if not module.binded:
            modes = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *modes, shared_module=self._default, grad_req=self._grad_req)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
        return module

    def _bucket_of(self, data_batch: Any) -> tuple[Hashable, Any, Any]:
        """A batch's key and shapes. What it does not say is as in the default bucket."""
        self._require()
        batch = data_batch[0] if isinstance(data_batch, list) else data_batch

        def shapes(kind: str, usual: Any) -> Any:
            if given := getattr(batch, f"provide_{kind}", None):
                return given
            return [reshaped(one, array.shape) for one, array in zip(usual or (), getattr(batch, kind, None) or ())]

        key = getattr(batch, "bucket_key", None)
        data, labels = shapes("data", self._default.data_shapes), shapes("label", self._default.label_shapes)
        return self._default_bucket_key if key is None else key, data, labels

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Bind the batch's bucket, without making it the current one."""
        self._bound(*self._bucket_of(data_batch)).prepare(data_batch, sparse_row_id_fn)

    def get_params(self) -> tuple[Arrays, Arrays]:
        return self._default.get_params()

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._default.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = True

    def set_params(
        self,
        arg_params: Given,
        aux_params: Given,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        self._default.set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self.switch_bucket(*self._bucket_of(data_batch))
        if self._last_run is not self._curr_module and self._last_run.binded:
            self._last_run._exec_group.release()
        self._last_run = self._curr_module
        self._curr_module.forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._curr_module.backward(out_grads)

    def update(self) -> None:
        self._curr_module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`, which all buckets share."""
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require(params=False)
        self._monitor = mon
        for module in self._buckets.values():
            if module.binded:
                module.install_monitor(mon)

    def save_checkpoint(
        self, prefix: Path, epoch: int, remove_amp_cast: bool = False, save_optimizer_states: bool = False
    ) -> None:
        """Write the parameters, `prefix-<key>-symbol.json` for each bucket so far, and the keys in `prefix.buckets`."""
        self._require(optimizer=save_optimizer_states)
        keys = np.array(list(self._buckets), dtype=object)
        if not all(isinstance(number, (int, np.integer)) for number in keys.flat):
            raise ValueError(f"a checkpoint's bucket keys are integers or tuples of one length, not {keys.tolist()}")
        with interrupts_held():
            for key, module in self._buckets.items():
                module.symbol.save(_graph_file(prefix, key), remove_amp_cast)
            ndarray.save(f"{local_path(prefix)}.buckets", ndarray.array(keys.astype(np.int32), dtype=np.int32))
            save_checkpoint(prefix, epoch, None, *self.get_params())
            if save_optimizer_states:
                self._default.save_optimizer_states(epoch_file(prefix, epoch, "states"))

    @staticmethod
    def load(
        prefix: Path,
        epoch: int,
        sym_gen: Any = None,
        default_bucket_key: Hashable = None,
        load_optimizer_states: bool = False,
        **kwargs: Any,
    ) -> "BucketingModule":
        """The module of a checkpoint, still to be bound. `sym_gen` names the inputs, and builds further buckets."""
        stored = ndarray.load(f"{local_path(prefix)}.buckets")[0].asnumpy().astype(int).tolist()
        keys = [tuple(key) if isinstance(key, list) else key for key in stored]
        graphs = {key: symbols.load(_graph_file(prefix, key)) for key in keys}
        module = BucketingModule.load_dict(graphs, sym_gen, default_bucket_key, *load_params(prefix, epoch), **kwargs)
        module._default._preload_opt_states = epoch_file(prefix, epoch, "states") if load_optimizer_states else None
        return module

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Any] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Hashable = None,
        arg_params: Given = None,
        aux_params: Given = None,
        **kwargs: Any,
    ) -> "BucketingModule":
        """`load`, from a symbol for each key and from dicts of parameters."""
        if sym_dict is None or arg_params is None:
            raise ValueError("load_dict needs sym_dict and arg_params")
        module = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        for key, symbol in sym_dict.items():
            module._add_bucket(key, symbol)
        default = module._curr_module = module._last_run = module._default
        default._arg_params = {name: array.copy() for name, array in arg_params.items()}
        default._aux_params = {name: array.copy() for name, array in (aux_params or {}).items()}
        default.params_initialized = module.params_initialized = True
        return module
