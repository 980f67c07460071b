"""The base of the built-in optimizers, which update any number of weights in one fused step."""

from collections.abc import Sequence
from types import NoneType
from typing import Any, ClassVar

import numpy as np

from glueball.ops.optimizers.formulas import Formula
from glueball.runtime import fused_update
from mxnet.base import _as_list
from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse import RowSparseNDArray
from mxnet.optimizer.base import Optimizer


def zeros_for(weight: NDArray, at_least_float32: bool = False) -> NDArray:
    """A state's first value."""
    dtype = np.promote_types(weight.dtype, np.float32) if at_least_float32 else weight._spec.dtype
    return NDArray._zeros(weight.shape, dtype, weight._spec.device)


def positive_or_none(limit: float | None) -> float | None:
    return limit if limit is not None and limit > 0 else None


def _arrays_in(state: Any) -> Sequence[NDArray]:
    return (state,) if isinstance(state, NDArray) else [array for array in _as_list(state) if array is not None]


class FusedOptimizer(Optimizer):
    """A subclass names its formula, and gives the formula's keywords in `_settings` and `_numbers`."""

    _formula: ClassVar[Formula]

    def _settings(self) -> dict[str, Any]:
        """The keywords that all weights share."""
        return {}

    def _numbers(self, indices: Sequence[Any], weights: Sequence[Any], grads: Sequence[Any]) -> dict[str, Any]:
        """The keywords that have one value for each weight."""
        one_by_one = self._overrides(Optimizer._get_lr) or self._overrides(Optimizer._get_wd)
        if one_by_one:
            return {"lr": list(map(self._get_lr, indices)), "wd": list(map(self._get_wd, indices))}
        return {"lr": self._get_lrs(indices), "wd": self._get_wds(indices)}

    def _counts(self, indices: Sequence[Any]) -> list[int]:
        return [self._index_update_count[index] for index in indices]

    def _is_lazy(self, weight: NDArray) -> bool:
        """Whether a row-sparse gradient leaves the other rows of `weight`, and of its states, as they are."""
        return getattr(self, "lazy_update", False)

    def _takes_all_weights(self) -> bool:
        return not self._overrides(FusedOptimizer.update) and not self._overrides(FusedOptimizer.update_multi_precision)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change `weight` and `state` in place. With a list of indices, each other argument is a list too."""
        self._update_impl(index, weight, grad, state, multi_precision=False)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if not self._overrides(FusedOptimizer.update):
            self._update_impl(index, weight, grad, state, multi_precision=self.multi_precision)
            return
        for one in zip(*self._as_lists(index, weight, grad, state), strict=True):
            super().update_multi_precision(*one)

    def _update_impl(self, indices: Any, weights: Any, grads: Any, states: Any, multi_precision: bool = False) -> None:
        indices, weights, grads, states = self._as_lists(indices, weights, grads, states)
        self._update_count(indices)
        self._apply(self._numbers(indices, weights, grads), weights, grads, states, multi_precision)

    def _apply(self, numbers: dict[str, Any], weights: Any, grads: Any, states: Any, multi_precision: bool) -> None:
        if not len(weights) == len(grads) == len(states) or any(len(own) != len(weights) for own in numbers.values()):
            raise ValueError("an update needs as many gradients, states and indices as weights")
        has_master = list(map(self._has_master, weights)) if multi_precision else [False] * len(weights)
        if any(has_master):
            states = [self._with_master_last(state) if has else state for state, has in zip(states, has_master)]
        if any(issubclass(kind, RowSparseNDArray) for kind in set(map(type, grads))):
            grads = [
                grad._as_rows() if isinstance(grad, RowSparseNDArray) and self._is_lazy(weight) else grad
                for weight, grad in zip(weights, grads)
            ]
        states = [
            state if type(state) is tuple and NoneType not in map(type, state) else _arrays_in(state)
            for state in states
        ]
        shared = {"rescale": self.rescale_grad, "clip": positive_or_none(self.clip_gradient), **self._settings()}
        fused_update.update(
            type(self)._formula, shared, fused_update.Variables(weights, grads, states, has_master, numbers)
        )

    def _with_master_last(self, state: Any) -> tuple[Any, ...]:
        master, rest = self._master_and_rest(state)
        return (*_as_list(rest), master)
