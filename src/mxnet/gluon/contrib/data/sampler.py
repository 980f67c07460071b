"""Reading a data set in strides."""

import itertools
from collections.abc import Iterator

from mxnet.gluon.data.sampler import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Every `interval`-th index below `length`. With `rollover` it starts again from 1, 2 … until it has given all."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 1 <= interval <= length:
            raise ValueError(f"the interval must be between 1 and the length {length}, not {interval}")
        self._passes = [range(start, length, interval) for start in range(interval if rollover else 1)]

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._passes)

    def __len__(self) -> int:
        return sum(map(len, self._passes))
