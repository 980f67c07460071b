"""Every update rule, written once for the update operators and for the optimizers' fused step.

A formula maps (weight, gradient, *states) to (weight, *states). Its keywords are numbers or weak scalar tensors;
a limit of None is no limit.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from glueball.core import primitives as p
from glueball.core.dtypes import is_float
from glueball.core.errors import require
from glueball.core.extents import agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops import context

Formula: TypeAlias = Callable[..., Sequence[Tensor]]
Results: TypeAlias = tuple[Tensor, ...]


class Stepped(NamedTuple):
    weight: Tensor
    states: list[Tensor]  # ends with the master weight, if there is one


def step(
    formula: Formula, weight: Tensor, grad: Tensor, states: Sequence[Tensor], has_master: bool, /, **numbers: Any
) -> Stepped:
    """Apply `formula` in at least float32. With `has_master`, the last state is the weight at full precision."""
    require(is_float(weight.dtype), f"only floating-point weights can be updated, not {weight.dtype}")
    agree_shapes(grad.shape, weight.shape, "the gradient must have the weight's shape")
    current, moments = (states[-1], states[:-1]) if has_master else (weight, states)
    working = p.widen(current).dtype
    value, *moved = formula(*[p.cast(x, working) for x in (current, grad, *moments)], **numbers)
    stored = [*moved, value] if has_master else moved
    for new, old in zip([value, *stored], [weight, *states], strict=True):
        agree_shapes(old.shape, new.shape, "each state must have the weight's shape")
    return Stepped(p.cast(value, weight.dtype), [p.cast(new, old.dtype) for new, old in zip(stored, states)])


def limited(x: Tensor, limit: Any) -> Tensor:
    return x if limit is None else p.clip(x, -limit, limit)


def blend(old: Tensor, new: Tensor, keep: Any) -> Tensor:
    """An exponential moving average."""
    return keep * old + (1 - keep) * new


def decay_after_clipping(weight: Tensor, grad: Tensor, *, wd: Any, rescale: Any, clip: Any) -> Tensor:
    return limited(grad * rescale, clip) + wd * weight


def decay_before_clipping(weight: Tensor, grad: Tensor, *, wd: Any, rescale: Any, clip: Any) -> Tensor:
    return limited(grad * rescale + wd * weight, clip)


def sgd(weight: Tensor, grad: Tensor, mom: Tensor | None = None, *, lr: Any, momentum: Any = 0, **rest: Any) -> Results:
    descent = lr * decay_after_clipping(weight, grad, **rest)
    if mom is None:
        return (weight - descent,)
    mom = momentum * mom - descent
    return weight + mom, mom


def nag(weight: Tensor, grad: Tensor, mom: Tensor | None = None, *, lr: Any, momentum: Any, **rest: Any) -> Results:
    if mom is None:
        return sgd(weight, grad, lr=lr, **rest)
    descent = lr * decay_after_clipping(weight, grad, **rest)
    mom = momentum * mom
    weight = weight + (momentum * (mom - descent) - descent)
    # As in MXNet, the decay that enters the momentum is that of the new weight.
    return weight, mom - lr * decay_after_clipping(weight, grad, **rest)


def signum(
    weight: Tensor, grad: Tensor, mom: Tensor | None = None, *, lr: Any, momentum: Any = 0, wd_lh: Any = 0, **rest: Any
) -> Results:
    if mom is None:
        return (weight - lr * (p.sign(grad * rest["rescale"]) + (rest["wd"] + wd_lh) * weight),)
    mom = blend(mom, -decay_after_clipping(weight, grad, **rest), momentum)
    return weight + lr * (p.sign(mom) - wd_lh * weight), mom


def sgld(weight: Tensor, grad: Tensor, *, lr: Any, **rest: Any) -> Results:
    noise = p.random_normal(context.random_key(), weight.shape, weight.dtype)
    return (weight - lr / 2 * decay_after_clipping(weight, grad, **rest) + p.sqrt(lr) * noise,)


def dcasgd(weight: Tensor, grad: Tensor, *states: Tensor, lamda: Any, rescale: Any, clip: Any, **rest: Any) -> Results:
    """The states are the momentum, if there is one, and the weight before the last step."""
    grad = limited(grad * rescale, clip)
    compensated = grad + lamda * grad * grad * (weight - states[-1])
    return *sgd(weight, compensated, *states[:-1], rescale=1, clip=None, **rest), weight


def moved_moments(grad: Tensor, mean: Tensor, var: Tensor, beta1: Any, beta2: Any) -> tuple[Tensor, Tensor]:
    return blend(mean, grad, beta1), blend(var, grad * grad, beta2)


def adam(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, lr: Any, beta1: Any, beta2: Any, eps: Any, **rest: Any
) -> Results:
    """The bias correction is the caller's, as a factor of `lr`."""
    mean, var = moved_moments(decay_before_clipping(weight, grad, **rest), mean, var, beta1, beta2)
    return weight - lr * mean / (p.sqrt(var) + eps), mean, var


def adamw(weight: Tensor, grad: Tensor, *moments: Tensor, lr: Any, eta: Any, wd: Any, **rest: Any) -> Results:
    """`rescale` is a tensor. Where it is 0, infinite or NaN, as after an overflow, nothing changes."""
    rescale = rest["rescale"] = p.cast(rest["rescale"], weight.dtype)
    value, mean, var = adam(weight, grad, *moments, lr=eta * lr, wd=0, **rest)
    usable = p.not_equal(rescale, 0) & (p.absolute(rescale) < float("inf"))
    stepped = (value - eta * wd * weight, mean, var)
    return tuple(p.where(usable, new, old) for new, old in zip(stepped, (weight, *moments)))


def adamax(
    weight: Tensor, grad: Tensor, mean: Tensor, peak: Tensor, *, lr: Any, beta1: Any, beta2: Any, **rest: Any
) -> Results:
    grad = decay_before_clipping(weight, grad, **rest)
    mean, peak = blend(mean, grad, beta1), p.maximum(beta2 * peak, p.absolute(grad))
    return weight - lr * mean / p.where(p.equal(peak, 0), 1, peak), mean, peak


def nadam(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, lr: Any, beta1: Any, beta2: Any, eps: Any,
    grad_share: Any, mean_share: Any, var_share: Any, **rest: Any,
) -> Results:  # fmt: skip
    """The three shares hold the momentum schedule and the bias corrections."""
    grad = decay_before_clipping(weight, grad, **rest)
    mean, var = moved_moments(grad, mean, var, beta1, beta2)
    return weight - lr * (grad_share * grad + mean_share * mean) / (p.sqrt(var_share * var) + eps), mean, var


def ftml(
    weight: Tensor, grad: Tensor, d: Tensor, v: Tensor, z: Tensor, *, lr: Any, beta1: Any, beta2: Any, eps: Any,
    t: Any, **rest: Any,
) -> Results:  # fmt: skip
    grad = decay_before_clipping(weight, grad, **rest)
    v = blend(v, grad * grad, beta2)
    divisor = (1 - beta1**t) / lr * (p.sqrt(v / (1 - beta2**t)) + eps)
    z = blend(z, grad, beta1) - (divisor - beta1 * d) * weight
    return -z / divisor, divisor, v, z


def ftrl(
    weight: Tensor, grad: Tensor, z: Tensor, n: Tensor, *, lr: Any, lamda1: Any, beta: Any, wd: Any, rescale: Any,
    clip: Any,
) -> Results:  # fmt: skip
    grad = limited(grad * rescale, clip)
    total = n + grad * grad
    z = z + grad - (p.sqrt(total) - p.sqrt(n)) * weight / lr
    shrunk = (p.sign(z) * lamda1 - z) / ((beta + p.sqrt(total)) / lr + wd)
    return p.where(p.absolute(z) <= lamda1, 0, shrunk), z, total


def rmsprop(
    weight: Tensor, grad: Tensor, n: Tensor, *centered: Tensor, lr: Any, gamma1: Any, gamma2: Any = 0, eps: Any,
    clip_weights: Any, **rest: Any,
) -> Results:  # fmt: skip
    """The centered form has two more states: the mean gradient and the last change of the weight."""
    grad = decay_before_clipping(weight, grad, **rest)
    n = blend(n, grad * grad, gamma1)
    if not centered:
        return limited(weight - lr * grad / p.sqrt(n + eps), clip_weights), n
    mean = blend(centered[0], grad, gamma1)
    # Under a steady gradient the variance tends to 0, and rounding would take it below.
    delta = gamma2 * centered[1] - lr * grad / p.sqrt(p.maximum(n - mean * mean, 0) + eps)
    return limited(weight + delta, clip_weights), n, mean, delta


def adagrad(
    weight: Tensor, grad: Tensor, history: Tensor, *, lr: Any, eps: Any, wd: Any, rescale: Any, clip: Any,
    by_row: bool = False,
) -> Results:  # fmt: skip
    """With `by_row`, the history holds one mean square for each row."""
    grad = limited(grad * rescale, clip)
    history = history + (p.mean(grad * grad, range(1, grad.ndim), keepdims=True) if by_row else grad * grad)
    return weight - lr * (grad / p.sqrt(history + eps) + wd * weight), history


def adadelta(
    weight: Tensor, grad: Tensor, grads: Tensor, deltas: Tensor, *, rho: Any, eps: Any, wd: Any, rescale: Any, clip: Any
) -> Results:
    """The states are the mean squares of the gradients and of the steps."""
    grad = limited(grad * rescale, clip)
    grads = blend(grads, grad * grad, rho)
    delta = p.sqrt(deltas + eps) / p.sqrt(grads + eps) * grad
    return weight - (delta + wd * weight), grads, blend(deltas, delta * delta, rho)


def lamb_direction(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, beta1: Any, beta2: Any, eps: Any, t: Any,
    bias_correction: bool, wd: Any, rescale: Any, clip: Any,
) -> Results:  # fmt: skip
    """In place of the weight, it gives the direction that `lamb_descent` goes in."""
    mean, var = moved_moments(limited(grad * rescale, clip), mean, var, beta1, beta2)
    first, second = (mean / (1 - beta1**t), var / (1 - beta2**t)) if bias_correction else (mean, var)
    return first / (p.sqrt(second) + eps) + wd * weight, mean, var


def lamb_descent(
    weight: Tensor, direction: Tensor, *, lr: Any, norms: Sequence[Tensor], lower: Any, upper: Any
) -> Results:
    """`norms` are those of the weight and of the direction."""
    size, length = (p.cast(p.reshape(norm, ()), weight.dtype) for norm in norms)
    size = size if lower is None else p.maximum(size, lower)
    size = size if upper is None else p.minimum(size, upper)
    return (weight - lr * p.where(p.equal(size, 0) | p.equal(length, 0), 1, size / length) * direction,)


def lamb(weight: Tensor, grad: Tensor, *moments: Tensor, lr: Any, lower: Any, upper: Any, **rest: Any) -> Results:
    direction, mean, var = lamb_direction(weight, grad, *moments, **rest)
    norms = [p.sqrt(p.reduce_sum(x * x)) for x in (weight, direction)]
    return *lamb_descent(weight, direction, lr=lr, norms=norms, lower=lower, upper=upper), mean, var
