"""Data sets in RecordIO files."""

import os
from typing import Any

from glueball.formats.files import Path, local_path
from mxnet import recordio
from mxnet.gluon.data.dataset import Dataset

__all__ = ["RecordFileDataset"]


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
