"""Loss functions.

Unless its own description differs, a loss returns one number for each sample: the mean over all axes but `batch_axis`.
Before that mean it is multiplied by the number `weight` and by the array `sample_weight`, which is broadcast: for
predictions of shape (64, 10), a weight for each sample has shape (64, 1).
"""

import math
from typing import Any

from mxnet._api import API_2
from mxnet.base import numeric_types
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

_TINY = 1e-12  # keeps logarithms and quotients finite


def _apply_weighting(F: Any, loss: Any, weight: float | None = None, sample_weight: Any = None) -> Any:
    """`loss` times whichever of the two weights is given."""
    if weight is not None and not isinstance(weight, numeric_types):
        raise TypeError(f"weight must be a number, not {type(weight).__name__}; an array goes in sample_weight")
    weighted = loss if sample_weight is None else flavoured(F, loss).broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    return flavoured(F, y).reshape_like(x, y)


def _logistic_loss(F: Any, logits: Any, positive: Any, negative: Any) -> Any:
    """`-positive * log(p) - negative * log(1 - p)` for `p = sigmoid(logits)`.

    Neither term cancels against the other, and the gradient is right at 0, where a form with `abs` has a kink.
    """
    return positive * F.Activation(-logits, act_type="softrelu") + negative * F.Activation(logits, act_type="softrelu")


def _divergence(F: Any, log_predicted: Any, target: Any) -> Any:
    return target * (F.log(target + _TINY) - log_predicted)


class Loss(HybridBlock):
    """The base of all losses. A subclass defines `hybrid_forward`."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def _per_sample(self, F: Any, loss: Any, sample_weight: Any) -> Any:
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight), axis=self._batch_axis, exclude=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"


class L2Loss(Loss):
    """Half the squared error."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        return self._per_sample(F, F.square(F.reshape_like(label, pred) - pred) * 0.5, sample_weight)


class L1Loss(Loss):
    """The absolute error."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        return self._per_sample(F, F.abs(F.reshape_like(label, pred) - pred), sample_weight)


class HuberLoss(Loss):
    """For an error `e`: `e**2 / (2 * rho)` up to `abs(e) == rho`, and `abs(e) - rho / 2` beyond."""

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        error = F.abs(F.reshape_like(label, pred) - pred)
        is_far = F._internal._greater_scalar(error, scalar=self._rho)
        loss = F.where(is_far, error - self._rho / 2, F.square(error) / (2 * self._rho))
        return self._per_sample(F, loss, sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy of labels between 0 and 1 with logits or, if `from_sigmoid`, with probabilities.

    `pos_weight`, which is broadcast, multiplies the term of the positive class.
    """

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        positive = F.reshape_like(label, pred)
        negative = 1 - positive
        if pos_weight is not None:
            positive = F.broadcast_mul(positive, pos_weight)
        if self._from_sigmoid:
            loss = -(positive * F.log(pred + _TINY) + negative * F.log(1 - pred + _TINY))
        else:
            loss = _logistic_loss(F, pred, positive, negative)
        return self._per_sample(F, loss, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss


class LogisticLoss(Loss):
    """`log(1 + exp(-pred * label))` for "signed" labels of -1 and 1. "binary" labels are 0 and 1."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Any
    ) -> None:
        if label_format not in ("signed", "binary"):
            raise ValueError(f"label_format must be 'signed' or 'binary', not {label_format!r}")
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = label_format

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        label = F.reshape_like(label, pred)
        positive = (label + 1) / 2 if self._label_format == "signed" else label
        return self._per_sample(F, _logistic_loss(F, pred, positive, 1 - positive), sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of labels with the softmax of `pred` along `axis`.

    Labels are class indices if `sparse_label`, and otherwise distributions of `pred`'s shape. With `from_logits`,
    `pred` already holds log-probabilities.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        log_predicted = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(log_predicted, label, axis=self._axis, keepdims=True)
        else:
            likelihood = F.sum(log_predicted * F.reshape_like(label, pred), axis=self._axis, keepdims=True)
        return self._per_sample(F, -likelihood, sample_weight)


SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The Kullback-Leibler divergence: each sample's sum of `label * (log(label) - pred)`, for log-probabilities.

    Without `from_logits`, `pred` first goes through a log-softmax along `axis`. `MXNET_API=2` makes the sum a mean.
    """

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        log_predicted = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(F, _divergence(F, log_predicted, label), self._weight, sample_weight)
        return (F.mean if API_2 else F.sum)(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification: the negative log-likelihood of each unaligned label sequence.

    `pred` holds logits, and its last class is the blank. Labels end at the first -1 unless `label_lengths` is given.
    """

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Any
    ) -> None:
        if layout not in ("NTC", "TNC") or label_layout not in ("NT", "TN"):
            raise ValueError(f"the layouts must be NTC or TNC, and NT or TN, not {layout!r} and {label_layout!r}")
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        F = flavoured(F, pred)
        loss = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1),
            label if self._label_layout == "NT" else F.swapaxes(label, dim1=0, dim2=1),
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, loss, self._weight, sample_weight)


class _MarginLoss(Loss):
    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * F.reshape_like(label, pred))


class HingeLoss(_MarginLoss):
    """`max(0, margin - pred * label)`, for labels of -1 and 1."""

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        return self._per_sample(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """The square of `HingeLoss`'s terms."""

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        return self._per_sample(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class TripletLoss(_MarginLoss):
    """By how much `positive` fails to be `margin` nearer to `pred` than `negative` is, in squared distance."""

    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, pred)
        near, far = (F.square(F.reshape_like(other, pred) - pred) for other in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(excess + self._margin), self._weight, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts under a Poisson distribution, as one mean over all elements.

    `pred` is the logarithm of the rate if `from_logits`, and otherwise the rate. `compute_full` adds Stirling's
    estimate of `log(target!)` for targets above 1. Under `MXNET_API=2` there is a mean for each sample.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-08) -> Any:
        F = flavoured(F, pred)
        count = F.reshape_like(target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - count * log_rate
        if self._compute_full:
            floored = F._internal._maximum_scalar(count, scalar=1.0)  # log(0) would poison the terms masked below
            stirling = (floored + 0.5) * F.log(floored) - floored + math.log(math.tau) / 2
            loss = loss + stirling * F._internal._greater_scalar(count, scalar=1.0)
        loss = _apply_weighting(F, loss, self._weight, sample_weight)
        return F.mean(loss, axis=self._batch_axis, exclude=True) if API_2 else F.mean(loss)


class CosineEmbeddingLoss(Loss):
    """For pairs of vectors: `1 - cosine` where the label is 1, and `max(0, cosine - margin)` where it is -1.

    The result is a column, of shape (pairs, 1); under `MXNET_API=2`, a vector.
    """

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None) -> Any:
        F = flavoured(F, input2)
        input1 = F.reshape_like(input1, input2)
        lengths = F._internal._maximum_scalar(F.norm(input1, axis=-1) * F.norm(input2, axis=-1), scalar=_TINY)
        cosine = F.reshape(F.sum(input1 * input2, axis=-1) / lengths, shape=(-1, 1))
        label = F.reshape(label, shape=(-1, 1))
        alike, unlike = (F._internal._equal_scalar(label, scalar=sign) for sign in (1, -1))
        loss = alike * (1 - cosine) + unlike * F.relu(cosine - self._margin)
        loss = _apply_weighting(F, loss, self._weight, sample_weight)
        return F.mean(loss, axis=self._batch_axis, exclude=True) if API_2 else loss


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row `i` of `x1` should be nearest to row `i` of `x2`, of all rows in the batch.

    The loss is the divergence of the softmax of negative squared distances from a target that gives the share
    `smoothing_parameter` to the other rows. It needs at least two rows.
    """

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        F = flavoured(F, x1)
        if self._batch_axis:
            x1, x2 = (F.swapaxes(x, dim1=0, dim2=self._batch_axis) for x in (x1, x2))
        distances = F.sum(F.square(F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))), axis=2)
        partner = F.diag(F.ones_like(F.diag(distances)))
        others = F.broadcast_div(1 - partner, F.sum(1 - partner, axis=1, keepdims=True))
        target = partner * (1 - self.smoothing_parameter) + others * self.smoothing_parameter
        loss = (F.mean if API_2 else F.sum)(_divergence(F, F.log_softmax(-distances, axis=1), target), axis=1)
        return _apply_weighting(F, loss, self._weight)
