"""Gluon 2's ways of making a batch from a list of samples, for a DataLoader's `batchify_fn`.

`use_shared_mem` is a hint that is not needed: every large batch leaves a worker through shared memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet.gluon.data.dataloader import default_batchify_fn
from mxnet.util import default_array

__all__ = ["Append", "AsList", "Group", "Pad", "Stack"]


class Stack:
    """Stacks samples of one shape along a new first axis."""

    def __init__(self, use_shared_mem: bool = False) -> None:
        pass

    def __call__(self, data: Sequence[Any]) -> Any:
        return default_batchify_fn(data)


class Pad:
    """Stacks samples after filling the end of each axis with `val`, up to the longest or a multiple of `round_to`."""

    def __init__(
        self, val: float | None = None, dtype: Any = None, round_to: int | None = None, use_shared_mem: bool = False
    ) -> None:
        if round_to is not None and round_to < 1:
            raise ValueError(f"round_to must be a positive integer, not {round_to}")
        self._value, self._dtype, self._multiple = val or 0, dtype, round_to or 1

    def __call__(self, data: Sequence[Any]) -> Any:
        samples = [np.asarray(sample) for sample in data]
        if len(ranks := {sample.ndim for sample in samples}) != 1:
            raise ValueError(f"samples that are padded must have one number of axes, not {sorted(ranks)}")
        longest = map(max, zip(*(sample.shape for sample in samples)))
        shape = [-(-extent // self._multiple) * self._multiple for extent in longest]
        dtype = np.result_type(*([sample for sample in samples if sample.size] or samples))  # [] would make floats
        dtype = np.dtype(self._dtype or dtype)
        if dtype.kind in "biu" and np.array(self._value).astype(dtype) != self._value:
            raise ValueError(f"{dtype} cannot hold the padding {self._value}; give Pad another dtype")
        batch = np.full((len(samples), *shape), self._value, dtype)
        for index, sample in enumerate(samples):
            batch[index, ...][tuple(map(slice, sample.shape))] = sample
        return default_array(batch, dtype=batch.dtype)


class Append:
    """Keeps the samples apart, as a list of arrays. With `expand` each is a batch of one, along `batch_axis`."""

    def __init__(self, expand: bool = True, batch_axis: int = 0, use_shared_mem: bool = False) -> None:
        self._axes = (batch_axis,) if expand else ()

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        samples = (np.expand_dims(np.asarray(sample), self._axes) for sample in data)
        return [default_array(sample, dtype=sample.dtype) for sample in samples]


class AsList:
    """Leaves the samples as they are, for fields such as strings."""

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return list(data)


class Group:
    """One function for each field of the samples, given as a list or as separate arguments."""

    def __init__(self, fn: Any, *args: Callable[..., Any]) -> None:
        self._functions = [*(fn if isinstance(fn, (list, tuple)) else [fn]), *args]
        if not all(map(callable, self._functions)):
            raise TypeError(f"Group takes functions, not {self._functions}")

    def __call__(self, data: Sequence[Any]) -> tuple[Any, ...]:
        if counts := {len(sample) for sample in data} - {len(self._functions)}:
            raise ValueError(f"there are {len(self._functions)} functions, but a sample has {counts.pop()} fields")
        return tuple(function(list(field)) for function, field in zip(self._functions, zip(*data)))
