"""Downloads, and MNIST and CIFAR-10 in the forms that MXNet's tutorials ask for."""

import bz2
import gzip
import os
import pickle
import shutil
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from glueball.formats.files import replacing
from mxnet import io, recordio
from mxnet.gluon import utils
from mxnet.test_utils import _im2rec

__all__ = [
    "download",
    "download_model",
    "get_bz2_data",
    "get_cifar10",
    "get_im2rec_path",
    "get_mnist",
    "get_mnist_iterator",
    "get_mnist_pkl",
    "get_mnist_ubyte",
    "get_zip_data",
]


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


def get_mnist_pkl() -> None:
    """Write `data/mnist.pkl.gz`: (flat images, labels) for training, for validation (the last sixth) and for tests."""
    target = os.path.join("data", "mnist.pkl.gz")
    if not os.path.exists(target):
        digits = get_mnist()
        train, test = (
            (digits[f"{part}_data"].reshape(-1, 784), digits[f"{part}_label"].astype(np.int64))
            for part in ("train", "test")
        )
        kept = len(train[1]) * 5 // 6
        os.makedirs("data", exist_ok=True)
        with replacing(target) as file, gzip.GzipFile(fileobj=file, mode="wb") as packed:
            pickle.dump((*zip(*(np.split(array, [kept]) for array in train)), test), packed)


def get_cifar10(path: str = "data") -> None:
    """Write CIFAR-10 as `cifar/train.rec` and `cifar/test.rec` under `path`, unless they are there."""
    from mxnet.gluon.data.vision import CIFAR10

    os.makedirs(os.path.join(path, "cifar"), exist_ok=True)
    for part in ("train", "test"):
        target = os.path.join(path, "cifar", f"{part}.rec")
        if not os.path.exists(target):
            pictures, writer = CIFAR10(train=part == "train"), recordio.MXRecordIO(f"{target}.part", "w")
            for index, (rgb, label) in enumerate(zip(pictures._data.asnumpy(), pictures._label)):
                writer.write(recordio.pack_img((0, float(label), index, 0), rgb[..., ::-1], 1, ".png"))
            writer.close()
            os.replace(f"{target}.part", target)


def download_model(model_name: str, dst_dir: str = "./", meta_info: Mapping[str, Any] | None = None) -> tuple[str, int]:
    """Download a checkpoint, and return the prefix and the epoch that `mx.model.load_checkpoint` takes.

    `meta_info[model_name]` has the URLs "symbol" and "params". It must be given: MXNet's own server is gone.
    """
    if not meta_info or model_name not in meta_info:
        raise ValueError(f'meta_info must give the URLs "symbol" and "params" for {model_name!r}')
    for part, ending in (("symbol", "symbol.json"), ("params", "0000.params")):
        download(meta_info[model_name][part], f"{model_name}-{ending}", dst_dir)
    return os.path.join(dst_dir, model_name), 0


def get_im2rec_path(home_env: str = "MXNET_HOME") -> str:
    """A script for packing images: `tools/im2rec.py` in the folder that the variable names, or else Glueball's."""
    theirs = os.path.join(os.environ.get(home_env, ""), "tools", "im2rec.py")
    return theirs if home_env in os.environ and os.path.isfile(theirs) else _im2rec.__file__
