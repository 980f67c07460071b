"""An iterator over images whose every step is Python, and can be overridden."""

import logging
import os
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.backends import CPU
from glueball.core.errors import MXNetError, require
from glueball.formats import listings
from glueball.formats.files import Path, reading
from mxnet import ndarray as nd
from mxnet import recordio
from mxnet.context import current_context
from mxnet.image import functions
from mxnet.image._arrays import in_current_mode, like, pixels_of
from mxnet.image.augmenters import CreateAugmenter
from mxnet.io.arrays import check_batching
from mxnet.io.io import DataBatch, DataDesc, DataIter
from mxnet.io.streams import label_shape

__all__ = ["ImageIter"]

_LABEL_DTYPES = ("int32", "int64", "float32", "float64")
_log = logging.getLogger(__name__)


def _listed(path_imglist: Path | None, imglist: Any, dtype: str) -> dict[Any, tuple[Any, Any]] | None:
    """The label and the file of each key."""
    if path_imglist:
        entries: Any = listings.read_list(path_imglist)
        require(entries, f"{path_imglist}: it lists no images")
    elif imglist is not None:
        entries = [(str(key), np.hstack(entry[:-1]), entry[-1]) for key, entry in enumerate(imglist, 1)]
    else:
        return None
    return {key: (in_current_mode(nd.array(label, dtype=dtype)), name) for key, label, name in entries}


class ImageIter(DataIter):
    """Batches of augmented RGB images of `data_shape`, which is (3, height, width), and their labels, all float32.

    The images are the records of `path_imgrec`, or files under `path_root` that `path_imglist` or `imglist` names; the
    latter holds lists of labels followed by a path. Shuffling records, or taking a part of them, needs `path_imgidx`.
    `dtype` is what listed labels are read as. Other keywords go to `CreateAugmenter`, in place of an `aug_list`.
    `last_batch_handle` is as for `mx.io.NDArrayIter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        check_batching(batch_size, last_batch_handle)
        self.check_data_shape(data_shape)
        if np.dtype(dtype).name not in _LABEL_DTYPES:
            raise ValueError(f"dtype must be one of {_LABEL_DTYPES}, not {dtype}")
        if not 0 <= part_index < num_parts:
            raise ValueError(f"there is no part {part_index} of {num_parts}")
        self.data_shape, self.label_width, self.path_root = tuple(data_shape), label_width, path_root
        self.shuffle, self.last_batch_handle = shuffle, last_batch_handle
        self.provide_data: list[Any] = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label: list[Any] = [DataDesc(label_name, label_shape(batch_size, (label_width,)))]
        self.auglist = self._steps(aug_list, CreateAugmenter, kwargs)
        self.imglist = _listed(path_imglist, imglist, dtype)
        self.seq = self._open(path_imgrec, path_imgidx)
        if self.seq is None and (shuffle or num_parts > 1):
            raise ValueError("shuffle and num_parts need path_imgidx")
        if self.seq is not None:
            share = len(self.seq) // num_parts  # equal shares keep distributed workers in step
            self.seq = self.seq[share * part_index :][:share]
        self.num_image = None if self.seq is None else len(self.seq)
        self._place = "an image"
        self._left_over: list[tuple[np.ndarray, np.ndarray]] = []
        self.reset()

    def _steps(self, aug_list: Any, create: Any, settings: dict[str, Any]) -> Any:
        if aug_list is not None and settings:
            _log.warning("%s: %s have no effect beside aug_list", type(self).__name__, sorted(settings))
        return create(self.data_shape, **settings) if aug_list is None else aug_list

    def _open(self, path_imgrec: Path | None, path_imgidx: Path | None) -> list[Any] | None:
        """The keys of the images, or None if they can only be read in order."""
        self.imgrec: Any = None
        self.imgidx = None
        if not path_imgrec:
            if self.imglist is None:
                raise ValueError("one of path_imgrec, path_imglist and imglist is needed")
            return list(self.imglist)
        if path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self.imgidx = self.imgrec.keys[:]
        else:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
        return self.imgidx

    def _rewind(self) -> None:
        self.cur = 0
        if self.seq is None:
            self.imgrec.reset()

    def reset(self) -> None:
        if self.shuffle and self.seq:
            random.shuffle(self.seq)
        self._rewind()
        self._finished = False

    def hard_reset(self) -> None:
        """`reset`, without the examples that would roll over."""
        self._left_over = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label and encoded image. After the last it raises StopIteration, and then starts again."""
        key, record = None, None
        if self.seq is None:
            record = self.imgrec.read()
        elif self.cur < len(self.seq):
            key = self.seq[self.cur]
            record = self.imgrec and self.imgrec.read_idx(key)
        if key is None and record is None:
            self._rewind()
            raise StopIteration
        self.cur += 1
        if record is None:
            label, name = (self.imglist or {})[key]
            self._place = name
            return label, self.read_image(name)
        self._place = f"{self.imgrec.uri}: record {self.cur - 1 if key is None else key}"
        try:
            header, encoded = recordio.unpack(record)
        except MXNetError as error:
            raise MXNetError(f"{self._place}: {error}") from None
        if self.imglist is None:
            return header.label, encoded
        key = header.id if key is None else key
        require(key in self.imglist, f"{self._place}: the list has no label for the index {key}")
        return self.imglist[key][0], encoded

    def read_image(self, fname: Path) -> bytes:
        """The contents of a listed file."""
        with reading(os.path.join(self.path_root or "", fname)) as file:
            return file.read()

    def imdecode(self, s: Any) -> Any:
        """The RGB pixels of an encoded image."""
        try:
            return functions.imdecode(s)
        except MXNetError as error:
            raise MXNetError(f"{self._place}: {error}") from None

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] != 3:
            raise ValueError(f"data_shape must be (3, height, width), not {data_shape}")

    def check_valid_image(self, data: Any) -> None:
        """Raise RuntimeError to have an image left out."""
        require(len(data) > 0 and data[0].ndim > 0, "the image has no pixels")

    def augmentation_transform(self, data: Any) -> Any:
        """The image after all steps."""
        image = data
        for step in self.auglist:
            image = step(image)
        return image

    def postprocess_data(self, datum: Any) -> Any:
        """The image with its channels first."""
        return like(datum, pixels_of(datum).transpose(2, 0, 1))

    def _leave_out(self, error: Exception) -> None:
        _log.warning("%s is left out: %s", self._place, error)

    def _augmented(self, image: Any, label: Any) -> tuple[Any, Any] | None:
        """The image and label for a batch, or None to leave them out."""
        try:
            self.check_valid_image(image)
        except RuntimeError as error:
            self._leave_out(error)
            return None
        values, width = np.ravel(np.asarray(label)), int(np.prod(self.provide_label[0][1][1:]))
        require(values.size == width, f"{self._place}: it has {values.size} labels, but label_width is {width}")
        return self.augmentation_transform(image), values

    def _examples(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """That many, or those that are left of this pass."""
        examples: list[tuple[np.ndarray, np.ndarray]] = []
        while len(examples) < count:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                break
            if (pair := self._augmented(self.imdecode(encoded), label)) is not None:
                planes = pixels_of(self.postprocess_data(pair[0]))
                fits = planes.shape == tuple(self.data_shape)
                require(fits, f"{self._place}: the steps gave the shape {planes.shape}, not {self.data_shape}")
                examples.append((planes, pair[1]))
        return examples

    def _stacked_labels(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        return np.reshape(labels, self.provide_label[0][1])

    def next(self) -> DataBatch:
        if self._finished:
            raise StopIteration
        carried, self._left_over = self._left_over, []
        examples = carried + self._examples(self.batch_size - len(carried))
        pad = self.batch_size - len(carried or examples)
        if len(examples) < self.batch_size:
            self._finished = bool(examples) or self.last_batch_handle == "discard"
            if self.last_batch_handle == "roll_over":
                self._left_over, self._finished = examples, False
            if self.last_batch_handle != "pad" or not examples:
                raise StopIteration
            while len(examples) < self.batch_size:
                examples += self._examples(self.batch_size - len(examples)) or examples[:1]
        images, labels = zip(*examples)
        data, label = (
            in_current_mode(nd.NDArray._wrap(np.asarray(values, np.float32), CPU).as_in_context(current_context()))
            for values in (images, self._stacked_labels(labels))
        )
        return DataBatch([data], [label], pad)
