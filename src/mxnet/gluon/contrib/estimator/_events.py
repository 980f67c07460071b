"""The six events of training. A handler inherits the classes of those that it wants to hear of."""

from typing import Any

from mxnet.metric import CompositeEvalMetric, EvalMetric


class EventHandler:
    """Handlers are called in the order of their `priority`, lowest first; without one, it is 0."""


class TrainBegin(EventHandler):
    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called once, before the first epoch."""


class EpochBegin(EventHandler):
    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before each epoch."""


class BatchBegin(EventHandler):
    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keyword `batch`."""


class BatchEnd(EventHandler):
    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keywords `batch`, `pred`, `label` and `loss`. A true result ends the epoch."""


class EpochEnd(EventHandler):
    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after each epoch. A true result ends the training."""


class TrainEnd(EventHandler):
    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called once, after the last epoch."""


def listed(given: Any, kind: type, what: str) -> list[Any]:
    """None, one instance of `kind`, or several, as a new list."""
    items = [] if given is None else list(given) if isinstance(given, (list, tuple)) else [given]
    for item in items:
        if not isinstance(item, kind):
            raise ValueError(f"{what} must be one {kind.__name__} or a list of them, and {item!r} is none")
    return items


def single_metrics(given: Any) -> list[Any]:
    """A list of metrics, with composite ones taken apart."""
    found = []
    for metric in listed(given, EvalMetric, "metrics"):
        found += single_metrics(metric.metrics) if isinstance(metric, CompositeEvalMetric) else [metric]
    return found


def is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)
