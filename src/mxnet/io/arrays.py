"""Batches from arrays."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from glueball.backends import CPU
from mxnet import ndarray as nd
from mxnet.io.io import DataDesc, DataIter
from mxnet.ndarray import NDArray
from mxnet.ndarray.csr import CSRNDArray, csr_matrix

LAST_BATCH_CHOICES = ("pad", "discard", "roll_over")


def check_batching(batch_size: int, last_batch_handle: str) -> None:
    if not isinstance(batch_size, (int, np.integer)) or batch_size < 1:
        raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}")
    if last_batch_handle not in LAST_BATCH_CHOICES:
        raise ValueError(f"last_batch_handle must be one of {LAST_BATCH_CHOICES}, not {last_batch_handle!r}")


def _as_source(name: str, values: Any) -> Any:
    if isinstance(values, NDArray) or type(values).__module__.startswith("h5py."):  # the latter stay on disk
        return values
    try:
        return csr_matrix(values) if hasattr(values, "tocsr") else nd.array(values)
    except TypeError as error:
        raise TypeError(f"{name} is a {type(values).__name__}, which cannot become an array: {error}") from None


def _named(arrays: Any, default_name: str) -> list[tuple[str, Any]]:
    """The sources with their names, in the order of the names."""
    if hasattr(arrays, "shape"):
        arrays = [arrays]
    if arrays is None or isinstance(arrays, (list, tuple)):
        several = len(arrays or ()) > 1
        arrays = {f"_{i}_{default_name}" if several else default_name: one for i, one in enumerate(arrays or ())}
    if not isinstance(arrays, Mapping):
        raise TypeError(f"{default_name} must be an array, or a list or dict of them, not {type(arrays).__name__}")
    return [(name, _as_source(name, arrays[name])) for name in sorted(arrays)]


def _gather(source: Any, rows: np.ndarray, axis: int) -> NDArray:
    if isinstance(source, CSRNDArray):
        return source._take_rows(rows)
    if isinstance(source, NDArray) and source.stype == "default" and source._spec.backend.memory != CPU:
        return source.detach()[(slice(None),) * axis + (rows,)]  # NumPy would fetch the whole data set each time
    if isinstance(source, NDArray):
        kind = type(source) if source.stype == "default" else NDArray
        return kind._wrap(np.take(source._data, rows, axis), source._spec.device)
    ascending, places = np.unique(rows, return_inverse=True)  # HDF5 reads only in ascending order
    return nd.array(np.take(source[(slice(None),) * axis + (ascending,)], places, axis))


class NDArrayIter(DataIter):
    """Batches from an array, a list or a dict of them: MXNet's, NumPy's (as float32), SciPy's or h5py's.

    A short last batch is filled with the first examples ("pad"), dropped ("discard"), or kept to start the next epoch
    ("roll_over"). The batch's axis is where `layout` has N. Shuffling draws on `numpy.random`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        check_batching(batch_size, last_batch_handle)
        if "N" not in layout:
            raise ValueError(f"the layout {layout!r} has no N for the batch's axis")
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.data, self.label = _named(data, data_name), _named(label, label_name)
        if not self.data:
            raise ValueError("NDArrayIter needs at least one data array")
        self.data_list = [source for _, source in self.data + self.label]
        self.num_source = len(self.data_list)
        self.num_data = self.data_list[0].shape[self._axis(self.data_list[0])]
        self._check_sources()
        self.idx = np.arange(self.num_data)
        self._permutation = np.arange(self.num_data)
        self.hard_reset()

    def _axis(self, source: Any) -> int:
        """A label often lacks the axes that come before the batch's in the data."""
        return min(self.layout.index("N"), len(source.shape) - 1)

    def _check_sources(self) -> None:
        for name, source in self.data + self.label:
            if isinstance(source, CSRNDArray) and (self.last_batch_handle != "discard" or self._axis(source)):
                raise NotImplementedError(f"{name} is sparse: it needs last_batch_handle='discard', and N first")
            count = source.shape[self._axis(source)]
            mismatch = f"{name} has {count} examples, but {self.data[0][0]} has {self.num_data}"
            if count < self.num_data:
                raise ValueError(mismatch)
            if count > self.num_data:
                warnings.warn(f"{mismatch}; the rest are left out", stacklevel=3)

    def _describe(self, sources: list[tuple[str, Any]]) -> list[DataDesc]:
        described = []
        for name, source in sources:
            shape = list(source.shape)
            shape[self._axis(source)] = self.batch_size
            dtype = source.dtype if isinstance(source, NDArray) else np.float32
            described.append(DataDesc(name, tuple(shape), dtype, self.layout))
        return described

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._describe(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._describe(self.label)

    def _start_epoch(self, carried: np.ndarray) -> None:
        """The examples that roll over have the positions below 0."""
        if self.shuffle:  # two steps, so that a NumPy seed gives the order that it gave in MXNet
            np.random.shuffle(self._permutation)
            self.idx = self.idx[self._permutation]
        self._carried, self._left_over = carried, self.idx[:0]
        self.cursor = -len(carried) - self.batch_size

    def hard_reset(self) -> None:
        """Start an epoch, without the examples that would roll over."""
        self._start_epoch(self.idx[:0])

    def reset(self) -> None:
        self._start_epoch(self._left_over)

    def _rows(self, stop: int) -> np.ndarray:
        if not -len(self._carried) <= self.cursor < self.num_data:
            raise RuntimeError("there is no current batch: call reset, and then next or iter_next")
        own = self.idx.take(np.arange(max(self.cursor, 0), stop), mode="wrap")
        return np.concatenate([self._carried[self.cursor :], own]) if self.cursor < 0 else own

    def iter_next(self) -> bool:
        self.cursor += self.batch_size
        if self.cursor >= self.num_data:
            return False
        if self.cursor + self.batch_size <= self.num_data or self.last_batch_handle == "pad":
            return True
        if self.last_batch_handle == "roll_over":
            self._left_over = self._rows(self.num_data)
        return False

    def _batch_of(self, sources: list[tuple[str, Any]]) -> list[NDArray]:
        rows = self._rows(self.cursor + self.batch_size)
        return [_gather(source, rows, self._axis(source)) for _, source in sources]

    def getdata(self) -> list[NDArray]:
        return self._batch_of(self.data)

    def getlabel(self) -> list[NDArray]:
        return self._batch_of(self.label)

    def getpad(self) -> int:
        """How many examples come from another epoch: the next one's at the end, or the last one's at the start."""
        if self.last_batch_handle == "pad":
            return max(self.cursor + self.batch_size - self.num_data, 0)
        return len(self._carried) if self.cursor < 0 else 0
