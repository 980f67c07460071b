"""The estimator: a network, a loss and a trainer, and the loop over epochs and batches."""

import copy
import logging
import string
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from mxnet import metric
from mxnet.context import Context, cpu, gpu, num_gpus
from mxnet.gluon.contrib.estimator import event_handler as events
from mxnet.gluon.contrib.estimator._events import listed, single_metrics
from mxnet.gluon.contrib.estimator.batch_processor import BatchProcessor
from mxnet.gluon.data import DataLoader
from mxnet.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from mxnet.gluon.trainer import Trainer

__all__ = ["Estimator"]

_EVENTS = (events.TrainBegin, events.EpochBegin, events.BatchBegin, events.BatchEnd, events.EpochEnd, events.TrainEnd)


def _checked(value: Any, kind: type, argument: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{argument} must be a {kind.__name__} of Gluon, not a {type(value).__name__}")
    return value


def _contexts(given: Any) -> list[Context]:
    contexts = listed(given, Context, "context") or [gpu() if num_gpus() else cpu()]
    for context in contexts:
        if context.device_type == "gpu" and context.device_id >= num_gpus():
            raise AssertionError(f"{context} is not available: there are {num_gpus()} GPUs")
    return contexts


def _default_metrics(loss: Loss) -> list[Any]:
    mean_loss = metric.Loss(loss.name.rstrip(string.digits))
    return [metric.Accuracy(), mean_loss] if isinstance(loss, SoftmaxCrossEntropyLoss) else [mean_loss]


def _completed(given: Any, defaults: Sequence[Any]) -> list[Any]:
    """The given handlers and the defaults of the other classes, by priority."""
    handlers = listed(given, events.EventHandler, "event_handlers")
    handlers += [default for default in defaults if not any(isinstance(one, type(default)) for one in handlers)]
    return sorted(handlers, key=lambda handler: getattr(handler, "priority", 0))


class Estimator:
    """Trains `net`. Parameters that are not initialized yet get `initializer`, and the default trainer is SGD.

    The default metrics are the mean loss and, for softmax cross-entropy, the accuracy. Metrics are renamed
    "training …" and "validation …"; the latter are by default copies of the former. `val_net` and `val_loss` stand in
    for `net` and `loss` in validation. Progress goes to `logger`, which prints it.
    """

    def __init__(
        self,
        net: Any,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Any = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
        *,
        device: Any = None,
    ) -> None:
        if device is not None and context is not None:
            raise TypeError("context and device are two names for one argument; give only one")
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss = _checked(loss, Loss, "loss")
        self.val_loss = loss if val_loss is None else _checked(val_loss, Loss, "val_loss")
        self.batch_processor = _checked(batch_processor or BatchProcessor(), BatchProcessor, "batch_processor")
        self.context = self.device = _contexts(context or device)
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0

        self._train_metrics = single_metrics(train_metrics) or _default_metrics(loss)
        self._val_metrics = single_metrics(val_metrics) or copy.deepcopy(self._train_metrics)
        for stage, metrics in (("training", self._train_metrics), ("validation", self._val_metrics)):
            for one in metrics:  # another estimator may have named it before
                one.name = f"{stage} {one.name.removeprefix('training ').removeprefix('validation ')}"

        self.logger = logging.Logger("Estimator", logging.INFO)  # outside the registry, so each has its own handlers
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified, so SGD with the learning rate 0.001 is used", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = _checked(trainer, Trainer, "trainer")

    def _initialize(self, initializer: Any) -> None:
        blank = type(self.net.params)()
        blank.update({k: v for k, v in self.net.collect_params().items() if v._data is None and not v._deferred_init})
        if blank.keys():
            blank.initialize(initializer, self.context)
        elif initializer is not None:
            warnings.warn("Network already fully initialized, so the initializer is not used", stacklevel=3)

    @property
    def train_metrics(self) -> list[Any]:
        return self._train_metrics

    @property
    def val_metrics(self) -> list[Any]:
        return self._val_metrics

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for a number of `epochs` or of `batches`, and validate after each epoch if there is `val_data`.

        A handler for updates, metrics, validation or logging is added unless `event_handlers` has one of its class.
        """
        _checked(train_data, DataLoader, "train_data")
        if val_data is not None:
            _checked(val_data, DataLoader, "val_data")
        length = epochs or batches
        if not length or (epochs and batches) or length < 0 or length != int(length):
            raise ValueError(f"give a positive whole number of either epochs or batches, not {epochs} and {batches}")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        first, *within_epochs, last = self._categorize_handlers(handlers)
        for handler in first:
            handler.train_begin(self)
        while not self._run_epoch(train_data, self.batch_processor.fit_batch, within_epochs, is_training=True):
            pass
        for handler in last:
            handler.train_end(self)

    def evaluate(self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None) -> None:
        """Go through `val_data` once, and leave the results in `val_metrics`."""
        _checked(val_data, DataLoader, "val_data")
        defaults = [events.MetricHandler(self.val_metrics), events.LoggingHandler(metrics=self.val_metrics)]
        within_epochs = self._categorize_handlers(self._checked_metrics(_completed(event_handlers, defaults)))[1:-1]
        for one in self.val_metrics:
            one.reset()
        training_axis, self.batch_axis = self.batch_axis, batch_axis
        try:
            self._run_epoch(val_data, self.batch_processor.evaluate_batch, within_epochs, is_training=False)
        finally:
            self.batch_axis = training_axis

    def _run_epoch(self, loader: DataLoader, process: Any, handlers: Sequence[list[Any]], is_training: bool) -> bool:
        """Returns whether a handler wants this epoch to be the last."""
        before_epoch, before_batch, after_batch, after_epoch = handlers
        for handler in before_epoch:
            handler.epoch_begin(self)
        is_empty = True
        for batch in loader:
            is_empty = False
            for handler in before_batch:
                handler.batch_begin(self, batch=batch)
            _, label, pred, loss = process(self, batch, self.batch_axis)
            votes = [one.batch_end(self, batch=batch, pred=pred, label=label, loss=loss) for one in after_batch]
            if is_training and any(votes):
                break
        if is_training and is_empty and self.max_batch:
            raise ValueError(f"train_data is empty, so it never gives {self.max_batch} batches")
        votes = [handler.epoch_end(self) for handler in after_epoch]
        return any(votes)

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[Any]:
        defaults: list[Any] = [events.GradientUpdateHandler(), events.MetricHandler(self.train_metrics)]
        if val_data is not None:
            defaults.append(events.ValidationHandler(val_data, self.evaluate))
        defaults += [events.StoppingHandler(), events.LoggingHandler(metrics=self.train_metrics)]
        return self._checked_metrics(_completed(event_handlers, defaults))

    def _checked_metrics(self, handlers: list[Any]) -> list[Any]:
        """A handler that reads a metric which nothing updates would see NaN for ever."""
        known = {id(one) for one in (*self.train_metrics, *self.val_metrics)}
        for handler in handlers:
            watched = [*getattr(handler, "metrics", ()), getattr(handler, "monitor", None)]
            for one in watched:
                if isinstance(one, metric.EvalMetric) and id(one) not in known:
                    raise ValueError(
                        f"{type(handler).__name__} uses the metric {one.name!r}, which is not the estimator's: "
                        "take it from train_metrics or val_metrics"
                    )
        return handlers

    def _categorize_handlers(self, event_handlers: Sequence[Any]) -> tuple[list[Any], ...]:
        """The handlers of each event, in the order in which the events first occur."""
        return tuple([handler for handler in event_handlers if isinstance(handler, event)] for event in _EVENTS)
