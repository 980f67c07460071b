"""Checkpoints, and `FeedForward`, the interface that came before `Module`."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.formats.files import Path
from mxnet import io, metric
from mxnet.context import Context, cpu
from mxnet.module import BaseModule, BucketingModule, Module
from mxnet.module._checkpoints import Given, load_checkpoint, load_params, save_checkpoint
from mxnet.module._inputs import looks_like_label
from mxnet.module.base_module import DEFAULT_INITIALIZER, BatchEndParam, without_padding
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.symbol.inference import listed

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


def _names(descriptions: Any) -> list[str]:
    return [one[0] for one in descriptions or ()]


def _concatenated(batches: Sequence[Sequence[NDArray]]) -> Any:
    merged = [np.concatenate([part.asnumpy() for part in parts]) for parts in zip(*batches)]
    return merged[0] if len(merged) == 1 else merged


class FeedForward:
    """A network with its parameters, trained and run through a `Module`. Further keywords go to the optimizer.

    Data are iterators, or arrays that are cut into batches of `numpy_batch_size`. `symbol` may be a function from
    a bucket key to a Symbol. With `epoch_size`, an epoch is that many batches instead of one pass.
    """

    # Class-level defaults serve objects that MXNet pickled.
    _predictor: Module | None = None

    def __init__(
        self,
        symbol: Any,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        warnings.warn("FeedForward is deprecated; use mx.mod.Module", DeprecationWarning, stacklevel=2)
        if not callable(symbol):
            raise TypeError(f"symbol must be a Symbol or a function that gives one, not {type(symbol).__name__}")
        self.symbol: Any = symbol if isinstance(symbol, Symbol) else None
        self.sym_gen: Any = None if isinstance(symbol, Symbol) else symbol
        self.ctx = [cpu()] if ctx is None else [ctx] if isinstance(ctx, Context) else list(ctx)
        self.begin_epoch, self.num_epoch, self.epoch_size = begin_epoch, num_epoch, epoch_size
        self.optimizer, self.kwargs, self.initializer = optimizer, kwargs, initializer
        self.arg_params, self.aux_params, self.allow_extra_params = arg_params, aux_params, allow_extra_params
        self.numpy_batch_size = numpy_batch_size

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    def _batches(self, X: Any, y: Any = None, is_train: bool = False) -> Any:
        if not isinstance(X, (np.ndarray, NDArray)):
            if not hasattr(X, "provide_data") or y is not None:
                raise TypeError(f"X must be an array, or a DataIter that holds its labels, not {type(X).__name__}")
            return X
        if y is None and is_train:
            raise ValueError("training on an array needs its labels, y")
        y = np.zeros(len(X)) if y is None else y.asnumpy() if isinstance(y, NDArray) else np.asarray(y)
        if y.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"y must have one label for each of the {len(X)} examples, but has shape {y.shape}")
        size, last = min(len(X), self.numpy_batch_size), "roll_over" if is_train else "pad"
        return io.NDArrayIter(X, y.ravel(), size, shuffle=is_train, last_batch_handle=last)

    def _predictor_for(self, data: Any) -> Module:
        """A module for inference with the current parameters. It is kept, since it keeps its plans."""
        if self.symbol is None or self.arg_params is None:
            raise ValueError("the model has no parameters yet; fit it, or load it")
        module, data_names = self._predictor, _names(data.provide_data)
        if module is None or module.symbol is not self.symbol or module.data_names != data_names:
            inputs = [name for name in self.symbol.list_arguments() if name not in (*data_names, *self.arg_params)]
            label_names = [name for name in inputs if looks_like_label(name) or name in _names(data.provide_label)]
            if missing := [name for name in inputs if name not in label_names]:
                warnings.warn(f"the model has no values for {listed(missing)}, which are zeros", stacklevel=3)
            module = Module(self.symbol, data_names, label_names, context=self.ctx[0])
            module.bind(data.provide_data, for_training=False)
        module.set_params(self.arg_params, self.aux_params, allow_missing=True, allow_extra=self.allow_extra_params)
        self._predictor = module
        return module

    def predict(self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """The output as a NumPy array, or a list of them. With `return_data`: `(outputs, data, labels)`."""
        data = self._batches(X)
        outputs, inputs, labels = [], [], []
        for found, _, batch in self._predictor_for(data).iter_predict(data, num_batch, reset):
            outputs.append(found)
            if return_data:
                inputs.append(without_padding(batch.data, batch))
                labels.append(without_padding(batch.label or [], batch))
        return tuple(map(_concatenated, (outputs, inputs, labels))) if return_data else _concatenated(outputs)

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The metric's value over an iterator."""
        data, eval_metric = self._batches(X), metric.create(eval_metric)
        self._predictor_for(data).score(data, eval_metric, num_batch, batch_end_callback, reset=reset)
        return eval_metric.get()[1]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Train, from the parameters that the model has. `eval_data` is an iterator or a pair `(X, y)`."""
        data = self._batches(X, y, is_train=True)
        if isinstance(eval_data, (tuple, list)):
            eval_data = self._batches(np.asarray(eval_data[0]), eval_data[1], is_train=True)
        names = _names(data.provide_data), _names(data.provide_label)
        options: dict[str, Any] = {"logger": logger or logging, "context": self.ctx, "work_load_list": work_load_list}
        module: BaseModule
        if self.sym_gen is None:
            module = Module(self.symbol, *names, **options)
        else:
            module = BucketingModule(lambda key: (self.sym_gen(key), *names), data.default_bucket_key, **options)
            self.symbol = module.symbol
        try:
            module.fit(
                data if self.epoch_size is None else io.ResizeIter(data, self.epoch_size, reset_internal=False),
                eval_data,
                eval_metric,
                epoch_end_callback,
                batch_end_callback,
                kvstore,
                self.optimizer,
                self.kwargs,
                eval_end_callback,
                eval_batch_end_callback,
                self.initializer,
                self._usable(self.arg_params),
                self._usable(self.aux_params),
                allow_missing=True,
                begin_epoch=self.begin_epoch,
                num_epoch=self.num_epoch,
                monitor=monitor,
            )
        finally:  # an interrupted training keeps what it has learnt
            if module.params_initialized:
                self.arg_params, self.aux_params = module.get_params()

    def _usable(self, params: Given) -> Given:
        if params is None or not self.allow_extra_params:
            return params
        known = set(self.symbol.list_inputs())
        return {name: array for name, array in params.items() if name in known}

    def save(self, prefix: Path, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default as that of the last epoch."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None or self.arg_params is None:
            raise ValueError("save needs an epoch, and a model that has parameters")
        save_checkpoint(prefix, epoch, self.symbol, self.arg_params, self.aux_params, remove_amp_cast)

    @staticmethod
    def load(prefix: Path, epoch: int, ctx: Any = None, **kwargs: Any) -> "FeedForward":
        """The model of a checkpoint. Training would go on from that epoch."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        return FeedForward(symbol, ctx, arg_params=arg_params, aux_params=aux_params, begin_epoch=epoch, **kwargs)

    @staticmethod
    def create(
        symbol: Any,
        X: Any,
        y: Any = None,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = DEFAULT_INITIALIZER,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        **kwargs: Any,
    ) -> "FeedForward":
        """Make a model and `fit` it."""
        model = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        callbacks = epoch_end_callback, batch_end_callback
        on_validation = eval_end_callback, eval_batch_end_callback
        model.fit(X, y, eval_data, eval_metric, *callbacks, kvstore, logger, work_load_list, None, *on_validation)
        return model
