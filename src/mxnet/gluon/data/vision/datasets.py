"""Data sets of labelled images on disk."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.formats.files import Path, local_path
from glueball.formats.listings import read_list
from mxnet import image, recordio
from mxnet.base import MXNetError
from mxnet.gluon.data.dataset import Dataset, RecordFileDataset
from mxnet.gluon.data.vision._classic import CIFAR10, CIFAR100, MNIST, FashionMNIST
from mxnet.util import default_array

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "ImageListDataset",
    "ImageRecordDataset",
]

_EXTENSIONS = (".jpg", ".jpeg", ".png")


class ImageRecordDataset(RecordFileDataset):
    """Pairs of an image (RGB, or gray if `flag` is 0) and its label, or what `transform(image, label)` makes."""

    def __init__(self, filename: Path, flag: int = 1, transform: Callable[..., Any] | None = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: Any) -> Any:
        record = super().__getitem__(idx)
        try:
            header, encoded = recordio.unpack(record)
            pair = image.imdecode(encoded, self._flag), header.label
        except MXNetError as error:
            raise MXNetError(f"{self.filename}: record {self._record.keys[idx]}: {error}") from None
        return pair if self._transform is None else self._transform(*pair)


class ImageFolderDataset(Dataset):
    """As `ImageRecordDataset`, for the JPEG and PNG files in the folders of `root`, one folder for each class.

    `synsets` lists the folders in alphabetical order, and `items` each file's path and label.
    """

    def __init__(self, root: Path, flag: int = 1, transform: Callable[..., Any] | None = None) -> None:
        self._root = os.path.expanduser(local_path(root))
        self._flag, self._transform = flag, transform
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        others = []
        for name in sorted(os.listdir(self._root)):
            folder = os.path.join(self._root, name)
            if not os.path.isdir(folder):
                others.append(folder)
                continue
            for path in sorted(entry.path for entry in os.scandir(folder)):
                if path.lower().endswith(_EXTENSIONS):
                    self.items.append((path, len(self.synsets)))
                else:
                    others.append(path)
            self.synsets.append(name)
        if others:
            cause = "not a JPEG or PNG file in a class's folder"
            warnings.warn(f"{len(others)} path(s) are left out, such as {others[0]}: {cause}", stacklevel=2)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        pair = image.imread(path, self._flag), label
        return pair if self._transform is None else self._transform(*pair)


class ImageListDataset(Dataset):
    """Pairs of an image under `root` and its vector of labels.

    `imglist` is the name of a `.lst` file there, or a list of `[label, …, path]` or `[labels, path]`.
    """

    def __init__(self, root: Path = ".", imglist: Any = None, flag: int = 1) -> None:
        self._root, self._flag = os.path.expanduser(local_path(root)), flag
        if isinstance(imglist, (str, os.PathLike)):
            self.items: list[Any] = [(one.path, one.labels) for one in read_list(os.path.join(self._root, imglist))]
        elif isinstance(imglist, (list, tuple)):
            self.items = [(path, np.ravel(labels)) for *labels, path in imglist]
        else:
            raise ValueError(f"imglist must be the name of a list file, or a list, not {type(imglist).__name__}")

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: Any) -> Any:
        path, labels = self.items[idx]
        return image.imread(os.path.join(self._root, path), self._flag), default_array(labels, dtype="float32")
