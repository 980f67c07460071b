"""Metrics of predicted classes."""

import math
from typing import Any

import numpy as np

from mxnet.metric.base import EvalMetric, Names, alias, check_label_shapes, pairs, register


def _classes(label: np.ndarray, pred: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted classes, flat. Predictions of another shape than the labels' are scores."""
    predicted = pred if pred.shape == label.shape else pred.argmax(axis)
    return check_label_shapes(label.astype(np.int64).ravel(), predicted.astype(np.int64).ravel())


def averaging(average: str) -> str:
    if average not in ("macro", "micro"):
        raise ValueError(f"average must be 'macro' or 'micro', not {average!r}")
    return average


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of right predictions. These are classes, or scores along `axis`."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis, has_global_stats=True)
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            true, predicted = _classes(label, pred, self.axis)
            self._add(np.count_nonzero(true == predicted), true.size)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of samples whose class is among the `top_k` with the highest scores."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k, has_global_stats=True)
        self.top_k, self._given_name = top_k, name

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"name": self._given_name}

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            if pred.ndim != 2:
                raise ValueError(f"top-k accuracy needs scores of shape (samples, classes), not {pred.shape}")
            true, _ = check_label_shapes(label.astype(np.int64).reshape(-1, 1), pred)
            count = min(self.top_k, pred.shape[1])
            best = np.argpartition(pred, -count)[:, -count:]
            self._add(np.count_nonzero(best == true), len(true))


class _Tally:
    """For each class, how often it was the truth, the prediction, and both: all that the scores need."""

    def __init__(self) -> None:
        self.counts = np.zeros((3, 2), np.int64)

    def add(self, true: np.ndarray, predicted: np.ndarray) -> None:
        if min(true.min(initial=0), predicted.min(initial=0)) < 0:
            raise ValueError("classes are numbered from 0, and cannot be negative")
        known = self.counts.shape[1]
        classes = max(known, true.max(initial=0) + 1, predicted.max(initial=0) + 1)
        new = [np.bincount(each, minlength=classes) for each in (true, predicted, true[true == predicted])]
        self.counts = np.pad(self.counts, [(0, 0), (0, classes - known)]) + new

    @property
    def size(self) -> int:
        return int(self.counts[0].sum())

    def f1(self) -> float:
        true, predicted, both = self.counts[:, 1].tolist()
        return 2 * both / (true + predicted) if both else 0.0

    def correlation(self, undefined: float) -> float:
        """Matthews's coefficient, in Gorodkin's form for any number of classes."""
        true, predicted, both = self.counts.astype(np.float64)
        size = self.size
        spread = (size * size - true @ true) * (size * size - predicted @ predicted)
        return float((size * both.sum() - true @ predicted) / math.sqrt(spread)) if spread else undefined


class _TallyMetric(EvalMetric):
    """A score of all samples together ("micro"), or the mean of each update's score ("macro")."""

    _average = "micro"

    def _score(self, tally: _Tally) -> float:
        raise NotImplementedError

    def _classes(self, label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _classes(label, pred, 1)

    def update(self, labels: Any, preds: Any) -> None:
        batches = [self._classes(label, pred) for label, pred in pairs(labels, preds)]
        tallies = [_Tally()] if self._average == "macro" else [self._local, self._global]
        for tally in tallies:
            for batch in batches:
                tally.add(*batch)
        if self._average == "macro":
            self._add(self._score(tallies[0]), 1)
        else:
            self.num_inst, self.global_num_inst = (tally.size for tally in tallies)
            self.sum_metric, self.global_sum_metric = (self._score(tally) * tally.size for tally in tallies)

    def reset(self) -> None:
        super().reset()
        self._local, self._global = _Tally(), _Tally()

    def reset_local(self) -> None:
        super().reset_local()
        self._local = _Tally()


class _BinaryMetric(_TallyMetric):
    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        super().__init__(name, output_names, label_names, average=average, has_global_stats=True)
        self.average = self._average = averaging(average)

    def _classes(self, label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Class 1 is the positive one."""
        if len(np.unique(label)) > 2:
            raise ValueError(f"{type(self).__name__} is for two classes, but the labels hold {len(np.unique(label))}")
        true, predicted = (each == 1 for each in super()._classes(label, pred))
        return true.astype(np.int64), predicted.astype(np.int64)


@register
class F1(_BinaryMetric):
    """The harmonic mean of precision and recall for class 1: of all samples ("micro"), or averaged over updates."""

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, tally: _Tally) -> float:
        return tally.f1()


@register
class MCC(_BinaryMetric):
    """Matthews's correlation for two classes, or 0 if only one occurs. `average` is as in `F1`."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, tally: _Tally) -> float:
        return tally.correlation(undefined=0.0)


@register
class PCC(_TallyMetric):
    """Matthews's correlation for any number of classes, of all samples together. It is NaN if only one class occurs."""

    sum_metric = global_sum_metric = 0.0

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def _score(self, tally: _Tally) -> float:
        return tally.correlation(undefined=math.nan)
