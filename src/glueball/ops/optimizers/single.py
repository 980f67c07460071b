"""Operators that update one weight. Each returns the new weight and changes its states in place.

A negative `clip_gradient` or bound means none.
"""

from typing import Any

from glueball.core import primitives as p
from glueball.core.extents import agree
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Scalar
from glueball.ops.optimizers import formulas
from glueball.ops.record import Updated, operator


def limit(attribute: float) -> float | None:
    return attribute if attribute >= 0 else None


def only_element(x: Tensor, name: str) -> Tensor:
    agree(x.size, 1, f"{name} must hold one number")
    return p.reshape(x, ())


def _gradient(wd: Any, rescale: Any, clip: float) -> dict[str, Any]:
    return {"wd": wd, "rescale": rescale, "clip": limit(clip)}


def _update(formula: formulas.Formula, weight: Tensor, grad: Tensor, /, *states: Tensor, **numbers: Any) -> Updated:
    """The states are the inputs that follow the gradient. `master=True` says that the last one is `weight32`."""
    stepped = formulas.step(formula, weight, grad, states, numbers.pop("master", False), **numbers)
    return Updated(stepped.weight, dict(enumerate(stepped.states, 2)))


@operator("sgd_update", same_shape=True)
def sgd_update(
    weight: Tensor, grad: Tensor, *, lr: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True,
) -> Updated:  # fmt: skip
    """A step of gradient descent. With `lazy_update`, a row-sparse gradient changes only its own rows."""
    return _update(formulas.sgd, weight, grad, lr=lr, **_gradient(wd, rescale_grad, clip_gradient))


@operator("sgd_mom_update", mutates=("mom",), same_shape=True)
def sgd_mom_update(
    weight: Tensor, grad: Tensor, mom: Tensor, *, lr: Scalar, momentum: Scalar = 0.0, wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0, lazy_update: bool = True,
) -> Updated:  # fmt: skip
    """`sgd_update` with momentum, which is kept in `mom`."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.sgd, weight, grad, mom, lr=lr, momentum=momentum, **gradient)


@operator("mp_sgd_update", mutates=("weight32",), same_shape=True)
def mp_sgd_update(
    weight: Tensor, grad: Tensor, weight32: Tensor, *, lr: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True,
) -> Updated:  # fmt: skip
    """`sgd_update` on the float32 copy `weight32`. The result has the dtype of `weight`."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.sgd, weight, grad, weight32, master=True, lr=lr, **gradient)


@operator("mp_sgd_mom_update", mutates=("mom", "weight32"), same_shape=True)
def mp_sgd_mom_update(
    weight: Tensor, grad: Tensor, mom: Tensor, weight32: Tensor, *, lr: Scalar, momentum: Scalar = 0.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0, lazy_update: bool = True,
) -> Updated:  # fmt: skip
    """`sgd_mom_update` on the float32 copy `weight32`."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.sgd, weight, grad, mom, weight32, master=True, lr=lr, momentum=momentum, **gradient)


@operator("nag_mom_update", mutates=("mom",), same_shape=True)
def nag_mom_update(
    weight: Tensor, grad: Tensor, mom: Tensor, *, lr: Scalar, momentum: Scalar = 0.0, wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """A step with Nesterov's momentum."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.nag, weight, grad, mom, lr=lr, momentum=momentum, **gradient)


@operator("mp_nag_mom_update", mutates=("mom", "weight32"), same_shape=True)
def mp_nag_mom_update(
    weight: Tensor, grad: Tensor, mom: Tensor, weight32: Tensor, *, lr: Scalar, momentum: Scalar = 0.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """`nag_mom_update` on the float32 copy `weight32`."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.nag, weight, grad, mom, weight32, master=True, lr=lr, momentum=momentum, **gradient)


@operator("signsgd_update", same_shape=True)
def signsgd_update(
    weight: Tensor, grad: Tensor, *, lr: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0,
    clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """A step of size `lr` against the sign of the gradient."""
    return _update(formulas.signum, weight, grad, lr=lr, **_gradient(wd, rescale_grad, clip_gradient))


@operator("signum_update", mutates=("mom",), same_shape=True)
def signum_update(
    weight: Tensor, grad: Tensor, mom: Tensor, *, lr: Scalar, momentum: Scalar = 0.0, wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0, wd_lh: float = 0.0,
) -> Updated:  # fmt: skip
    """A step along the sign of the momentum. `wd_lh` decays the weight directly."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.signum, weight, grad, mom, lr=lr, momentum=momentum, wd_lh=wd_lh, **gradient)


@operator("adam_update", mutates=("mean", "var"), same_shape=True)
def adam_update(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, lr: Scalar, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-8, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Updated:  # fmt: skip
    """A step of Adam. The bias correction must already be part of `lr`."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.adam, weight, grad, mean, var, lr=lr, beta1=beta1, beta2=beta2, eps=epsilon, **gradient)


@operator("ftml_update", mutates=("d", "v", "z"), same_shape=True)
def ftml_update(
    weight: Tensor, grad: Tensor, d: Tensor, v: Tensor, z: Tensor, *, lr: Scalar, beta1: float = 0.6,
    beta2: float = 0.999, epsilon: float = 1e-8, t: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0,
    clip_grad: float = -1.0,
) -> Updated:  # fmt: skip
    """Step number `t` of Follow the Moving Leader."""
    gradient = _gradient(wd, rescale_grad, clip_grad)
    return _update(formulas.ftml, weight, grad, d, v, z, lr=lr, beta1=beta1, beta2=beta2, eps=epsilon, t=t, **gradient)


@operator("ftrl_update", mutates=("z", "n"), same_shape=True)
def ftrl_update(
    weight: Tensor, grad: Tensor, z: Tensor, n: Tensor, *, lr: Scalar, lamda1: float = 0.01, beta: float = 1.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """A step of Follow the Regularized Leader, with the L1 penalty `lamda1`."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.ftrl, weight, grad, z, n, lr=lr, lamda1=lamda1, beta=beta, **gradient)


@operator("rmsprop_update", mutates=("n",), same_shape=True)
def rmsprop_update(
    weight: Tensor, grad: Tensor, n: Tensor, *, lr: Scalar, gamma1: float = 0.95, epsilon: float = 1e-8,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0, clip_weights: float = -1.0,
) -> Updated:  # fmt: skip
    """A step divided by the gradient's running root mean square."""
    numbers = {"lr": lr, "gamma1": gamma1, "eps": epsilon, "clip_weights": limit(clip_weights)}
    numbers |= _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.rmsprop, weight, grad, n, **numbers)


@operator("rmspropalex_update", mutates=("n", "g", "delta"), same_shape=True)
def rmspropalex_update(
    weight: Tensor, grad: Tensor, n: Tensor, g: Tensor, delta: Tensor, *, lr: Scalar, gamma1: float = 0.95,
    gamma2: float = 0.9, epsilon: float = 1e-8, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0,
    clip_gradient: float = -1.0, clip_weights: float = -1.0,
) -> Updated:  # fmt: skip
    """A step divided by the gradient's running standard deviation, with momentum `gamma2`."""
    numbers = {"lr": lr, "gamma1": gamma1, "gamma2": gamma2, "eps": epsilon, "clip_weights": limit(clip_weights)}
    numbers |= _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.rmsprop, weight, grad, n, g, delta, **numbers)


@operator("_sparse_adagrad_update", mutates=("history",), same_shape=True)
def adagrad_update(
    weight: Tensor, grad: Tensor, history: Tensor, *, lr: Scalar, epsilon: float = 1e-7, wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """A step divided by the root of the summed squares of all gradients so far."""
    gradient = _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.adagrad, weight, grad, history, lr=lr, eps=epsilon, **gradient)


@operator("_contrib_group_adagrad_update", mutates=("history",))
def group_adagrad_update(
    weight: Tensor, grad: Tensor, history: Tensor, *, lr: Scalar, rescale_grad: Scalar = 1.0,
    clip_gradient: float = -1.0, epsilon: float = 1e-5,
) -> Updated:  # fmt: skip
    """AdaGrad with one rate for each row."""
    gradient = _gradient(0, rescale_grad, clip_gradient)
    return _update(formulas.adagrad, weight, grad, history, lr=lr, eps=epsilon, by_row=True, **gradient)


@operator("_adamw_update", mutates=("mean", "var"))
def adamw_update(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, rescale_grad: Tensor, *, lr: Scalar, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-8, wd: Scalar = 0.0, eta: Scalar, clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """Adam with decoupled weight decay, all scaled by `eta`. A `rescale_grad` of 0, NaN or infinity skips it."""
    numbers = {"lr": lr, "eta": eta, "beta1": beta1, "beta2": beta2, "eps": epsilon}
    numbers |= _gradient(wd, only_element(rescale_grad, "rescale_grad"), clip_gradient)
    return _update(formulas.adamw, weight, grad, mean, var, **numbers)


@operator("_mp_adamw_update", mutates=("mean", "var", "weight32"))
def mp_adamw_update(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, weight32: Tensor, rescale_grad: Tensor, *, lr: Scalar,
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: Scalar = 0.0, eta: Scalar,
    clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """`adamw_update` on the float32 copy `weight32`."""
    numbers = {"lr": lr, "eta": eta, "beta1": beta1, "beta2": beta2, "eps": epsilon}
    numbers |= _gradient(wd, only_element(rescale_grad, "rescale_grad"), clip_gradient)
    return _update(formulas.adamw, weight, grad, mean, var, weight32, master=True, **numbers)


@operator("lamb_update_phase1", mutates=("mean", "var"), same_shape=True)
def lamb_update_phase1(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, *, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-6, t: Scalar, bias_correction: bool = True, wd: Scalar, rescale_grad: Scalar = 1.0,
    clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """The direction of step number `t` of LAMB."""
    numbers = {"beta1": beta1, "beta2": beta2, "eps": epsilon, "t": t, "bias_correction": bias_correction}
    numbers |= _gradient(wd, rescale_grad, clip_gradient)
    return _update(formulas.lamb_direction, weight, grad, mean, var, **numbers)


@operator("mp_lamb_update_phase1", mutates=("mean", "var"), same_shape=True)
def mp_lamb_update_phase1(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, weight32: Tensor, *, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-6, t: Scalar, bias_correction: bool = True, wd: Scalar,
    rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
) -> Updated:  # fmt: skip
    """`lamb_update_phase1` from the float32 copy `weight32`, in its dtype."""
    return lamb_update_phase1(
        weight32, grad, mean, var, beta1=beta1, beta2=beta2, epsilon=epsilon, t=t, bias_correction=bias_correction,
        wd=wd, rescale_grad=rescale_grad, clip_gradient=clip_gradient,
    )  # fmt: skip


@operator("lamb_update_phase2")
def lamb_update_phase2(
    weight: Tensor, g: Tensor, r1: Tensor, r2: Tensor, *, lr: Scalar, lower_bound: float = -1.0,
    upper_bound: float = -1.0,
) -> Tensor:  # fmt: skip
    """A step along the direction `g`, scaled by the weight's bounded norm `r1` over the direction's norm `r2`."""
    norms = only_element(r1, "r1"), only_element(r2, "r2")
    bounds = {"lower": limit(lower_bound), "upper": limit(upper_bound)}
    return formulas.step(formulas.lamb_descent, weight, g, (), False, lr=lr, norms=norms, **bounds).weight


@operator("mp_lamb_update_phase2", mutates=("weight32",))
def mp_lamb_update_phase2(
    weight: Tensor, g: Tensor, r1: Tensor, r2: Tensor, weight32: Tensor, *, lr: Scalar, lower_bound: float = -1.0,
    upper_bound: float = -1.0,
) -> Updated:  # fmt: skip
    """`lamb_update_phase2` on the float32 copy `weight32`."""
    value = lamb_update_phase2(weight32, g, r1, r2, lr=lr, lower_bound=lower_bound, upper_bound=upper_bound)
    return Updated(p.cast(value, weight.dtype), weight32=value)
