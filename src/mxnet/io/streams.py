"""The base of the iterators over files: it cuts a stream of examples into batches, epoch after epoch."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from mxnet.base import MXNetError
from mxnet.io.io import DataBatch, DataDesc, DataIter
from mxnet.io.options import BatchOptions

# Gives a batch's data, its label and its examples' numbers, waiting for them if need be.
Promise: TypeAlias = Callable[[], tuple[Any, Any, Any]]
Passes: TypeAlias = Callable[[], Iterator[Any]]


class _Group(NamedTuple):
    examples: list[Any]
    pad: int
    rest: Iterator[Any] | None  # of the pass that filled this group up; the next epoch goes on with it


def _groups(passes: Passes, examples: Iterator[Any], size: int, fill: bool) -> Iterator[_Group]:
    while group := list(itertools.islice(examples, size)):
        pad, rest = size - len(group), None
        if pad and fill:
            rest = passes()
            start = list(itertools.islice(rest, pad + 1))
            group += itertools.islice(itertools.cycle(start), pad)
            rest = itertools.chain(start[pad:], rest) if len(start) > pad else None
        yield _Group(group, pad, rest)
        if pad:
            return


def label_shape(batch_size: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Single labels make a vector."""
    return (batch_size,) if shape == (1,) else (batch_size, *shape)


class MXDataIter(DataIter):
    """An iterator over files. Its getters give arrays, where other iterators' give lists of them.

    With `round_batch`, a short last batch is filled from the start of the data, and the next epoch begins after those
    examples. Without it, the batch is filled with zeros.
    """

    def __init__(
        self,
        settings: BatchOptions,
        source: str,
        passes: Passes,
        prepare: Callable[[list[Any]], Promise],
        data: tuple[tuple[int, ...], Any],
        label: tuple[tuple[int, ...], Any],
        batches_ahead: int = 1,
    ) -> None:
        """`passes` starts a pass over the examples of `source`. `data` and `label` are the shape and dtype of one."""
        super().__init__(settings.batch_size)
        self.provide_data = [DataDesc(settings.data_name, (self.batch_size, *data[0]), data[1])]
        self.provide_label = [DataDesc(settings.label_name, label_shape(self.batch_size, label[0]), label[1])]
        self._passes, self._prepare = passes, prepare
        self._fill, self._batches_ahead = settings.round_batch, batches_ahead
        self._rest: Iterator[Any] | None = None
        self._batch: DataBatch | None = None
        self._failure: MXNetError | None = None
        self._repeats = False
        self.reset()
        if not self._coming:
            raise self._failure or MXNetError(f"{source}: it holds no examples for this iterator")

    def _look_ahead(self) -> None:
        """A fault in the file is kept until the batches before it have been delivered."""
        try:
            for group in itertools.islice(self._groups, self._batches_ahead - len(self._coming)):
                self._coming.append((group, self._prepare(group.examples)))
        except MXNetError as error:
            self._failure = error

    def reset(self) -> None:
        examples, self._rest = self._rest or self._passes(), None
        self._groups = _groups(self._passes, examples, self.batch_size, self._fill)
        self._coming: deque[tuple[_Group, Promise]] = deque()
        self._failure = None
        self._look_ahead()

    def iter_next(self) -> bool:
        if self._repeats and self._batch is not None:
            return True
        if not self._coming:
            if self._failure is not None:
                raise self._failure
            return False
        group, promise = self._coming.popleft()
        self._rest = group.rest
        self._look_ahead()
        data, label, index = promise()
        self._batch = DataBatch([data], [label], group.pad, index)
        return True

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self._current()

    def debug_skip_load(self) -> None:
        """Repeat one batch without end, to time a model apart from its input."""
        self._repeats = True

    def _current(self) -> Any:
        if self._batch is None:
            raise MXNetError("there is no current batch: call next or iter_next first")
        return self._batch

    def getdata(self) -> Any:
        return self._current().data[0]

    def getlabel(self) -> Any:
        return self._current().label[0]

    def getindex(self) -> Any:
        return self._current().index

    def getpad(self) -> int:
        return self._current().pad
