"""The functions of update operators that need more than their records: lazy rows, `out` as an input, and lists."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glueball.ops import OPERATORS
from glueball.runtime.rows import gathered
from mxnet._frontend import imperative
from mxnet._frontend.functions import make_function
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse import RowSparseNDArray

__all__ = [
    "adam_update", "all_finite", "ftrl_update", "mp_sgd_mom_update", "mp_sgd_update", "multi_all_finite",
    "sgd_mom_update", "sgd_update",
]  # fmt: skip


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return imperative.call_function(OPERATORS[name], args, kwargs, NDArray)


def _wrapping(name: str, exposed: str) -> Callable[[Any], Any]:
    """Gives a function the name, signature and documentation of an operator's own."""
    return functools.wraps(make_function(name, exposed, __name__, lambda *unused: None, imperative.TRAILING))


def _row_wise(name: str, is_lazy: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
    """The operator, run on the rows of a row-sparse gradient alone where `is_lazy(arguments)` says so."""

    @_wrapping(name, name.removeprefix("_sparse_").removeprefix("_contrib_"))
    def function(*args: Any, **kwargs: Any) -> Any:
        grad = args[1] if len(args) > 1 else kwargs.get("grad")
        if not isinstance(grad, RowSparseNDArray):
            return _call(name, *args, **kwargs)
        given = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
        given |= given.pop("kwargs", {})
        names = [one for one in OPERATORS[name].declared_inputs if one != "grad"]
        fits = all(isinstance(given.get(one), NDArray) and given[one].shape[:1] == grad.shape[:1] for one in names)
        if not fits or not is_lazy(given):
            return _call(name, **given)
        weight, out = given["weight"], given.pop("out", None)
        tables = [given[one] for one in names]
        tables[0] = weight if out is weight else weight.copy() if out is None else weight.copyto(out)
        with gathered(grad._as_rows(), tables) as (values, *parts):
            _call(name, **given | dict(zip(names, parts), grad=values, out=parts[0]))
        return tables[0]

    return function


def _asked(given: dict[str, Any]) -> bool:
    return OPERATORS["sgd_update"].parse_one("lazy_update", given.get("lazy_update"))


sgd_update = _row_wise("sgd_update", _asked)
sgd_mom_update = _row_wise("sgd_mom_update", _asked)
mp_sgd_update = _row_wise("mp_sgd_update", _asked)
mp_sgd_mom_update = _row_wise("mp_sgd_mom_update", _asked)
adam_update = _row_wise("adam_update", _asked)
ftrl_update = _row_wise("ftrl_update", lambda given: given["weight"].stype == "row_sparse")
adagrad_update = _row_wise("_sparse_adagrad_update", lambda given: not given.get("wd"))
group_adagrad_update = _row_wise("_contrib_group_adagrad_update", lambda given: True)

# What `mx.nd.sparse` offers.
ROW_WISE = {one.__name__: one for one in (sgd_update, sgd_mom_update, adam_update, ftrl_update, adagrad_update)}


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
