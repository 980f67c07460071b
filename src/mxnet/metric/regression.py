"""Metrics of predicted numbers."""

import math
from typing import Any

import numpy as np

from mxnet.metric.base import EvalMetric, Names, alias, check_label_shapes, pairs, register
from mxnet.metric.classification import averaging


class _ErrorMetric(EvalMetric):
    """A score of each array's errors, averaged over arrays whatever their sizes. A vector counts as a column."""

    def _score(self, errors: np.ndarray) -> float:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for pair in pairs(labels, preds):
            label, pred = (each[:, None] if each.ndim == 1 else each for each in pair)
            self._add(self._score(np.subtract(label, pred, dtype=np.float64)), 1)


@register
class MAE(_ErrorMetric):
    """The mean absolute error of each batch, averaged over batches."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> float:
        return np.abs(errors).mean()


@register
class MSE(_ErrorMetric):
    """The mean squared error of each batch, averaged over batches."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> float:
        return np.square(errors).mean()


@register
class RMSE(_ErrorMetric):
    """The root of the mean squared error of each batch, averaged over batches."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> float:
        return math.sqrt(np.square(errors).mean())


class _Moments:
    """The running means of some variables, and the sums of the products of their deviations."""

    def __init__(self, count: int = 0, means: Any = 0.0, products: Any = 0.0) -> None:
        self.count, self.means, self.products = count, means, products

    def add(self, *variables: Any) -> "_Moments":
        """Merge in a batch by Chan's rule, which stays exact for values far from 0."""
        rows = np.array([np.ravel(each) for each in variables], np.float64)
        if added := rows.shape[1]:
            means = rows.mean(axis=1)
            deviations, shift, share = rows - means[:, None], means - self.means, added / (self.count + added)
            self.products = self.products + deviations @ deviations.T + np.outer(shift, shift) * self.count * share
            self.means, self.count = self.means + shift * share, self.count + added
        return self

    def correlation(self) -> float:
        spread = math.sqrt(self.products[0, 0] * self.products[1, 1]) if self.count else 0
        return float(self.products[0, 1] / spread) if spread else math.nan


@register
@alias("pearsonr")
class PearsonCorrelation(EvalMetric):
    """Pearson's correlation of labels and predictions: of all elements ("micro"), or averaged over arrays."""

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        self.average = averaging(average)
        super().__init__(name, output_names, label_names, average=average, has_global_stats=True)

    def reset(self) -> None:
        super().reset()
        self._local, self._global = _Moments(), _Moments()

    def reset_local(self) -> None:
        super().reset_local()
        self.reset_micro()

    def reset_micro(self) -> None:
        """Forget the moments from which `get` computes the "micro" correlation."""
        self._local = _Moments()

    def update_variance(self, new_values: Any, *aggregate: Any) -> tuple[int, float, float]:
        """A (count, mean, sum of squared deviations), extended by `new_values`."""
        moments = _Moments(*aggregate).add(new_values)
        return moments.count, np.asarray(moments.means).item(), np.asarray(moments.products).item()

    def update_cov(self, label: Any, pred: Any) -> None:
        """Add two NumPy arrays to the moments of the "micro" correlation."""
        self._local.add(label, pred)
        self._global.add(label, pred)

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            check_label_shapes(label, pred, shape=True)
            self._add(_Moments().add(label, pred).correlation(), 1)
            if self.average == "micro":
                self.update_cov(label, pred)

    def get(self) -> tuple[str, float]:
        return super().get() if self.average == "macro" else (self.name, self._local.correlation())

    def get_global(self) -> tuple[str, float]:
        return super().get_global() if self.average == "macro" else (self.name, self._global.correlation())
