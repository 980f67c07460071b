"""The handlers that watch a metric: checkpoints and early stopping."""

import math
import os
import re
import warnings
from contextlib import suppress
from typing import Any

from glueball.core.interrupts import interrupts_held
from mxnet.base import MXNetError
from mxnet.gluon.contrib.estimator._events import BatchEnd, EpochEnd, TrainBegin, TrainEnd, is_due
from mxnet.metric import EvalMetric

_PARTS = (".params", ".states")


def _direction(monitor: Any, mode: str) -> int:
    """1 if larger values of the metric are better, and -1 if smaller ones are."""
    if not isinstance(monitor, EvalMetric):
        raise ValueError(f"monitor must be one of the estimator's train_metrics or val_metrics, not {monitor!r}")
    if mode not in ("auto", "min", "max"):
        raise ValueError(f"mode must be 'auto', 'min' or 'max', not {mode!r}")
    rises = re.search("acc|f1|mcc|pcc|pearson", monitor.name.lower()) if mode == "auto" else mode == "max"
    return 1 if rises else -1


def _score(monitor: Any) -> float:
    name, value = monitor.get()
    if math.isnan(value):
        warnings.warn(f"{name} has no value; is it a validation metric, and fit has no val_data?", stacklevel=2)
    return value


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Ends the training once `monitor` has gone `patience` epochs without beating its best by `min_delta`.

    `mode` says whether "min" or "max" is best; "auto" takes "max" for accuracies, F1 and correlations. The best starts
    at `baseline`.
    """

    def __init__(
        self, monitor: Any, min_delta: float = 0, patience: int = 0, mode: str = "auto", baseline: float | None = None
    ) -> None:
        self._direction = _direction(monitor, mode)
        self.monitor, self.min_delta, self.patience, self.baseline = monitor, min_delta, patience, baseline
        self.train_begin(None)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.best = -self._direction * math.inf if self.baseline is None else self.baseline
        self.wait = self.current_epoch = self.stopped_epoch = 0
        self.stop_training = False

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        score = _score(self.monitor)
        if self._direction * (score - self.best) > self.min_delta:
            self.best, self.wait = score, 0
        elif not math.isnan(score):
            self.wait += 1
            if self.wait >= self.patience:
                self.stop_training, self.stopped_epoch = True, self.current_epoch
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            estimator.logger.info(f"[Epoch {self.stopped_epoch}] Stopped early: {self.monitor.name} is not improving")


class CheckpointHandler(TrainBegin, BatchEnd, EpochEnd):
    """Saves `{model_prefix}-epoch{E}batch{B}.params` and the trainer's `.states` in `model_dir`, each period.

    It keeps the last `max_checkpoints`. With `save_best`, the best by `monitor` is also saved as `{model_prefix}-best`.
    A hybridized network's graph goes to `{model_prefix}-symbol.json`. With `resume_from_checkpoint`, training goes on
    from the latest checkpoint, and what it had done counts towards the epochs or batches given to `fit`.
    """

    def __init__(
        self,
        model_dir: Any,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self._direction = _direction(monitor, mode) if save_best else 1
        self.model_dir, self.model_prefix, self.verbose = model_dir, model_prefix, verbose
        self.monitor, self.save_best, self.best = monitor, save_best, -self._direction * math.inf
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self.current_epoch = self.current_batch = self._earlier_epochs = self._earlier_batches = 0
        os.makedirs(model_dir, exist_ok=True)

    def _path(self, name: str) -> str:
        return os.path.join(self.model_dir, name)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch = self.current_batch = self._earlier_epochs = self._earlier_batches = 0
        self.best = -self._direction * math.inf
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.current_batch == 0 and getattr(estimator.net, "_active", False):
            self._save_graph(estimator)
        if is_due(self.current_batch + 1, self.batch_period):
            self._checkpoint(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if is_due(self.current_epoch + 1, self.epoch_period):
            self._checkpoint(estimator)
        self.current_epoch += 1

    def _save_graph(self, estimator: Any) -> None:
        try:
            graph = estimator.net._trace_for_export().exported()[1]
        except (MXNetError, RuntimeError) as error:
            estimator.logger.warning(f"The checkpoints have no graph: {error}")
        else:
            graph.save(self._path(f"{self.model_prefix}-symbol.json"))

    def _save(self, estimator: Any, name: str) -> None:
        with interrupts_held():  # resuming needs both
            estimator.net.save_parameters(self._path(f"{name}.params"))
            estimator.trainer.save_states(self._path(f"{name}.states"))
        if self.verbose:
            estimator.logger.info(f"[Epoch {self.current_epoch}] Saved {self._path(name)}")

    def _checkpoint(self, estimator: Any) -> None:
        epoch, batch = self._earlier_epochs + self.current_epoch, self._earlier_batches + self.current_batch
        name = f"{self.model_prefix}-epoch{epoch}batch{batch}"
        self._save(estimator, name)
        self.saved_checkpoints = [*(other for other in self.saved_checkpoints if other != name), name]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self.saved_checkpoints.pop(0)
            for part in _PARTS:
                with suppress(FileNotFoundError):
                    os.remove(self._path(oldest + part))
        if self.save_best and self._direction * ((score := _score(self.monitor)) - self.best) > 0:
            self.best = score
            self._save(estimator, f"{self.model_prefix}-best")

    def _resume(self, estimator: Any) -> None:
        pattern = re.compile(rf"({re.escape(self.model_prefix)}-epoch(\d+)batch(\d+))\.params")
        whole = sorted(
            (int(found[2]), int(found[3]), found[1])
            for found in map(pattern.fullmatch, os.listdir(self.model_dir))
            if found and os.path.exists(self._path(f"{found[1]}.states"))  # a crash may have come between the two
        )
        if not whole:
            estimator.logger.info(f"{self.model_dir} has no checkpoint of {self.model_prefix}, so training starts anew")
            return
        epoch, batch, name = whole[-1]
        # A checkpoint after a batch is named for that batch's index, and one after an epoch for the count of batches.
        epochs, batches = epoch + 1, batch + is_due(batch + 1, self.batch_period)
        limit, done = ("max_epoch", epochs) if estimator.max_epoch else ("max_batch", batches)
        if done >= getattr(estimator, limit):
            raise ValueError(f"{self._path(name)} has reached the {limit} of {getattr(estimator, limit)} already")
        estimator.net.load_parameters(self._path(f"{name}.params"), ctx=estimator.context)
        estimator.trainer.load_states(self._path(f"{name}.states"))
        setattr(estimator, limit, getattr(estimator, limit) - done)
        self._earlier_epochs, self._earlier_batches = epochs, batches
        self.saved_checkpoints = [entry[2] for entry in whole]
        estimator.logger.info(f"Resuming from {self._path(name)}")
