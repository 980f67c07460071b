"""Feeding a Module from a Gluon loader."""

from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.io import DataDesc, DataIter

__all__ = ["DataLoaderIter"]


class DataLoaderIter(DataIter):
    """The (data, label) batches of a `gluon.data.DataLoader`, as `dtype`. A short batch is filled with zeros."""

    def __init__(
        self, loader: Any, data_name: str = "data", label_name: str = "softmax_label", dtype: Any = "float32"
    ) -> None:
        first = next(iter(loader), None)
        if first is None or len(first) != 2:
            raise ValueError("DataLoaderIter needs a loader that gives pairs of data and labels")
        super().__init__(len(first[0]))
        self.provide_data = [DataDesc(data_name, first[0].shape, dtype)]
        self.provide_label = [DataDesc(label_name, first[1].shape, dtype)]
        self.dtype, self._loader = dtype, loader
        self.reset()

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def iter_next(self) -> bool:
        self._pair: Any = next(self._batches, None)
        return self._pair is not None

    def _filled(self, array: Any) -> list[nd.NDArray]:
        widths = [(0, self.getpad())] + [(0, 0)] * (array.ndim - 1)
        return [nd.array(np.pad(array.asnumpy(), widths), dtype=self.dtype)]

    def getdata(self) -> list[nd.NDArray]:
        return self._filled(self._pair[0])

    def getlabel(self) -> list[nd.NDArray]:
        return self._filled(self._pair[1])

    def getpad(self) -> int:
        return self.batch_size - len(self._pair[0])
