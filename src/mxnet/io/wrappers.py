"""Iterators over other iterators."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from glueball.core.interrupts import interrupts_held
from mxnet._threads import Threads
from mxnet.base import MXNetError, _as_list
from mxnet.io.io import DataBatch, DataDesc, DataIter


class _WholeBatches(DataIter):
    """An iterator whose `iter_next` sets `current_batch`."""

    current_batch: Any = None

    def next(self) -> DataBatch:
        if self.iter_next():
            return self.current_batch
        raise StopIteration

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


def _next_or_none(source: Any) -> DataBatch | None:
    try:
        return source.next()
    except StopIteration:
        return None


class ResizeIter(_WholeBatches):
    """Epochs of `size` batches from `data_iter`, which starts again when it runs out.

    Without `reset_internal`, a new epoch goes on where the last one stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal, self.cur = data_iter, size, reset_internal, 0
        for name in ("provide_data", "provide_label", "default_bucket_key"):
            if hasattr(data_iter, name):
                setattr(self, name, getattr(data_iter, name))

    def reset(self) -> None:
        if self.reset_internal:
            self.data_iter.reset()
        self.cur = 0

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        batch = _next_or_none(self.data_iter)
        if batch is None:
            self.data_iter.reset()
            batch = _next_or_none(self.data_iter)
        if batch is None:
            raise MXNetError("ResizeIter: the inner iterator has no batches")
        self.current_batch, self.cur = batch, self.cur + 1
        return True


class PrefetchingIter(_WholeBatches):
    """Joins the batches of one or more iterators, each of which works one batch ahead in a thread.

    `rename_data` and `rename_label` hold a dict from old names to new ones for each iterator.
    """

    def __init__(self, iters: Any, rename_data: Any = None, rename_label: Any = None) -> None:
        self.iters = list(_as_list(iters))
        self.n_iter, self.rename_data, self.rename_label = len(self.iters), rename_data, rename_label
        if not self.iters:
            raise ValueError("PrefetchingIter needs at least one iterator")
        if any(names is not None and len(names) != self.n_iter for names in (rename_data, rename_label)):
            raise ValueError(f"rename_data and rename_label need one dict for each of the {self.n_iter} iterators")
        first = self.provide_data[0]
        super().__init__(first.shape[max(DataDesc.get_batch_axis(first.layout), 0)])
        self._threads = Threads(self.n_iter, "prefetch")
        self._fetch()

    def _fetch(self) -> None:
        with interrupts_held():  # `reset` has to know of every thread that is using an iterator
            self._coming = [self._threads.start(partial(_next_or_none, source)) for source in self.iters]

    def _described(self, attribute: str, renames: Sequence[dict[str, str]] | None) -> list[DataDesc]:
        described = []
        for source, names in zip(self.iters, renames or [{}] * self.n_iter):
            for entry in getattr(source, attribute) or ():
                old = entry if isinstance(entry, DataDesc) else DataDesc(*entry)
                described.append(DataDesc(names.get(old.name, old.name), old.shape, old.dtype, old.layout))
        return described

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._described("provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._described("provide_label", self.rename_label)

    def reset(self) -> None:
        for errand in self._coming:
            errand.wait()
        for source in self.iters:
            source.reset()
        self._fetch()

    def iter_next(self) -> bool:
        batches = [errand.result() for errand in self._coming]
        if all(batch is None for batch in batches):
            return False
        if any(batch is None for batch in batches) or len({batch.pad or 0 for batch in batches}) > 1:
            raise MXNetError("PrefetchingIter: the iterators have different numbers of examples")
        first = batches[0]
        self.current_batch = DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or ()],
            first.pad,
            first.index,
            getattr(first, "bucket_key", None),
            self.provide_data,
            self.provide_label,
        )
        self._fetch()
        return True
