"""The optimizers of MXNet 1.9.1. They live in this module because saved states name it.

Each passes further keywords on to `Optimizer`. Their formulas are in `glueball.ops.optimizers.formulas`.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from glueball.ops.optimizers import formulas
from mxnet import ndarray as nd
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Optimizer
from mxnet.optimizer.fused import FusedOptimizer, positive_or_none, zeros_for
from mxnet.optimizer.updater import Updater, get_updater

__all__ = [
    "DCASGD", "FTML", "LAMB", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "AdaDelta", "AdaGrad", "Adam", "Adamax", "Ftrl",
    "Nadam", "Optimizer", "RMSProp", "Signum", "Test", "Updater", "ccSGD", "create", "get_updater", "register",
]  # fmt: skip

register = Optimizer.register
create = Optimizer.create_optimizer

Indices = Sequence[Any]
Arrays = Sequence[NDArray]


class _WithMomentum(FusedOptimizer):
    """Its state is the momentum, or None while the coefficient is 0."""

    _formula: ClassVar[formulas.Formula] = formulas.sgd
    momentum: float

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_for(weight) if self.momentum else None

    def _settings(self) -> dict[str, Any]:
        return {"momentum": self.momentum}


class _WithMoments(FusedOptimizer):
    """Its states are two running statistics of the gradient, which forget at the rates `beta1` and `beta2`."""

    beta1: float
    beta2: float
    epsilon: float

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_for(weight), zeros_for(weight)

    def _settings(self) -> dict[str, Any]:
        return {"beta1": self.beta1, "beta2": self.beta2, "eps": self.epsilon}


@register
class SGD(_WithMomentum):
    """Gradient descent with momentum. With `lazy_update`, a row-sparse gradient changes only the rows that it has."""

    _master_first = False

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update, self.aggregate_num = momentum, lazy_update, 4


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_WithMomentum):
    """Gradient descent with Nesterov's momentum."""

    _formula = formulas.nag
    _master_first = False

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def _is_lazy(self, weight: NDArray) -> bool:
        return not self.momentum


@register
class Signum(_WithMomentum):
    """Steps of one size along the sign of the momentum. `wd_lh` is a decay applied to the weight directly."""

    _formula = formulas.signum

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def _settings(self) -> dict[str, Any]:
        return {"momentum": self.momentum, "wd_lh": self.wd_lh}


@register
class DCASGD(_WithMomentum):
    """Asynchronous SGD that compensates, with strength `lamda`, for gradients taken at the previous weight."""

    _formula = formulas.dcasgd

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.detach().copy()

    def _settings(self) -> dict[str, Any]:
        return {"momentum": self.momentum, "lamda": self.lamda}


@register
class SGLD(FusedOptimizer):
    """Langevin dynamics: half a gradient step, plus normal noise whose variance is the learning rate."""

    _formula = formulas.sgld

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)


def _sums_of_squares(arrays: Arrays) -> NDArray:
    stored = [getattr(array, "data", array) if array.stype == "row_sparse" else array for array in arrays]
    return nd.multi_sum_sq(*stored, num_arrays=len(arrays))


@register
class LARS(_WithMomentum):
    """SGD with each layer's rate scaled by `eta * |weight| / (|gradient| + wd * |weight| + eps)`.

    Weights that `param_idx2name` calls a gamma, a beta or a bias keep the plain rate. With `momentum_correction`,
    the momentum follows changes of the learning rate.
    """

    _master_first = False
    _decayed_suffixes = ("_weight",)
    _rated_at: int | None = None

    def __init__(
        self, momentum: float = 0.0, lazy_update: bool = True, eta: float = 0.001, eps: float = 0,
        momentum_correction: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(**kwargs)
        self.momentum, self.momentum_correction, self.lazy_update = momentum, momentum_correction, lazy_update
        self.eta, self.eps, self.aggregate_num = eta, eps, 4
        self.last_lr: Any = None
        self.cur_lr: Any = None

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        if self._rated_at != self.num_update:  # once a step, however many calls it takes
            self._rated_at, self.last_lr, self.cur_lr = self.num_update, self.cur_lr, self.learning_rate
        numbers = super()._numbers(indices, weights, grads)
        lrs, wds = (nd.array(numbers[name], weights[0].context) for name in ("lr", "wd"))
        sizes, slopes = _sums_of_squares(weights), _sums_of_squares(grads)
        scaled = nd.multi_lars(lrs, sizes, slopes, wds, eta=self.eta, eps=self.eps, rescale_grad=self.rescale_grad)
        for position, (index, rate) in enumerate(zip(indices, scaled.asnumpy().tolist())):
            if not self.idx2name.get(index, str(index)).endswith(("gamma", "beta", "bias")):
                numbers["lr"][position] = rate
        return numbers

    def _settings(self) -> dict[str, Any]:
        change = self.cur_lr / self.last_lr if self.momentum_correction and self.last_lr else 1
        return {"momentum": self.momentum * change}


@register
class LBSGD(_WithMomentum):
    """SGD for large batches: it averages `batch_scale` gradients, and warms the rate up to `batch_scale` times itself.

    `warmup_strategy` is "linear", "power2" or "sqrt"; or "lars", for a rate from each layer's norms instead.
    """

    _WARMUP_POWERS: ClassVar = {"linear": 1, "power2": 2, "sqrt": 0.5}

    def __init__(
        self, momentum: float = 0.0, multi_precision: bool = False, warmup_strategy: str = "linear",
        warmup_epochs: int = 5, batch_scale: int = 1, updates_per_epoch: int = 32, begin_epoch: int = 0,
        num_epochs: int = 60, **kwargs: Any,
    ) -> None:  # fmt: skip
        if warmup_strategy not in (*self._WARMUP_POWERS, "lars"):
            raise ValueError(f"warmup_strategy must be linear, power2, sqrt or lars, not {warmup_strategy!r}")
        super().__init__(multi_precision=multi_precision, **kwargs)
        self.momentum, self.batch_scale = momentum, batch_scale
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        self.updates_per_epoch, self.num_epochs = updates_per_epoch, num_epochs
        self.init_updates = begin_epoch * updates_per_epoch
        self.cumgrads: dict[Any, dict[str, Any]] = {}

    def _boost(self, count: int, weight: NDArray, grad: NDArray, wd: float) -> float:
        if self.warmup_strategy == "lars":
            size, slope = _sums_of_squares([weight, grad]).asnumpy().tolist()
            return min(max(math.sqrt(size / (slope + wd * size + 1e-18)), 0.01), 100)
        length = self.warmup_epochs * self.updates_per_epoch
        progress = count / length if count < length else 1
        return 1 + (self.batch_scale - 1) * progress ** self._WARMUP_POWERS[self.warmup_strategy]

    def _update_impl(self, indices: Any, weights: Any, grads: Any, states: Any, multi_precision: bool = False) -> None:
        due = []
        for index, weight, grad, state in zip(*self._as_lists(indices, weights, grads, states), strict=True):
            lr, wd = self._get_lr(index), self._get_wd(index)
            self._update_count(index)
            pending = self.cumgrads.setdefault(index, {"cum_grad": 0, "num_cums": self.init_updates})
            pending["cum_grad"] = grad.as_nd_ndarray() + pending["cum_grad"]
            pending["num_cums"] += 1
            if pending["num_cums"] % self.batch_scale == 0:
                mean, pending["cum_grad"] = pending["cum_grad"] / self.batch_scale, 0
                due.append((lr * self._boost(pending["num_cums"], weight, mean, wd), wd, weight, mean, state))
        if due:
            lrs, wds, weights, grads, states = zip(*due)
            self._apply({"lr": lrs, "wd": wds}, weights, grads, states, multi_precision)


@register
class Adam(_WithMoments):
    """Adam. With `lazy_update`, a row-sparse gradient changes only the rows that it has."""

    _formula = formulas.adam

    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        lazy_update: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.lazy_update = beta1, beta2, epsilon, lazy_update

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        numbers, counts = super()._numbers(indices, weights, grads), self._counts(indices)
        correction = {t: math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t) for t in set(counts)}
        return numbers | {"lr": [lr * correction[t] for lr, t in zip(numbers["lr"], counts)]}


@register
class Adamax(_WithMoments):
    """Adam with the gradient's decaying maximum in place of its root mean square."""

    _formula = formulas.adamax

    def __init__(self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    def _settings(self) -> dict[str, Any]:
        return {"beta1": self.beta1, "beta2": self.beta2}

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        numbers = super()._numbers(indices, weights, grads)
        return numbers | {"lr": [lr / (1 - self.beta1**t) for lr, t in zip(numbers["lr"], self._counts(indices))]}


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum, which rises towards `beta1` at the pace of `schedule_decay`."""

    _formula = formulas.nadam

    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        schedule_decay: float = 0.004, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.schedule_decay, self.m_schedule = schedule_decay, 1.0

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        shares = []
        for t in self._counts(indices):
            now, ahead = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
            self.m_schedule *= now  # once for each weight, not each step: runs tuned on MXNet depend on it
            product = self.m_schedule
            shares.append(((1 - now) / (1 - product), ahead / (1 - product * ahead), 1 / (1 - self.beta2**t)))
        names = ("grad_share", "mean_share", "var_share")
        return super()._numbers(indices, weights, grads) | dict(zip(names, zip(*shares)))


@register
class FTML(_WithMoments):
    """Follow the Moving Leader."""

    _formula = formulas.ftml

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return tuple(zeros_for(weight) for _ in "dvz")

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        return super()._numbers(indices, weights, grads) | {"t": self._counts(indices)}


@register
class LAMB(_WithMoments):
    """Adam's direction, with a length in proportion to each layer's norm. The two bounds limit that norm."""

    _formula = formulas.lamb

    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-6,
        lower_bound: float | None = None, upper_bound: float | None = None, bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.bias_correction = beta1, beta2, epsilon, bias_correction
        self.lower_bound, self.upper_bound, self.aggregate_num = lower_bound, upper_bound, 45

    def _settings(self) -> dict[str, Any]:
        bounds = {"lower": positive_or_none(self.lower_bound), "upper": positive_or_none(self.upper_bound)}
        return super()._settings() | bounds | {"bias_correction": bool(self.bias_correction)}

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        return super()._numbers(indices, weights, grads) | {"t": self._counts(indices)}


@register
class AdaGrad(FusedOptimizer):
    """Steps divided by the root of the summed squares of all gradients so far."""

    _formula = formulas.adagrad

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_for(weight, at_least_float32=True)

    def _settings(self) -> dict[str, Any]:
        return {"eps": self.float_stable_eps}

    def _is_lazy(self, weight: NDArray) -> bool:
        return not self.wd  # the other rows would not change anyway


@register
class RMSProp(FusedOptimizer):
    """Steps divided by the gradient's running root mean square, which forgets at the rate `gamma1`.

    If `centered`, it is the standard deviation, and steps have momentum `gamma2`. Weights stay within ±`clip_weights`.
    """

    _formula = formulas.rmsprop

    def __init__(
        self, learning_rate: float = 0.001, gamma1: float = 0.9, gamma2: float = 0.9, epsilon: float = 1e-8,
        centered: bool = False, clip_weights: float | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return tuple(zeros_for(weight, at_least_float32=True) for _ in range(3 if self.centered else 1))

    def _settings(self) -> dict[str, Any]:
        limit = positive_or_none(self.clip_weights)
        return {"gamma1": self.gamma1, "gamma2": self.gamma2, "eps": self.epsilon, "clip_weights": limit}


@register
class AdaDelta(FusedOptimizer):
    """Steps sized by the ratio of past steps to past gradients. The method has no learning rate."""

    _formula = formulas.adadelta

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_for(weight, at_least_float32=True), zeros_for(weight, at_least_float32=True)

    def _settings(self) -> dict[str, Any]:
        return {"rho": self.rho, "eps": self.epsilon}

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        return {"wd": super()._numbers(indices, weights, grads)["wd"]}


@register
class Ftrl(FusedOptimizer):
    """Follow the Regularized Leader. The L1 penalty `lamda1` makes weights exactly 0."""

    _formula = formulas.ftrl

    def __init__(self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.lr, self.beta = lamda1, learning_rate, beta

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_for(weight, at_least_float32=True), zeros_for(weight, at_least_float32=True)

    def _settings(self) -> dict[str, Any]:
        return {"lamda1": self.lamda1, "beta": self.beta}

    def _is_lazy(self, weight: NDArray) -> bool:
        return weight.stype == "row_sparse"


@register
class Test(Optimizer):
    """Adds the rescaled gradient to the weight, and keeps a copy of the result. It serves to test stores."""

    __test__ = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return zeros_for(weight)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        weight += self.rescale_grad * grad
        weight.copyto(state)
