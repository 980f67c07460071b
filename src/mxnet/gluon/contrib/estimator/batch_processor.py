"""What an estimator does with one batch."""

from typing import Any

from mxnet import autograd
from mxnet.gluon.utils import split_and_load

__all__ = ["BatchProcessor"]

# The data, labels, predictions and losses, each a list with one array a context.
Outcome = tuple[list[Any], list[Any], list[Any], list[Any]]


class BatchProcessor:
    """Handles batches of (data, label). Subclass it for networks with other inputs, outputs or losses."""

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> tuple[list[Any], list[Any]]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> Outcome:
        """The data, labels, predictions and losses of the validation network."""
        inputs, labels = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        predictions = list(map(estimator.val_net, inputs))
        return inputs, labels, predictions, list(map(estimator.val_loss, predictions, labels))

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> Outcome:
        """The same in training. It leaves gradients, which a `GradientUpdateHandler` applies."""
        inputs, labels = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            predictions = list(map(estimator.net, inputs))
            losses = list(map(estimator.loss, predictions, labels))
        autograd.backward(losses)
        return inputs, labels, predictions, losses
