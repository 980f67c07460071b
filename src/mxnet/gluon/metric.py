"""`mx.metric`, where Gluon 2 has it, with the metrics that it added."""

from typing import Any

import numpy

from mxnet import registry
from mxnet._api import API_2
from mxnet.metric import *  # noqa: F403
from mxnet.metric import v2
from mxnet.metric.base import EvalMetric, Names, as_list, check_label_shapes, on_host, register
from mxnet.metric.v2 import Fbeta, predict_with_threshold  # noqa: F401

register(Fbeta)
if API_2:
    globals().update({cls.__name__: cls for cls in v2.CHANGED})
    registry.supersede(EvalMetric, v2.CHANGED)


class _PerSample(EvalMetric):
    """The mean of the numbers that `_values` gives for each pair of labels and predictions."""

    def __init__(self, name: str, output_names: Names, label_names: Names, **settings: float) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, **settings)

    def _values(self, label: numpy.ndarray, pred: numpy.ndarray) -> numpy.ndarray:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in zip(*check_label_shapes(as_list(labels), as_list(preds))):
            values = self._values(on_host(label).astype(numpy.float64), on_host(pred).astype(numpy.float64))
            self._add(values.sum(), values.size)


@register
class BinaryAccuracy(_PerSample):
    """The share of labels, 0 or 1, that tell whether the prediction is above `threshold`."""

    def __init__(
        self,
        name: str = "binary_accuracy",
        output_names: Names = None,
        label_names: Names = None,
        threshold: float = 0.5,
    ) -> None:
        super().__init__(name, output_names, label_names, threshold=threshold)
        self.threshold = threshold

    def _values(self, label: numpy.ndarray, pred: numpy.ndarray) -> numpy.ndarray:
        return (pred > self.threshold) == label.reshape(pred.shape)


@register
class MeanPairwiseDistance(_PerSample):
    """The mean, over samples, of the `p`-norm of the prediction less the label."""

    def __init__(self, name: str = "mpd", output_names: Names = None, label_names: Names = None, p: float = 2) -> None:
        super().__init__(name, output_names, label_names, p=p)
        self.p = p

    def _values(self, label: numpy.ndarray, pred: numpy.ndarray) -> numpy.ndarray:
        return numpy.linalg.norm(pred.reshape(len(pred), -1) - label.reshape(len(label), -1), self.p, axis=1)


@register
class MeanCosineSimilarity(_PerSample):
    """The mean cosine of the angle between labels and predictions along the last axis. Norms are at least `eps`."""

    def __init__(
        self, name: str = "cos_sim", output_names: Names = None, label_names: Names = None, eps: float = 1e-8
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _values(self, label: numpy.ndarray, pred: numpy.ndarray) -> numpy.ndarray:
        lengths = numpy.linalg.norm(label, axis=-1) * numpy.linalg.norm(pred, axis=-1)
        return (label * pred).sum(axis=-1) / numpy.maximum(lengths, self.eps)
