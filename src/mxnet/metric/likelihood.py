"""Metrics of predicted probabilities, and the mean of a loss."""

import math
import warnings
from typing import Any

import numpy as np

from mxnet.metric.base import EvalMetric, Names, alias, as_list, on_host, pairs, register

_LEAST_PROBABILITY = 1e-10


def true_class_values(
    label: np.ndarray, pred: np.ndarray, axis: int, ignored: int | None = None, clip: bool = False
) -> np.ndarray:
    """What was predicted for each label's class, in float32 or better."""
    rows = np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])
    classes = label.astype(np.int64).ravel()
    if len(classes) != len(rows):
        raise ValueError(f"labels of shape {label.shape} do not fit predictions of shape {pred.shape}")
    counted = np.flatnonzero(classes != ignored)
    if np.any((classes[counted] < 0) | (classes[counted] >= rows.shape[1])):
        fault = f"a label lies outside the {rows.shape[1]} classes that were predicted"
        if not clip:
            raise ValueError(fault)
        warnings.warn(f"{fault}; it counts as the nearest one", stacklevel=3)
        classes = classes.clip(0, rows.shape[1] - 1)
    return rows[counted, classes[counted]].astype(np.promote_types(pred.dtype, np.float32))


class _LogLoss(EvalMetric):
    def __init__(self, eps: float, name: str, output_names: Names, label_names: Names) -> None:
        super().__init__(name, output_names, label_names, eps=eps, has_global_stats=True)
        self.eps = eps

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            self._add(-np.log(true_class_values(label, pred, 1) + self.eps).sum(), label.size)


@register
@alias("ce")
class CrossEntropy(_LogLoss):
    """The mean of `-log(p + eps)`, where `p` is the probability that was predicted for the right class."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
@alias("nll_loss")
class NegativeLogLikelihood(_LogLoss):
    """`CrossEntropy` under another name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


def _exponential(name: str, value: float) -> tuple[str, float]:
    return name, math.exp(value)


@register
class Perplexity(EvalMetric):
    """The exponential of the cross-entropy of probabilities along `axis`, leaving out the label `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis, has_global_stats=True)
        self.ignore_label, self.axis = ignore_label, axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            # Language models with a word too many run in MXNet, whose Embedding and Perplexity both clip.
            counted = true_class_values(label, pred, self.axis, self.ignore_label, clip=True)
            self._add(-np.log(np.maximum(counted, _LEAST_PROBABILITY)).sum(), counted.size)

    def get(self) -> tuple[str, float]:
        return _exponential(*super().get())

    def get_global(self) -> tuple[str, float]:
        return _exponential(*super().get_global())


@register
class Loss(EvalMetric):
    """The mean of all elements of the predictions, which are losses. Labels are not used."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for losses in map(on_host, as_list(preds)):
            self._add(losses.sum(dtype=np.float64), losses.size)


@register
class Torch(Loss):
    """`Loss`, under the name that MXNet's Torch plugin used."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss`, under the name that MXNet's Caffe plugin used."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)
