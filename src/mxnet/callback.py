"""Callbacks for `fit`. Their log lines have MXNet's wording, because scripts parse them."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from glueball.formats.files import Path
from mxnet.model import BatchEndParam, save_checkpoint


def _every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    """A callback for an epoch's end that calls `save` with the number of epochs done, if `period` divides it."""
    period = max(1, int(period))

    def callback(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (done := iter_no + 1) % period == 0:
            save(done, sym, arg, aux)

    return callback


def do_checkpoint(prefix: Path, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that saves a checkpoint every `period` epochs."""
    return _every(period, lambda *checkpoint: save_checkpoint(prefix, *checkpoint))


def module_checkpoint(
    mod: Any, prefix: Path, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """`do_checkpoint` through the module itself, which can also save its optimizer's states."""
    return _every(
        period, lambda done, *_: mod.save_checkpoint(prefix, done, save_optimizer_states=save_optimizer_states)
    )


def _results(param: BatchEndParam) -> list[tuple[str, Any]]:
    return [] if param.eval_metric is None else param.eval_metric.get_name_value()


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A `batch_end_callback` that logs the metric every `period` batches, and with `auto_reset` starts it anew."""

    def callback(param: BatchEndParam) -> None:
        if param.eval_metric is None or param.nbatch % period:
            return
        for result in _results(param):
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, *result)
        if auto_reset:
            param.eval_metric.reset_local()

    return callback


class Speedometer:
    """Logs the speed and the metric every `frequent` batches. With `auto_reset`, the metric is of those alone."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        if frequent < 1:
            raise ValueError(f"frequent must be at least 1, not {frequent}")
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._mark: tuple[int, int, float] | None = None  # the epoch, batch and time from which the speed is taken

    def __call__(self, param: BatchEndParam) -> None:
        epoch, batch, now = param.epoch, param.nbatch, time.perf_counter()
        if self._mark is not None and self._mark[0] == epoch and self._mark[1] < batch:
            if batch % self.frequent:
                return
            examples, seconds = (batch - self._mark[1]) * self.batch_size, now - self._mark[2]
            self._report(param, examples / seconds if seconds else math.inf)
        self._mark = epoch, batch, now

    def _report(self, param: BatchEndParam, speed: float) -> None:
        if param.eval_metric is None:
            place = f"Iter[{param.epoch}] Batch [{param.nbatch}]"
        else:
            start = param.nbatch - self.frequent if self.auto_reset else 0
            place = f"Epoch[{param.epoch}] Batch [{start}-{param.nbatch}]"
        values = "".join(f"\t{name}={float(value):f}" for name, value in _results(param))
        logging.info("%s\tSpeed: %.2f samples/sec%s", place, speed, values)
        if self.auto_reset and param.eval_metric is not None:
            param.eval_metric.reset_local()


class ProgressBar:
    """Logs a bar of `length` characters after each of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = "=" * round(self.bar_len * param.nbatch / self.total)
        logging.info("[%s] %d%%\r", bar.ljust(self.bar_len, "-"), math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for result in _results(param):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, *result)
