"""Downloads, and MNIST in the forms that MXNet's tutorials ask for."""

import bz2
import gzip
import os
import shutil
import zipfile
from typing import Any

import numpy as np

from glueball.formats.files import replacing
from mxnet import io
from mxnet.gluon import utils

__all__ = ["download", "get_bz2_data", "get_mnist", "get_mnist_iterator", "get_mnist_ubyte", "get_zip_data"]


def download(url: str, fname: Any = None, dirname: Any = None, overwrite: bool = False, retries: int = 5) -> str:
    """Save `url` as `fname`, by default its own last part, in `dirname`. Returns the file's path."""
    target = os.path.join(dirname or "", fname or url.rpartition("/")[2])
    return utils.download(url, target, overwrite, retries=retries)


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Download a zip archive as `data_origin_name` in `data_dir`, and unpack it there, unless that was done before."""
    if not os.path.exists(os.path.join(data_dir, data_origin_name)):
        with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
            archive.extractall(data_dir)


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Download a bzip2 file and leave its contents as `data_name` in `data_dir`, unless they are there."""
    target = os.path.join(data_dir, data_name)
    if not os.path.exists(target):
        packed = download(url, data_origin_name, data_dir)
        with bz2.open(packed) as source, replacing(target) as file:
            shutil.copyfileobj(source, file)
        os.remove(packed)


def get_mnist() -> dict[str, np.ndarray]:
    """NumPy arrays "train_data", "train_label", "test_data" and "test_label". Images are (1, 28, 28), from 0 to 1."""
    from mxnet.gluon.data.vision import MNIST

    arrays = {}
    for part in ("train", "test"):
        digits = MNIST(train=part == "train")
        arrays[f"{part}_data"] = digits._data.asnumpy().transpose(0, 3, 1, 2).astype(np.float32) / 255
        arrays[f"{part}_label"] = digits._label.astype(np.int8)
    return arrays


def get_mnist_ubyte() -> None:
    """Put MNIST's four IDX files, unpacked, in the folder `data`."""
    from mxnet.gluon.data.vision import MNIST

    os.makedirs("data", exist_ok=True)
    for train, files in MNIST._files.items():
        if not all(os.path.exists(os.path.join("data", name.removesuffix(".gz"))) for name in files):
            for packed in MNIST._paths(None, train):
                with gzip.open(packed) as source, replacing(os.path.join("data", packed.stem)) as file:
                    shutil.copyfileobj(source, file)


def get_mnist_iterator(batch_size: int, input_shape: Any, num_parts: int = 1, part_index: int = 0) -> tuple[Any, Any]:
    """Iterators over MNIST's training and test images, which are flat unless `input_shape` has three axes."""
    get_mnist_ubyte()
    train, test = (
        io.MNISTIter(
            image=f"data/{part}-images-idx3-ubyte",
            label=f"data/{part}-labels-idx1-ubyte",
            batch_size=batch_size,
            flat=len(input_shape) != 3,
            num_parts=num_parts,
            part_index=part_index,
        )
        for part in ("train", "t10k")
    )
    return train, test
