"""The functions of update operators that need more than their records: `out` as an input, and lists."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glueball.ops import OPERATORS
from mxnet._frontend import imperative
from mxnet._frontend.functions import make_function
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray

__all__ = ["all_finite", "multi_all_finite"]


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return imperative.call_function(OPERATORS[name], args, kwargs, NDArray)


def _wrapping(name: str, exposed: str) -> Callable[[Any], Any]:
    """Gives a function the name, signature and documentation of an operator's own."""
    return functools.wraps(make_function(name, exposed, __name__, lambda *unused: None, imperative.TRAILING))


def _accumulating(name: str) -> Callable[..., Any]:
    @_wrapping(name, name)
    def function(*args: Any, init_output: bool = True, **kwargs: Any) -> Any:
        if init_output:
            return _call(name, *args, **kwargs)
        if (out := kwargs.pop("out", None)) is None:
            raise MXNetError(f"{name}: init_output=False continues an earlier result, so it needs out=")
        out *= _call(name, *args, **kwargs)
        return out

    return function


all_finite = _accumulating("all_finite")
multi_all_finite = _accumulating("multi_all_finite")

# The rest belongs to `mx.nd.contrib`.

Arrays = Sequence[NDArray]


def _as_array(number: Any, weight: NDArray) -> NDArray:
    return number if isinstance(number, NDArray) else _call("_full", shape=1, value=number, ctx=weight.context)


def _grouped(*lists: Arrays) -> list[NDArray]:
    return list(itertools.chain.from_iterable(zip(*lists, strict=True)))


def adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, rescale_grad: Any, lr: float, eta: float,
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0, clip_gradient: float = -1,
    out: Any = None, name: str | None = None, **kwargs: Any,
) -> NDArray:  # fmt: skip
    """Adam with decoupled weight decay, all scaled by `eta`. A `rescale_grad` of 0, NaN or infinity skips it."""
    inputs = (weight, grad, mean, var, _as_array(rescale_grad, weight))
    return _call("_adamw_update", *inputs, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, out, name, **kwargs)


def mp_adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray, rescale_grad: Any, lr: float,
    eta: float, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0,
    clip_gradient: float = -1, out: Any = None, name: str | None = None, **kwargs: Any,
) -> NDArray:  # fmt: skip
    """`adamw_update` on the float32 copy `weight32`."""
    inputs = (weight, grad, mean, var, weight32, _as_array(rescale_grad, weight))
    return _call("_mp_adamw_update", *inputs, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, out, name, **kwargs)


def multi_adamw_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, rescale_grad: Any, lrs: Any, wds: Any, etas: Any,
    out: Any = None, name: str | None = None, size: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`adamw_update` over lists."""
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, name=name)
    rescale = _as_array(rescale_grad, weights[0])
    return _call("_multi_adamw_update", *_grouped(weights, grads, mean, var), rescale, **kwargs)


def multi_mp_adamw_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays, rescale_grad: Any, lrs: Any,
    wds: Any, etas: Any, out: Any = None, name: str | None = None, size: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`mp_adamw_update` over lists."""
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, name=name)
    rescale = _as_array(rescale_grad, weights[0])
    return _call("_multi_mp_adamw_update", *_grouped(weights, grads, mean, var, weights32), rescale, **kwargs)


def multi_lamb_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, step_count: Any, lrs: Any, wds: Any, out: Any = None,
    num_tensors: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """A step of LAMB over lists."""
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights), out=out)
    return _call("_multi_lamb_update", *_grouped(weights, grads, mean, var), **kwargs)


def multi_mp_lamb_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays, step_count: Any, lrs: Any, wds: Any,
    out: Any = None, num_tensors: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`multi_lamb_update` on the float32 copies `weights32`."""
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights), out=out)
    return _call("_multi_mp_lamb_update", *_grouped(weights, grads, mean, var, weights32), **kwargs)
