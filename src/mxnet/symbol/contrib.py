"""Operators for detection, attention and other special uses, and control flow."""

import importlib
from typing import Any

from mxnet._frontend.symbolic import apply
from mxnet._frontend.zipfian import sample_zipfian
from mxnet.symbol.control_flow import cond, foreach, while_loop
from mxnet.symbol.functions import full
from mxnet.symbol.register import populate
from mxnet.symbol.symbol import Symbol


def rand_zipfian(true_classes: Symbol, num_sampled: int, range_max: int) -> Any:
    """`mx.nd.contrib.rand_zipfian`, in a graph."""
    return sample_zipfian(importlib.import_module("mxnet.symbol"), true_classes, num_sampled, range_max)


def _as_symbol(factor: Any) -> Symbol:
    return factor if isinstance(factor, Symbol) else full((1,), factor)


def adamw_update(
    weight: Symbol, grad: Symbol, mean: Symbol, var: Symbol, rescale_grad: Any, lr: float, eta: float,
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0, clip_gradient: float = -1,
    out: None = None, name: str | None = None, **kwargs: Any,
) -> Symbol:  # fmt: skip
    """`mx.nd.contrib.adamw_update`, in a graph."""
    kwargs.update(lr=lr, eta=eta, beta1=beta1, beta2=beta2, epsilon=epsilon, wd=wd, clip_gradient=clip_gradient)
    return apply(
        "_adamw_update", Symbol, weight, grad, mean, var, _as_symbol(rescale_grad), out=out, name=name, **kwargs
    )


def mp_adamw_update(
    weight: Symbol, grad: Symbol, mean: Symbol, var: Symbol, weight32: Symbol, rescale_grad: Any, lr: float,
    eta: float, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0,
    clip_gradient: float = -1, out: None = None, name: str | None = None, **kwargs: Any,
) -> Symbol:  # fmt: skip
    """`adamw_update` on the float32 copy `weight32`."""
    kwargs.update(lr=lr, eta=eta, beta1=beta1, beta2=beta2, epsilon=epsilon, wd=wd, clip_gradient=clip_gradient)
    inputs = (weight, grad, mean, var, weight32, _as_symbol(rescale_grad))
    return apply("_mp_adamw_update", Symbol, *inputs, out=out, name=name, **kwargs)


__all__ = ["adamw_update", "cond", "foreach", "mp_adamw_update", "rand_zipfian", "while_loop"]
__all__ += populate(globals(), "_contrib_")
