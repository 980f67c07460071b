"""The handlers of every training: updates, metrics, validation, logging and the end. All others import here too."""

import math
import time
from collections.abc import Callable
from typing import Any

from mxnet.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    TrainBegin,
    TrainEnd,
    is_due,
    listed,
    single_metrics,
)
from mxnet.gluon.contrib.estimator._monitors import CheckpointHandler, EarlyStoppingHandler
from mxnet.metric import Loss

__all__ = [
    "BatchBegin",
    "BatchEnd",
    "CheckpointHandler",
    "EarlyStoppingHandler",
    "EpochBegin",
    "EpochEnd",
    "EventHandler",
    "GradientUpdateHandler",
    "LoggingHandler",
    "MetricHandler",
    "StoppingHandler",
    "TrainBegin",
    "TrainEnd",
    "ValidationHandler",
]


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step after each batch, before the other handlers see it."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        losses = kwargs["loss"] if isinstance(kwargs["loss"], (list, tuple)) else [kwargs["loss"]]
        estimator.trainer.step(sum(loss.shape[0] for loss in losses))


class MetricHandler(EpochBegin, BatchEnd):
    """Updates metrics after each batch, and resets them for each epoch. A `metric.Loss` is given the losses."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = single_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, Loss) else "pred"])


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Ends the training after `max_epoch` epochs or `max_batch` batches, or at the limit given to `fit`."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = max_epoch, max_batch
        self.train_begin(None)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_batch += 1
        self.stop_training |= self.current_batch in (self.max_batch, estimator.max_batch)
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch in (self.max_epoch, estimator.max_epoch)
        return self.stop_training


class ValidationHandler(TrainBegin, BatchEnd, EpochEnd):
    """Calls `eval_fn`, usually `estimator.evaluate`, every `epoch_period` epochs and every `batch_period` batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.priority = val_data, eval_fn, priority
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.event_handlers = listed(event_handlers, EventHandler, "event_handlers")
        self.train_begin(None)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch = self.current_batch = 0

    def _validate_if(self, due: bool, estimator: Any) -> None:
        if due:
            self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch += 1
        self._validate_if(is_due(self.current_batch, self.batch_period), estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch += 1
        self._validate_if(is_due(self.current_epoch, self.epoch_period), estimator)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Writes times and metrics to `estimator.logger` for each "epoch", or also every `log_interval` batches."""

    def __init__(self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise ValueError(f"log_interval must be 'epoch' or a positive integer, not {log_interval!r}")
        self.log_interval, self.metrics, self.priority = log_interval, single_metrics(metrics), priority
        self._start_counting()

    def _start_counting(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.log_interval_time = 0.0
        self.train_start = self.epoch_start = self.batch_start = time.time()

    def _scores(self) -> str:
        return ", ".join(f"{name}: {value:.4f}" for metric in self.metrics for name, value in metric.get_name_value())

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._start_counting()
        trainer = estimator.trainer
        length = f"{estimator.max_epoch} epochs" if estimator.max_epoch else f"{estimator.max_batch} batches"
        optimizer = type(trainer.optimizer).__name__
        estimator.logger.info(f"Training for {length} with {optimizer}, at the learning rate {trainer.learning_rate:g}")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.epoch_start = time.time()

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.batch_start = time.time()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.log_interval, int):
            self.log_interval_time += time.time() - self.batch_start
            self.processed_samples += kwargs["batch"][0].shape[estimator.batch_axis]
            if is_due(self.batch_index, self.log_interval):
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}][Samples {self.processed_samples}]"
                estimator.logger.info(f"{place} time/interval: {self.log_interval_time:.3f}s {self._scores()}")
                self.log_interval_time = 0.0
        self.batch_index += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.time() - self.epoch_start
        estimator.logger.info(f"[Epoch {self.current_epoch}] Finished in {seconds:.3f}s, {self._scores()}")
        self.current_epoch, self.batch_index = self.current_epoch + 1, 0

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.time() - self.train_start
        estimator.logger.info(f"Trained for {self.current_epoch} epochs in {seconds:.0f}s, {self._scores()}")
