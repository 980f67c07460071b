"""Data sets: sequences of samples, and lazy views of them."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from glueball.formats.files import Path, local_path
from mxnet import recordio
from mxnet.gluon.data.sampler import FilterSampler, Sampler
from mxnet.ndarray import NDArray

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """A sequence of samples. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def sample(self, sampler: Sampler) -> "Dataset":
        """The samples at the indices that one epoch of `sampler` gives."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"sample takes a gluon.data.Sampler, not a {type(sampler).__name__}")
        return _Selection(self, list(iter(sampler)))

    def filter(self, fn: Callable[[Any], Any]) -> "Dataset":
        """The samples for which `fn` is true."""
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> "Dataset":
        """The first `count` samples, or all if there are fewer or `count` is None."""
        if count is not None and count < 0:
            raise ValueError(f"cannot take {count} samples")
        return _Selection(self, range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """One of `num_shards` consecutive parts. The earlier ones are a sample longer if the split is uneven."""
        if not 0 <= index < num_shards:
            raise ValueError(f"there is no shard {index} of {num_shards}")
        size, longer = divmod(len(self), num_shards)
        start, stop = (part * size + min(part, longer) for part in (index, index + 1))
        return _Selection(self, range(start, stop))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> "Dataset":
        """Each sample through `fn`, a tuple as several arguments: on every read if `lazy`, and otherwise once, now."""
        view = _Transformed(self, fn)
        return view if lazy else SimpleDataset(list(view))

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> "Dataset":
        """`transform` for the first part of each sample only, such as the image of an (image, label) pair."""
        return self.transform(_OnFirst(fn), lazy)


class SimpleDataset(Dataset):
    """Anything that has a length and can be indexed, as a data set."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class ArrayDataset(Dataset):
    """Arrays, lists or data sets of one length, side by side: a sample is the tuple of their items."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise ValueError(f"ArrayDataset needs one or more arrays of one length, but the lengths are {lengths}")
        self._length = lengths[0]
        # An item of an mx.nd vector has shape (1,), and a batch of labels would become a column.
        self._data = [each.asnumpy() if isinstance(each, NDArray) and each.ndim == 1 else each for each in args]

    def __getitem__(self, idx: Any) -> Any:
        items = [column[idx] for column in self._data]
        return tuple(items) if len(items) > 1 else items[0]

    def __len__(self) -> int:
        return self._length


class _View(Dataset):
    def __iter__(self) -> Iterator[Any]:
        # By length: an IndexError inside a transform must not pass for the end of the data.
        return (self[index] for index in range(len(self)))


class _Selection(_View):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset, self._indices = dataset, indices

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class _Transformed(_View):
    def __init__(self, dataset: Dataset, fn: Callable[..., Any]) -> None:
        self._data, self._fn = dataset, fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*(sample if isinstance(sample, tuple) else [sample]))

    def __len__(self) -> int:
        return len(self._data)


class _OnFirst:
    """A class instead of a closure, so that it can be pickled for spawned workers."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn = fn

    def __call__(self, first: Any, *rest: Any) -> Any:
        return (self._fn(first), *rest) if rest else self._fn(first)


class RecordFileDataset(Dataset):
    """The records of a `.rec` file as bytes, in the order of the `.idx` file beside it."""

    def __init__(self, filename: Path) -> None:
        self.filename = local_path(filename)
        self.idx_file = f"{os.path.splitext(self.filename)[0]}.idx"
        self._record = recordio.MXIndexedRecordIO(self.idx_file, self.filename, "r")

    def __len__(self) -> int:
        return len(self._record.keys)

    def __getitem__(self, idx: Any) -> Any:
        key = self._record.keys[idx]
        return self._record.read_idx(key)
