"""What all modules have in common: the loops of training, scoring and prediction."""

import itertools
import logging
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from glueball.formats.files import Path
from mxnet import metric, ndarray
from mxnet.base import MXNetError, _as_list
from mxnet.initializer import Uniform
from mxnet.io import DataBatch
from mxnet.module._checkpoints import Arrays, Given, read_params, write_params
from mxnet.ndarray import NDArray

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


class BatchEndParam(NamedTuple):
    """What a callback gets after a batch. `locals` holds the variables of the loop, among them `self`."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: dict[str, Any] | None


class NotReadyError(MXNetError, AssertionError):
    """A call came before one that it needs. MXNet asserts there, so programs catch `AssertionError`."""


def _each(callbacks: Any) -> list[Any]:
    return [] if callbacks is None else _as_list(callbacks)


def _as_metric(given: Any) -> Any:
    return given if isinstance(given, metric.EvalMetric) else metric.create(given)


def without_padding(arrays: list[NDArray], batch: Any) -> list[NDArray]:
    """Copies of the rows that belong to real examples."""
    padding = getattr(batch, "pad", None)
    return [(array[: array.shape[0] - padding] if padding else array).copy() for array in arrays]


class BaseModule:
    """A computation with parameters. `bind`, `init_params` and `init_optimizer` prepare it, in that order.

    A subclass supplies the single steps; `fit`, `score` and `predict` are loops over them.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None

    def _require(self, params: bool = True, optimizer: bool = False) -> None:
        if not self.binded:
            raise NotReadyError("the module is not bound; call bind first")
        if params and not self.params_initialized:
            raise NotReadyError("the module's parameters have no values; call init_params or set_params first")
        if optimizer and not self.optimizer_initialized:
            raise NotReadyError("the module has no optimizer; call init_optimizer first")

    def _keeps_binding(self, force_rebind: bool, for_training: bool, inputs_need_grad: bool) -> bool:
        """Checks the arguments of `bind`, and says whether it has nothing to do."""
        if self.binded and not force_rebind:
            self.logger.warning("The module is bound already and stays so; pass force_rebind=True to bind it again")
            return True
        if inputs_need_grad and not for_training:
            raise ValueError("inputs_need_grad=True needs for_training=True")
        return False

    def _keeps_params(self, force_init: bool) -> bool:
        if keeps := self.params_initialized and not force_init:
            warnings.warn(
                "the parameters keep the values they have; pass force_init=True to replace them", stacklevel=3
            )
        return keeps

    def _keeps_optimizer(self, force_init: bool) -> bool:
        self._require()
        if keeps := self.optimizer_initialized and not force_init:
            self.logger.warning("The module keeps its optimizer; pass force_init=True to replace it")
        return keeps

    def forward_backward(self, data_batch: Any) -> None:
        """`forward` in training mode, then `backward`."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def _measure(self, eval_metric: Any, batch: Any) -> None:
        if isinstance(batch, list):  # one batch for each context
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _inferred(self, eval_data: Any, num_batch: int | None, reset: bool, sparse_row_id_fn: Any) -> Iterator[Any]:
        """Each batch, once the module has run on it."""
        self._require()
        if reset:
            eval_data.reset()
        for batch in itertools.islice(eval_data, None if num_batch is None or num_batch < 0 else int(num_batch)):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """The metric's names and values over an iterator. As in MXNet, a last batch's padding is counted too."""
        eval_metric = _as_metric(eval_metric)
        eval_metric.reset()
        nbatch = 0
        for eval_batch in self._inferred(eval_data, num_batch, reset, sparse_row_id_fn):
            self._measure(eval_metric, eval_batch)
            for callback in _each(batch_end_callback):
                callback(BatchEndParam(epoch, nbatch, eval_metric, locals()))
            nbatch += 1
        for callback in _each(score_end_callback):
            callback(BatchEndParam(epoch, nbatch, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """For each batch: its outputs without the padding, its number, and the batch itself."""
        for number, batch in enumerate(self._inferred(eval_data, num_batch, reset, sparse_row_id_fn)):
            yield without_padding(self.get_outputs(), batch), number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs over an iterator: a list of them, or the only one. Unmerged, a list for each batch.

        One array instead of an iterator is one batch, and gives the first output unless `always_output_list`.
        """
        if isinstance(eval_data, (NDArray, np.ndarray)):
            self.forward(DataBatch([eval_data]), is_train=False)
            outputs = [output.copy() for output in self.get_outputs()]
            return outputs if always_output_list else outputs[0]
        batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)]
        if not batches or not merge_batches:
            return batches
        if len({len(outputs) for outputs in batches}) > 1:
            raise ValueError("the batches have different numbers of outputs; pass merge_batches=False")
        merged = [ndarray.concatenate(list(parts)) for parts in zip(*batches)]
        return merged if always_output_list or len(merged) > 1 else merged[0]

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Prepare the module as far as it is not, and train from `begin_epoch` up to `num_epoch`.

        Callbacks come singly or in lists. Those for an epoch's end get `(epoch, symbol, arg_params, aux_params)`,
        the others a `BatchEndParam`.
        """
        if num_epoch is None:
            raise ValueError("fit needs num_epoch")
        self.bind(
            data_shapes=train_data.provide_data,
            label_shapes=train_data.provide_label,
            for_training=True,
            force_rebind=force_rebind,
        )
        if monitor is not None:
            self.install_monitor(monitor)
        if force_init or arg_params or aux_params or not self.params_initialized:
            self.init_params(
                initializer=initializer,
                arg_params=arg_params,
                aux_params=aux_params,
                allow_missing=allow_missing,
                force_init=force_init,
            )
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        eval_metric = _as_metric(eval_metric)

        for epoch in range(begin_epoch, num_epoch):
            started = time.perf_counter()
            results = self._train_epoch(epoch, train_data, eval_metric, batch_end_callback, monitor, sparse_row_id_fn)
            for name, value in results:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - started)

            trained = self.get_params()
            self.set_params(*trained)  # each context has gathered statistics of its own; all go on from their mean
            for callback in _each(epoch_end_callback):
                callback(epoch, self.symbol, *trained)

            if eval_data is not None:
                for name, value in self.score(
                    eval_data,
                    validation_metric or eval_metric,
                    batch_end_callback=eval_batch_end_callback,
                    score_end_callback=eval_end_callback,
                    epoch=epoch,
                ):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _train_epoch(
        self, epoch: int, train_data: Any, eval_metric: Any, callbacks: Any, monitor: Any, sparse_row_id_fn: Any
    ) -> list[tuple[str, Any]]:
        """Callbacks reach into `locals`, so the variables have the names that they look for."""
        eval_metric.reset()
        batches = iter(train_data)
        if (data_batch := next(batches, None)) is None:
            raise ValueError("train_data gave no batch: it is empty, or it was used up and needs reset()")
        nbatch = 0
        while data_batch is not None:
            if monitor is not None:
                monitor.tic()
            self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward_backward(data_batch)
            self.update()
            self._measure(eval_metric, data_batch)
            if monitor is not None:
                monitor.toc_print()
            following = next(batches, None)  # not sooner: an iterator may reuse its arrays
            if end_of_batch := following is None:
                results = eval_metric.get_global_name_value()  # before a callback can reset the metric
            for callback in _each(callbacks):
                callback(BatchEndParam(epoch, nbatch, eval_metric, locals()))
            data_batch, nbatch = following, nbatch + 1
        return results

    def set_params(
        self,
        arg_params: Given,
        aux_params: Given,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing`, those not given stay as they are."""
        self.init_params(
            initializer=None,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
            allow_extra=allow_extra,
        )

    def save_params(self, fname: Path) -> None:
        """Write the parameters under "arg:name" and "aux:name"."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: Path) -> None:
        """Read what `save_params` or a checkpoint wrote."""
        self.set_params(*read_params(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs that persist from batch to batch. This module has none."""
        self._require()
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set the persistent inputs from arrays, or fill them all with `value`."""
        self._require()
        if states:
            raise ValueError(f"a {type(self).__name__} has no states")

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch, ahead of `forward`."""
        if sparse_row_id_fn is not None:
            warnings.warn("sparse_row_id_fn is not called: every context holds all rows at all times", stacklevel=2)

    @property
    def symbol(self) -> Any:
        """The module's graph, if it has one."""
        return self._symbol

    # The rest is for subclasses to define.

    def _undefined(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} does not define {name}")

    @property
    def data_names(self) -> Any:
        """The names of the data inputs."""
        self._undefined("data_names")

    @property
    def output_names(self) -> Any:
        """The names of the outputs."""
        self._undefined("output_names")

    @property
    def data_shapes(self) -> Any:
        """The descriptions of the data inputs."""
        self._undefined("data_shapes")

    @property
    def label_shapes(self) -> Any:
        """The descriptions of the labels; None if the module was bound without any."""
        self._undefined("label_shapes")

    @property
    def output_shapes(self) -> Any:
        """A `(name, shape)` pair for each output."""
        self._undefined("output_shapes")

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
        """Allocate arrays for inputs of these `DataDesc`s or `(name, shape)` pairs, given in a batch's order.

        With `shared_module`, the parameters and the optimizer are that module's.
        """
        self._undefined("bind")

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters values from the dicts. `initializer` serves a dict of None, or what it may miss."""
        self._undefined("init_params")

    def get_params(self) -> tuple[Arrays, Arrays]:
        """The arguments and auxiliary states on the CPU, by name. A later call overwrites the same arrays."""
        self._undefined("get_params")

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Choose an `Optimizer`, or create one by name. Then `rescale_grad` defaults to one over the batch size.

        `kvstore`, a store or its name, sums the gradients of all contexts and workers; with None, each follows its own.
        """
        self._undefined("init_optimizer")

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs, by default in the mode that the module was bound for."""
        self._undefined("forward")

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients. Outputs that are losses need no `out_grads`."""
        self._undefined("backward")

    def update(self) -> None:
        """Apply the gradients of the last `backward`."""
        self._undefined("update")

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs, which the next `forward` may overwrite. Unmerged, each is a list with one part a context."""
        self._undefined("get_outputs")

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the data, arranged like `get_outputs`. It needs `inputs_need_grad`."""
        self._undefined("get_input_grads")

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Count the last outputs in a metric. If `pre_sliced`, `labels` has a list for each context."""
        self._undefined("update_metric")

    def install_monitor(self, mon: Any) -> None:
        """Have a `Monitor` watch the module's executors."""
        self._undefined("install_monitor")
