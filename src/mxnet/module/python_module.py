"""Modules whose computation is Python code."""

import logging
from collections.abc import Callable
from typing import Any

from mxnet import ndarray
from mxnet.module._checkpoints import Arrays, Given
from mxnet.module._inputs import as_names, check_names, described
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from mxnet.ndarray import NDArray


class PythonModule(BaseModule):
    """A module without parameters. A subclass defines `_compute_output_shapes` and the computation."""

    def __init__(self, data_names: Any, label_names: Any, output_names: Any, logger: Any = logging) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = as_names(data_names), as_names(output_names)
        self._label_names = None if label_names is None else as_names(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> Any:
        return self._data_names

    @property
    def output_names(self) -> Any:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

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
        if grad_req != "write" or shared_module is not None:
            raise ValueError("a PythonModule only writes its gradients, and has no parameters to share")
        data, labels = described(data_shapes), described(label_shapes)
        check_names(data, self._data_names, labels, self._label_names or ())
        self._data_shapes, self._label_shapes = data, labels or None
        self._output_shapes = self._compute_output_shapes()
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def _compute_output_shapes(self) -> Any:
        """A `(name, shape)` pair for each output, given `_data_shapes` and `_label_shapes`."""
        self._undefined("_compute_output_shapes")

    def get_params(self) -> tuple[Arrays, Arrays]:
        return {}, {}

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """There are no parameters to fill."""
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """There are no parameters to optimize."""
        self.optimizer_initialized = True

    def update(self) -> None:
        """There are no parameters to update."""

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Count the outputs, if the module was bound with labels."""
        if self._label_shapes is not None:
            whole = [ndarray.concatenate(list(parts)) for parts in zip(*labels)] if pre_sliced else labels
            eval_metric.update(whole, self.get_outputs())


class PythonLossModule(PythonModule):
    """The last link of a chain. It passes the scores on, and `grad_func(scores, labels)` gives their gradient."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Any = ("data",),
        label_names: Any = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        if len(self._data_names) != 1 or len(self._label_names or ()) != 1:
            raise ValueError(f"a loss takes one data and one label, not {self._data_names} and {self._label_names}")
        if grad_func is not None and not callable(grad_func):
            raise TypeError(f"grad_func must be a function, not {type(grad_func).__name__}")
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0].shape)]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None:
            raise ValueError("a loss is the end of a network, so it takes no out_grads")
        if not self.for_training:
            raise ValueError("backward needs a module that was bound with for_training=True")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad`. A subclass may define this instead of passing `grad_func`."""
        if self._grad_func is None:
            self._undefined("_backward_impl, and was given no grad_func")
        gradient = self._grad_func(self._scores, self._labels)
        if not isinstance(gradient, NDArray):
            gradient = ndarray.array(gradient, self._scores.context, self._scores.dtype)
        self._scores_grad = gradient

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]

    def install_monitor(self, mon: Any) -> None:
        """There is no executor to watch."""
