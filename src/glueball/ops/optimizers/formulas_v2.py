"""The update rules that MXNet 2 added or changed. It decays the weight after clipping the gradient, throughout."""

import functools
from typing import Any

from glueball.core import primitives as p
from glueball.core.tensor import Tensor
from glueball.ops.optimizers import formulas
from glueball.ops.optimizers.formulas import Formula, Results, blend, decay_after_clipping, limited, moved_moments

_UNTOUCHED: dict[str, Any] = {"wd": 0, "rescale": 1, "clip": None}


def _prepared(formula: Formula) -> Formula:
    """`formula`, given a gradient that is already rescaled, clipped and decayed."""

    @functools.wraps(formula)
    def prepared(weight: Tensor, grad: Tensor, *states: Tensor, wd: Any, rescale: Any, clip: Any, **rest: Any) -> Any:
        grad = decay_after_clipping(weight, grad, wd=wd, rescale=rescale, clip=clip)
        return formula(weight, grad, *states, **_UNTOUCHED, **rest)

    return prepared


adam = _prepared(formulas.adam)
dcasgd = _prepared(formulas.dcasgd)
ftml = _prepared(formulas.ftml)
nadam = _prepared(formulas.nadam)
nag = _prepared(formulas.nag)


def adamax(
    weight: Tensor, grad: Tensor, mean: Tensor, peak: Tensor, *, lr: Any, beta1: Any, beta2: Any, eps: Any, **rest: Any
) -> Results:
    grad = decay_after_clipping(weight, grad, **rest)
    mean, peak = blend(mean, grad, beta1), p.maximum(beta2 * peak, p.absolute(grad))
    return weight - lr * mean / (peak + eps), mean, peak


def adagrad(weight: Tensor, grad: Tensor, history: Tensor, *, lr: Any, eps: Any, **rest: Any) -> Results:
    grad = decay_after_clipping(weight, grad, **rest)
    history = history + grad * grad
    return weight - lr * grad / (p.sqrt(history) + eps), history


def adadelta(weight: Tensor, grad: Tensor, *states: Tensor, lr: Any, rho: Any, eps: Any, **rest: Any) -> Results:
    grad = decay_after_clipping(weight, grad, **rest)
    # From a weight of zero, the older rule gives the step itself.
    change, *moved = formulas.adadelta(p.zeros_like(weight), grad, *states, rho=rho, eps=eps, **_UNTOUCHED)
    return weight + lr * change, *moved


def rmsprop(
    weight: Tensor, grad: Tensor, *states: Tensor, lr: Any, rho: Any, momentum: Any, eps: Any, clip_weights: Any,
    **rest: Any,
) -> Results:  # fmt: skip
    """The state is the mean square; or, in the centered form, the mean, the mean square and the last change."""
    grad = decay_after_clipping(weight, grad, **rest)
    if len(states) == 1:
        square = blend(states[0], grad * grad, rho)
        return limited(weight - lr * grad / (p.sqrt(square) + eps), clip_weights), square
    mean, square, change = states
    settings = {"lr": lr, "gamma1": rho, "gamma2": momentum, "eps": eps, "clip_weights": clip_weights}
    weight, square, mean, change = formulas.rmsprop(weight, grad, square, mean, change, **settings, **_UNTOUCHED)
    return weight, mean, square, change


def adamw(weight: Tensor, grad: Tensor, *moments: Tensor, lr: Any, wd: Any, **rest: Any) -> Results:
    value, mean, var = formulas.adam(weight, grad, *moments, lr=lr, wd=0, **rest)
    return value - lr * wd * weight, mean, var


def adabelief(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, lr: Any, beta1: Any, beta2: Any, eps: Any, wd: Any,
    rescale: Any, clip: Any,
) -> Results:  # fmt: skip
    """This one decays before clipping."""
    grad = formulas.decay_before_clipping(weight, grad, wd=wd, rescale=rescale, clip=clip)
    mean = blend(mean, grad, beta1)
    var = blend(var, (grad - mean) * (grad - mean), beta2) + eps
    return weight - lr * mean / (p.sqrt(var) + eps), mean, var


def _length(x: Tensor) -> Tensor:
    return p.sqrt(p.reduce_sum(x * x))


def lans(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, lr: Any, beta1: Any, beta2: Any, eps: Any, t: Any,
    lower: Any, upper: Any, wd: Any, rescale: Any, clip: Any,
) -> Results:  # fmt: skip
    """Two of LAMB's descents, along the mean and along the gradient, which is first scaled to length 1."""
    grad = grad * rescale
    length = _length(grad)
    grad = limited(grad / p.where(p.equal(length, 0), 1, length), clip)
    mean, var = moved_moments(grad, mean, var, beta1, beta2)
    divisor, size, value = p.sqrt(var / (1 - beta2**t)) + eps, _length(weight), weight
    for share, along in ((beta1, mean / (1 - beta1**t)), (1 - beta1, grad)):
        direction = along / divisor + wd * weight
        norms = [size, _length(direction)]
        [value] = formulas.lamb_descent(value, direction, lr=lr * share, norms=norms, lower=lower, upper=upper)
    return value, mean, var
