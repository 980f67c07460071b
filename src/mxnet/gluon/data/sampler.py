"""Samplers, which say in what order a data set is read."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """An iterable of indices that has a length. Each iteration is one epoch."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class SequentialSampler(Sampler):
    """`length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length, self._start = length, start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class RandomSampler(Sampler):
    """The indices below `length`, shuffled for each epoch. `numpy.random.seed` gives the order that MXNet gave."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return map(int, np.random.permutation(self._length))

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The indices of the samples for which `fn` is true. It reads the whole data set once, when it is made."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class BatchSampler(Sampler):
    """Lists of `batch_size` indices from `sampler`.

    A shorter last list is yielded ("keep"), dropped ("discard"), or begins the next epoch ("rollover").
    """

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(f"last_batch must be 'keep', 'discard' or 'rollover', not {last_batch!r}")
        if batch_size < 1 or batch_size != int(batch_size):
            raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}")
        self._sampler, self._batch_size, self._last_batch = sampler, int(batch_size), last_batch
        self._carried: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        filling = self._carried
        self._carried = []
        for index in self._sampler:
            filling.append(index)
            if len(filling) >= self._batch_size:
                full, filling = filling, []
                yield full
        if self._last_batch == "rollover":
            self._carried = filling
        elif self._last_batch == "keep" and filling:
            yield filling

    def __len__(self) -> int:
        full, rest = divmod(len(self._carried) + len(self._sampler), self._batch_size)
        return full + 1 if rest and self._last_batch == "keep" else full
