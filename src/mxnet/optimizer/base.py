"""The base class of optimizers: rates, their multipliers and the count of updates.

Saved states hold optimizers, and libraries subclass them, so attributes and private methods keep MXNet's names.
"""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from mxnet._api import API_2
from mxnet.base import _as_list
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array

Registered = TypeVar("Registered", bound=type)


class Optimizer:
    """A subclass defines `create_state` and `update`. `index` identifies a weight across calls.

    As in MXNet 2, it may define `step` instead of `update`, and `fused_step`, which serves if `use_fused_step`.

    Gradients are multiplied by `rescale_grad` and clipped to ±`clip_gradient`; `wd` is the weight decay.
    `lr_scheduler` gives the learning rate from the number of updates, which starts at `begin_num_update`. With
    `multi_precision`, float16 weights are updated through a float32 copy. Multipliers of the rate and the decay come
    from the Parameters in `param_dict`, or by the names in `param_idx2name` from the annotations of `sym`.
    """

    opt_registry: ClassVar[dict[str, type]] = {}
    _decayed_suffixes: ClassVar[tuple[str, ...]] = ("",) if API_2 else ("_weight", "_gamma")
    _master_first: ClassVar[bool] = True  # where the float32 copy stands in a multi-precision state
    use_fused_step = False

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
        aggregate_num: int | None = None,
        use_fused_step: bool | None = None,
    ) -> None:
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.multi_precision, self.allow_np_array = multi_precision, is_np_array()
        # Above 0, `update_multi_precision` is given lists of up to this many weights. MXNet 2 always gives lists.
        self.aggregate_num = aggregate_num or int(API_2)
        if use_fused_step:
            self.use_fused_step = True

        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        self.lr_scheduler = lr_scheduler
        if None not in (lr_scheduler, learning_rate) and getattr(lr_scheduler, "base_lr", None) != learning_rate:
            warnings.warn(f"learning_rate={learning_rate} replaces the base_lr of the scheduler", stacklevel=3)
            lr_scheduler.base_lr = learning_rate

        self.num_update = self.begin_num_update = begin_num_update
        self._index_update_count: dict[Hashable, int] = {}
        self._all_index_update_counts = {0: self._index_update_count}

        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info: Any = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.lr_mult: dict[Any, float] = {}
        self.wd_mult: dict[Any, float] = {}
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: Registered) -> Registered:
        """A class decorator that lets `create`, and so `Trainer`, find an optimizer by its name in any case."""
        name = klass.__name__.lower()
        if (earlier := Optimizer.opt_registry.get(name)) is not None:
            warnings.warn(f"the optimizer {name!r} of {earlier.__module__} is replaced", stacklevel=2)
        Optimizer.opt_registry[name] = klass
        return klass

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> "Optimizer":
        """The registered optimizer of that name, made with these arguments."""
        known = Optimizer.opt_registry
        if name.lower() not in known:
            raise ValueError(f"there is no optimizer named {name!r}; choose from {', '.join(sorted(known))}")
        return known[name.lower()](**kwargs)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """What `update` keeps for this weight between steps: None, an array or a tuple of them."""

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change `weight` and `state` in place."""
        (self.fused_step if self.use_fused_step else self.step)(*self._as_lists(index, weight, grad, state))

    def step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        """`update`, with a list for each argument."""
        raise NotImplementedError(f"{type(self).__name__} must define update(index, weight, grad, state), or step")

    def fused_step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        """A faster form of `step`."""
        raise NotImplementedError(f"{type(self).__name__} must define fused_step, or pass use_fused_step=False")

    @staticmethod
    def _as_lists(index: Any, *rest: Any) -> Sequence[Sequence[Any]]:
        return (index, *rest) if isinstance(index, (list, tuple)) else [[one] for one in (index, *rest)]

    def _has_master(self, weight: NDArray) -> bool:
        return bool(self.multi_precision) and weight.dtype == np.float16

    def _master_and_rest(self, pair: Sequence[Any]) -> Sequence[Any]:
        """Takes a multi-precision state apart. It is its own inverse."""
        return pair if self._master_first else pair[::-1]

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """`create_state`, paired with a float32 copy of the weight where `multi_precision` calls for one."""
        if self._has_master(weight):
            master = weight.astype(np.float32).detach()
            return self._master_and_rest((master, self.create_state(index, master)))
        if weight.dtype == np.float16:
            warnings.warn("small updates are lost in float16 weights; pass multi_precision=True", stacklevel=2)
        return self.create_state(index, weight)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """`update`, for a state that `create_state_multi_precision` made."""
        if not any(map(self._has_master, _as_list(weight))):
            self.update(index, weight, grad, state)
            return
        indices, weights, grads, states = map(list, self._as_lists(index, weight, grad, state))
        masters = list(weights)
        for at in (at for at, one in enumerate(weights) if self._has_master(one)):
            (masters[at], states[at]), grads[at] = self._master_and_rest(states[at]), grads[at].astype(np.float32)
        lists = indices, masters, grads, states
        self.update(*(lists if isinstance(index, (list, tuple)) else [one for [one] in lists]))
        for master, narrow in zip(masters, weights):
            if master is not narrow:
                master.copyto(narrow)

    def _takes_all_weights(self) -> bool:
        """Whether `update_multi_precision` accepts lists of any length, of any array class and of mixed dtypes."""
        return False

    @property
    def learning_rate(self) -> float:
        """The rate now, before any weight's multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. It is refused if a scheduler decides it."""
        if self.lr_scheduler is not None:
            raise UserWarning("the learning rate cannot be set, because this optimizer's scheduler decides it")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Withdrawn, as in MXNet 1.9.1; use `set_lr_mult`."""
        raise DeprecationWarning("set_lr_scale was withdrawn; use set_lr_mult")

    def _annotated(self, key: str) -> dict[str, float]:
        annotations, arguments = self.sym_info or ({}, ())
        return {name: float(annotations[name][key]) for name in arguments if key in annotations.get(name, ())}

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Replace the multipliers of the learning rate, which are keyed by index or by name."""
        self.lr_mult = {**self._annotated("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Replace the multipliers of the decay. Of named weights, only `*_weight` and `*_gamma` decay by default."""
        exempt = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._decayed_suffixes)}
        self.wd_mult = {**exempt, **self._annotated("__wd_mult__"), **args_wd_mult}

    def _set_current_context(self, device_id: int) -> None:
        """Each device counts the updates of its own copies."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    _set_current_device = _set_current_context  # MXNet 2's name

    def _update_count(self, index: Any) -> None:
        counts, start = self._index_update_count, self.begin_num_update
        for one in _as_list(index):
            count = counts[one] = counts.get(one, start) + 1
            if count > self.num_update:
                self.num_update = count

    def _multiplied(self, base: float, indices: Sequence[Any], kind: str) -> list[float]:
        parameters, table, names = self.param_dict, getattr(self, kind), self.idx2name
        return [
            base * (getattr(parameters[i], kind) if i in parameters else table.get(i, table.get(names.get(i), 1.0)))
            for i in indices
        ]

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        return self._multiplied(Optimizer.learning_rate.__get__(self), indices, "lr_mult")

    def _get_wds(self, indices: Sequence[Any]) -> list[float]:
        return self._multiplied(self.wd, indices, "wd_mult")

    def _get_lr(self, index: Any) -> float:
        return self._get_lrs([index])[0]

    def _get_wd(self, index: Any) -> float:
        return self._get_wds([index])[0]

    def _overrides(self, method: Callable[..., Any]) -> bool:
        """Whether a subclass, or an assignment to the instance, has replaced `method`."""
        return getattr(getattr(self, method.__name__), "__func__", None) is not method

    def __getstate__(self) -> dict[str, Any]:
        """Parameters belong to their network, so they are not saved with the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "param_dict"}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state, param_dict={})
