"""The DataLoader, which turns a data set into batches."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.reduction import ForkingPickler  # noqa: F401  (GluonNLP imports it from here)
from typing import Any

import numpy as np

import mxnet
from mxnet import ndarray
from mxnet.context import Context, cpu_pinned
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.data._workers import ProcessPool, ThreadPool
from mxnet.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from mxnet.util import is_np_array

__all__ = ["DataLoader"]

Batchify = Callable[[list[Any]], Any]


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, keeping their dtype. Tuples give a list with one batch for each field."""
    first = data[0]
    if isinstance(first, tuple):
        if any(len(sample) != len(first) for sample in data):
            raise ValueError(f"the samples of a batch have {sorted(set(map(len, data)))} fields, not one number")
        return [default_batchify_fn(field) for field in zip(*data)]
    if isinstance(first, ndarray.NDArray):
        stacked = flavoured(ndarray, first).stack(*data)
        return stacked.as_np_ndarray() if is_np_array() else stacked
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError("the samples of a batch differ in shape; pass a batchify_fn that pads them") from None
    if values.dtype.kind not in "biuf":
        raise TypeError(f"samples of type {type(first).__name__} do not stack into numbers; pass a batchify_fn")
    return (mxnet.numpy if is_np_array() else ndarray).array(values, dtype=values.dtype)


# Any batch crosses from a worker through shared memory, so workers need no function of their own.
default_mp_batchify_fn = default_batchify_fn


def _as_in_context(data: Any, ctx: Context) -> Any:
    """A batch with all its arrays on `ctx`."""
    if isinstance(data, (list, tuple)):
        return [_as_in_context(part, ctx) for part in data]
    return data.as_in_context(ctx) if isinstance(data, ndarray.NDArray) else data


def _worker_fn(samples: Sequence[Any], batchify_fn: Batchify, dataset: Any) -> Any:
    try:
        return batchify_fn([dataset[index] for index in samples])
    except StopIteration as error:  # it would pass for the end of the epoch
        raise RuntimeError("the data set or batchify_fn raised StopIteration") from error


class _MultiWorkerIter:
    """One epoch's batches, in order, from a pool that is kept `prefetch` batches ahead.

    Without `dataset`, the workers are taken to hold their own and to answer with pickled batches.
    """

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Batchify,
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] = _worker_fn,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._timeout = worker_pool, worker_fn, timeout
        self._dataset, self._batchify_fn, self._batch_sampler = dataset, batchify_fn, batch_sampler
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._data_loader = data_loader  # a subclass's loader may end the pool when it is collected
        self._iter = iter(batch_sampler)
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = self._rcvd_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        """Hand the next batch's indices to a worker, if there are any left."""
        if (indices := next(self._iter, None)) is not None:
            arguments = (indices, self._batchify_fn, self._dataset)
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, arguments)
            self._sent_idx += 1

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        self._rcvd_idx += 1
        batch = self._data_buffer.pop(self._rcvd_idx - 1).get(self._timeout)
        if self._dataset is None:
            batch = pickle.loads(batch)
        return _as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    def __iter__(self) -> Iterator[Any]:
        return self

    def __len__(self) -> int:
        return len(self._batch_sampler)


class DataLoader:
    """Iterates over a data set in batches.

    The batches' indices come from `batch_sampler`; or else from `sampler`, or from the data set in order or shuffled,
    cut by `batch_size` and `last_batch` as in `BatchSampler`. `batchify_fn` makes a batch of a list of samples.

    With `num_workers`, that many processes (threads, if `thread_pool`) keep `prefetch` batches under way, twice their
    number by default. With `auto_reload` they start on an epoch before it is asked for. A batch that takes more than
    `timeout` seconds is an error, and so is a worker's death; the next epoch then starts new workers.

    In a worker process, `random`, `numpy.random` and `mx.random` are seeded for each batch from the same module in this
    process. So every batch and epoch draws other numbers, and a seeded program repeats.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Iterable[Any] | None = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Batchify | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
        try_nopython: bool | None = None,
    ) -> None:
        self._worker_pool: Any = None
        if try_nopython:
            raise ValueError("try_nopython=True asks for MXNet 2's loader in C++; here all loading runs in Python")
        if timeout is not None and timeout <= 0:
            raise ValueError(f"timeout must be positive, not {timeout}")
        if batch_sampler is not None:
            if shuffle or any(other is not None for other in (batch_size, sampler, last_batch)):
                raise ValueError("batch_sampler takes the place of batch_size, shuffle, sampler and last_batch")
        elif batch_size is None:
            raise ValueError("a DataLoader needs a batch_size or a batch_sampler")
        elif shuffle and sampler is not None:
            raise ValueError("the sampler decides the order, so shuffle cannot be used with it")
        else:
            order = (RandomSampler if shuffle else SequentialSampler)(len(dataset)) if sampler is None else sampler
            batch_sampler = BatchSampler(order, batch_size, last_batch or "keep")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._num_workers, self._thread_pool, self._timeout = max(num_workers, 0), thread_pool, timeout
        self._prefetch = 2 * self._num_workers if prefetch is None else max(int(prefetch), 0)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self.auto_reload = auto_reload
        self._iter: Iterator[Any] | None = None
        if self._num_workers:
            self._start_workers()
        if auto_reload:
            self.refresh()

    def _start_workers(self) -> None:
        if self._thread_pool:
            self._worker_pool = ThreadPool(self._num_workers)
        else:
            self._worker_pool = ProcessPool(self._num_workers, (self._dataset, self._batchify_fn))

    def _start_epoch(self) -> Iterator[Any]:
        dataset, batchify = self._dataset, self._batchify_fn
        if not self._num_workers:
            batches = (_worker_fn(indices, batchify, dataset) for indices in self._batch_sampler)
            pinned = cpu_pinned(self._pin_device_id)
            return (_as_in_context(batch, pinned) for batch in batches) if self._pin_memory else batches
        if self._worker_pool is None or not self._worker_pool.is_usable:
            self._start_workers()
        options = {"prefetch": self._prefetch, "dataset": dataset, "timeout": self._timeout}
        pinning = self._pin_memory, self._pin_device_id
        return _MultiWorkerIter(self._worker_pool, batchify, self._batch_sampler, *pinning, **options)

    def refresh(self) -> None:
        """Start loading the next epoch now, in place of any that was started before."""
        self._iter = self._start_epoch()

    def clean(self) -> None:
        """Drop the batches that were loaded ahead for the next epoch."""
        self._iter = None

    def __iter__(self) -> Iterator[Any]:
        started, self._iter = self._iter, None
        epoch = self._start_epoch() if started is None else started
        return self._then_reload(epoch) if self.auto_reload else epoch

    def _then_reload(self, epoch: Iterator[Any]) -> Iterator[Any]:
        yield from epoch
        if self._iter is None:
            self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)
