"""The metrics that MXNet 2.0 changed. Its scores are of all samples together, where 1.9.1's average over batches."""

import math
from typing import Any

import numpy as np

from mxnet.metric import classification, regression
from mxnet.metric.base import EvalMetric, Names, on_host, pairs
from mxnet.metric.likelihood import true_class_values

CLASS_TYPES = ("binary", "multiclass", "multilabel")


def predict_with_threshold(pred: Any, threshold: Any = 0.5) -> Any:
    """Whether each score is above `threshold`, which is one number or one for each class."""
    if np.ndim(threshold) and np.shape(threshold)[-1] != pred.shape[-1]:
        raise ValueError(f"there are {pred.shape[-1]} classes, but {np.shape(threshold)[-1]} thresholds")
    return pred > threshold


def _score_of_class_1(label: np.ndarray, pred: np.ndarray) -> np.ndarray:
    if label.max(initial=0) > 1:
        raise ValueError(f"binary labels are 0 and 1, not {label.max()}")
    if pred.size not in (label.size, 2 * label.size):
        raise ValueError(f"predictions of shape {pred.shape} are neither one nor two scores for {label.size} labels")
    return (pred if pred.size == label.size else pred[..., 1]).reshape(-1, 1)


class Fbeta(EvalMetric):
    """The weighted harmonic mean of precision and recall, in which recall counts `beta` times as much.

    `class_type` is "binary" (the score of class 1 against `threshold`), "multiclass" (the highest score) or
    "multilabel" (each class against `threshold`). `average` is "micro" (all classes' counts together), "macro" (the
    mean of their scores) or None, for an array of these.
    """

    def __init__(
        self,
        name: str = "fbeta",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        beta: float = 1,
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        if class_type not in CLASS_TYPES:
            raise ValueError(f"class_type must be one of {', '.join(CLASS_TYPES)}, not {class_type!r}")
        self.class_type, self.beta, self.threshold = class_type, beta, on_host(threshold).tolist()
        self.average = None if average is None else classification.averaging(average)
        settings = {"class_type": class_type, "beta": beta, "threshold": self.threshold, "average": average}
        super().__init__(name, output_names, label_names, **settings)

    def _memberships(self, label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each sample (a row) is in each class, and whether it was predicted to be."""
        if self.class_type == "binary":
            return label.reshape(-1, 1) == 1, predict_with_threshold(_score_of_class_1(label, pred), self.threshold)
        rows = pred.reshape(-1, pred.shape[-1])
        if label.size != (len(rows) if self.class_type == "multiclass" else pred.size):
            raise ValueError(f"{self.class_type} labels of shape {label.shape} do not fit predictions of {pred.shape}")
        if self.class_type == "multilabel":
            return label.reshape(rows.shape) == 1, predict_with_threshold(rows, self.threshold)
        classes = np.arange(rows.shape[1])
        if label.max(initial=0) >= len(classes):
            raise ValueError(f"the label {label.max():g} lies outside the {len(classes)} classes that were predicted")
        return label.reshape(-1, 1) == classes, rows.argmax(1)[:, None] == classes

    def update(self, labels: Any, preds: Any) -> None:
        for true, predicted in (self._memberships(*pair) for pair in pairs(labels, preds)):
            counts = np.array([true.sum(0), predicted.sum(0), (true & predicted).sum(0)])
            if self.num_inst and counts.shape != self._counts.shape:
                raise ValueError(f"there were {self._counts.shape[1]} classes, and now there are {counts.shape[1]}")
            self._counts: np.ndarray = self._counts + counts if self.num_inst else counts
            self.num_inst += len(true)
            true, predicted, both = self._counts.sum(1) if self.average == "micro" else self._counts
            scores = (1 + self.beta**2) * both / np.where(both, self.beta**2 * true + predicted, 1)
            self.sum_metric = (scores if self.average is None else float(scores.mean())) * self.num_inst


class F1(Fbeta):
    """`Fbeta`, with precision and recall counting alike."""

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        super().__init__(name, output_names, label_names, class_type, 1, threshold, average)
        del self._kwargs["beta"]


class MCC(classification.MCC):
    """Matthews's correlation for two classes, where a score above one half predicts class 1."""

    def __init__(self, name: str = "mcc", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._kwargs = {}

    def _classes(self, label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return super()._classes(label.ravel(), _score_of_class_1(label, pred).ravel() > 0.5)


class PearsonCorrelation(regression.PearsonCorrelation):
    """Pearson's correlation of all labels and predictions."""

    def __init__(self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._kwargs = {}


class _SampleError(EvalMetric):
    _power: int

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            errors = np.subtract(
                label.reshape(pred.shape) if label.size == pred.size else label, pred, dtype=np.float64
            )
            if errors.size:
                self._add((np.abs(errors) ** self._power).mean() * len(pred), len(pred))


class MAE(_SampleError):
    """The mean absolute error."""

    _power = 1

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


class MSE(_SampleError):
    """The mean squared error."""

    _power = 2

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


class RMSE(MSE):
    """The root of the mean squared error."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def get(self) -> tuple[str, float]:
        return self.name, math.sqrt(super().get()[1])


class CrossEntropy(EvalMetric):
    """The mean of `-log(max(p, eps))`, where `p` is the probability of the right class along `axis`.

    With `from_logits` the predictions go through a softmax first. The label `ignore_label` is left out.
    """

    _default_name = "cross-entropy"

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str | None = None,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        settings = {"eps": eps, "ignore_label": ignore_label, "axis": axis, "from_logits": from_logits}
        super().__init__(name or self._default_name, output_names, label_names, **settings)
        self.eps, self.ignore_label, self.axis, self.from_logits = eps, ignore_label, axis, from_logits

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            if self.from_logits:
                pred = np.exp(pred - pred.max(self.axis, keepdims=True), dtype=np.float64)
                pred /= pred.sum(self.axis, keepdims=True)
            counted = true_class_values(label, pred, self.axis, self.ignore_label)
            self._add(-np.log(np.maximum(counted, self.eps)).sum(), counted.size)


class Perplexity(CrossEntropy):
    """The exponential of `CrossEntropy`."""

    _default_name = "perplexity"

    def get(self) -> tuple[str, float]:
        return self.name, math.exp(super().get()[1])


CHANGED = (CrossEntropy, F1, MAE, MCC, MSE, PearsonCorrelation, Perplexity, RMSE)
