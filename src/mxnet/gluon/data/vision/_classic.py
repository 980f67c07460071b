"""MNIST, Fashion-MNIST and CIFAR, which are downloaded at first use and held in memory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from glueball.formats import mnist
from mxnet import ndarray
from mxnet.gluon._published import Archive, Root, home_folder, published_files
from mxnet.gluon.data.dataset import Dataset
from mxnet.util import is_np_array

__all__ = ["CIFAR10", "CIFAR100", "FashionMNIST", "MNIST"]

Transform = Callable[[Any, Any], Any] | None


class _LabelledImages(Dataset):
    _name: ClassVar[str]
    _archive: ClassVar[Archive | None] = None
    _files: ClassVar[dict[bool, dict[str, str]]]  # the names and SHA-1 digests, for training and for testing

    def __init__(self, root: Root = None, train: bool = True, transform: Transform = None) -> None:
        self._train, self._transform = train, transform
        images, labels = self._read(self._paths(root, train))
        self._data, self._label = ndarray.array(images, dtype=np.uint8), labels.astype(np.int32)
        if is_np_array():
            self._data = self._data.as_np_ndarray()

    @classmethod
    def _paths(cls, root: Root, train: bool) -> list[Path]:
        folder = home_folder(root, "datasets", cls._name)
        return published_files(folder, f"gluon/dataset/{cls._name}", cls._files[bool(train)], cls._archive)

    def _read(self, paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def __getitem__(self, idx: Any) -> Any:
        pair = self._data[idx], self._label[idx]
        return pair if self._transform is None else self._transform(*pair)

    def __len__(self) -> int:
        return len(self._label)


class MNIST(_LabelledImages):
    """Handwritten digits: pairs of a (28, 28, 1) uint8 image and its label, or what `transform(image, label)` makes.

    The files are kept in `root`, by default `$MXNET_HOME/datasets/mnist`.
    """

    _name = "mnist"
    _files = {
        True: {
            "train-images-idx3-ubyte.gz": "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d",
            "train-labels-idx1-ubyte.gz": "2a80914081dc54586dbdf242f9805a6b8d2a15fc",
        },
        False: {
            "t10k-images-idx3-ubyte.gz": "c3a25af1f52dad7f726cce8cacb138654b760d48",
            "t10k-labels-idx1-ubyte.gz": "763e7fa3757d93b0cdec073cef058b2004252c17",
        },
    }

    def _read(self, paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
        return mnist.read(paths[0], 3)[..., None], mnist.read(paths[1], 1)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of `MNIST`. The default folder is `$MXNET_HOME/datasets/fashion-mnist`."""

    _name = "fashion-mnist"
    _files = {
        True: {
            "train-images-idx3-ubyte.gz": "0cf37b0d40ed5169c6b3aba31069a9770ac9043d",
            "train-labels-idx1-ubyte.gz": "236021d52f1e40852b06a4c3008d8de8aef1e40b",
        },
        False: {
            "t10k-images-idx3-ubyte.gz": "626ed6a7c06dd17c0eec72fa3be1740f146a2863",
            "t10k-labels-idx1-ubyte.gz": "17f9ab60e7257a1620f4ad76bbbaf857c3920701",
        },
    }


class CIFAR10(_LabelledImages):
    """Pairs of a (32, 32, 3) uint8 photograph and one of ten labels, or what `transform(image, label)` makes.

    The files are kept in `root`, by default `$MXNET_HOME/datasets/cifar10`.
    """

    _name = "cifar10"
    _archive = Archive("cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891")
    _files = {
        True: {
            "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
            "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
            "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
            "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
            "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
        },
        False: {"test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c"},
    }
    _label_count, _label_used = 1, 0

    def _read(self, paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
        record = np.dtype([("labels", np.uint8, (self._label_count,)), ("planes", np.uint8, (3, 32, 32))])
        records = np.concatenate([np.fromfile(path, record) for path in paths])
        return np.moveaxis(records["planes"], 1, -1), records["labels"][:, self._label_used]


class CIFAR100(CIFAR10):
    """As `CIFAR10`, with 20 labels or, with `fine_label`, 100. It is kept in `$MXNET_HOME/datasets/cifar100`."""

    _name = "cifar100"
    _archive = Archive("cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b")
    _files = {
        True: {"train.bin": "e207cd2e05b73b1393c74c7f5e7bea451d63e08e"},
        False: {"test.bin": "8fb6623e830365ff53cf14adec797474f5478006"},
    }
    _label_count = 2

    def __init__(
        self, root: Root = None, fine_label: bool = False, train: bool = True, transform: Transform = None
    ) -> None:
        self._label_used = 1 if fine_label else 0
        super().__init__(root, train, transform)
