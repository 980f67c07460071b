"""A chain of modules."""

import copy
import logging
from typing import Any, NamedTuple, Self

from mxnet.io import DataBatch, DataDesc
from mxnet.module._checkpoints import Arrays, Given
from mxnet.module._parameters import warn_of_unused
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from mxnet.symbol.inference import listed


class _Wiring(NamedTuple):
    take_labels: bool
    auto_wiring: bool


class SequentialModule(BaseModule):
    """Each module's outputs are the next one's data."""

    META_TAKE_LABELS, META_AUTO_WIRING = _Wiring._fields

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._wirings: list[_Wiring] = []
        self._label_shapes: Any = None

    def add(self, module: BaseModule, *, take_labels: bool = False, auto_wiring: bool = False) -> Self:
        """Append a module. With `auto_wiring`, it takes the previous outputs in order, whatever their names."""
        self._modules.append(module)
        self._wirings.append(_Wiring(take_labels, auto_wiring))
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def data_names(self) -> Any:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> Any:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Any:
        self._require(params=False)
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Any:
        self._require(params=False)
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        self._require(params=False)
        return self._modules[-1].output_shapes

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
            raise ValueError("a SequentialModule cannot share another module's parameters")
        if not self._modules:
            raise ValueError("the SequentialModule is empty; add modules before binding it")
        for position, (module, wiring) in enumerate(zip(self._modules, self._wirings)):
            if wiring.auto_wiring:
                if len(module.data_names) != len(data_shapes):
                    raise ValueError(f"module {position} takes {module.data_names}, but gets {len(data_shapes)} arrays")
                data_shapes = [DataDesc(name, shape) for name, (_, shape) in zip(module.data_names, data_shapes)]
            module.bind(
                data_shapes=data_shapes,
                label_shapes=label_shapes if wiring.take_labels else None,
                for_training=for_training,
                inputs_need_grad=inputs_need_grad or (for_training and position > 0),
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            data_shapes = module.output_shapes
        self._label_shapes = label_shapes if any(wiring.take_labels for wiring in self._wirings) else None
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def get_params(self) -> tuple[Arrays, Arrays]:
        self._require()
        return self._gathered_params()

    def _gathered_params(self) -> tuple[Arrays, Arrays]:
        gathered: tuple[Arrays, Arrays] = {}, {}
        for module in self._modules:
            for everyones, own in zip(gathered, module.get_params()):
                if repeated := sorted(everyones.keys() & own.keys()):
                    raise ValueError(f"two of the modules have parameters named {listed(repeated)}")
                everyones.update(own)
        return gathered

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
        for module in self._modules:
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra=True)
        args, aux = self._gathered_params()
        self.params_initialized = True
        if not allow_extra:
            warn_of_unused({*args, *aux}, arg_params, aux_params)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if self._keeps_optimizer(force_init):
            return
        for module in self._modules:
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require()
        self._modules[0].forward(data_batch, is_train=is_train)
        for previous, module in zip(self._modules, self._modules[1:]):
            batch = copy.copy(data_batch) if isinstance(data_batch, DataBatch) else DataBatch(None)
            batch.data, batch.label = previous.get_outputs(), getattr(data_batch, "label", None)
            batch.provide_data = [DataDesc(name, x.shape, x.dtype) for name, x in zip(module.data_names, batch.data)]
            module.forward(batch, is_train=is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require()
        for module in self._modules[:0:-1]:
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._modules[0].backward(out_grads)

    def update(self) -> None:
        self._require(optimizer=True)
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require()
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require()
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Count the outputs of each module that was added with `take_labels`."""
        self._require()
        for module, wiring in zip(self._modules, self._wirings):
            if wiring.take_labels:
                module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require(params=False)
        for module in self._modules:
            module.install_monitor(mon)
