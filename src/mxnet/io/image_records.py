"""Iterators that decode and augment the images of RecordIO files in threads."""

import itertools
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from glueball.backends import CPU
from glueball.core.dtypes import float32
from glueball.core.errors import MXNetError, require
from glueball.formats import images, listings, recordio
from glueball.ops.attributes import DType
from glueball.ops.image import boxes
from mxnet import ndarray as nd
from mxnet._threads import Errand, Threads
from mxnet.io.augmentation import Augmentation, Resizing
from mxnet.io.box_augmentation import BoxAugmentation
from mxnet.io.normalization import Finish, NormalizationOptions, write_planes
from mxnet.io.options import BatchOptions, Count, FileName, options, parse_options
from mxnet.io.record_sources import Place, RecordSource, SourceOptions
from mxnet.io.streams import MXDataIter, Promise, label_shape

_DETECTION_PREFIX = 4  # channels, height, width, and the length of the label that follows


@options
class _RecordOptions(BatchOptions, SourceOptions, NormalizationOptions, Resizing):
    path_imglist: FileName = ""
    preprocess_threads: Count = 4
    seed_aug: int | None = None
    dtype: DType = float32

    def check(self) -> None:
        super().check()
        require(self.dtype.kind == "f" or self.dtype in (np.uint8, np.int8), f"images cannot be given as {self.dtype}")

    def process(self, image: np.ndarray, label: np.ndarray, draws: Random) -> tuple[np.ndarray, np.ndarray, Finish]:
        """The augmented image, the start of its row of labels, and how to normalize it."""
        raise NotImplementedError


@options
class _ClassificationOptions(_RecordOptions, Augmentation):
    aug_seq: Literal["aug_default"] = "aug_default"
    label_width: Count = 1
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def process(self, image: np.ndarray, label: np.ndarray, draws: Random) -> tuple[np.ndarray, np.ndarray, Finish]:
        require(label.size == self.label_width, f"it has {label.size} label(s), but label_width is {self.label_width}")
        mirror = self.mirror or (self.rand_mirror and draws.random() < 0.5)
        gain = 1 + self.max_random_contrast * draws.uniform(-1, 1)
        offset = self.max_random_illumination * draws.uniform(-1, 1)
        return self.apply(image, draws), label, Finish(mirror, gain * self.scale, offset * self.scale)


@options
class _DetectionOptions(_RecordOptions, BoxAugmentation):
    aug_seq: Literal["det_aug_default"] = "det_aug_default"
    label_width: int = -1
    label_pad_width: int = 0
    label_pad_value: float = -1

    def process(self, image: np.ndarray, label: np.ndarray, draws: Random) -> tuple[np.ndarray, np.ndarray, Finish]:
        fits = self.label_width <= 0 or label.size == self.label_width
        require(fits, f"it has {label.size} label(s), but label_width is {self.label_width}")
        header, objects = boxes.split_label(label)
        image, objects = self.apply(image, objects, draws)
        prefix = self.data_shape[0], *image.shape[:2], header.size + objects.size
        return image, np.concatenate([prefix, header, objects.ravel()]), Finish(gain=self.scale)


class _Example(NamedTuple):
    place: Place
    pass_number: int


class _Loader:
    """Fills batches in threads. Each image has its own random draws, so no result depends on the threads."""

    def __init__(self, given: _RecordOptions, label_width: int | None) -> None:
        self.given, self.source = given, RecordSource(given)
        self.means: Any = given.means
        self.label_width, self.label_filler = label_width or 0, 0.0
        self._flag = {1: images.GRAY, 3: images.COLOR, 4: images.UNCHANGED}[given.data_shape[0]]
        self._listed = None
        if given.path_imglist:
            self._listed = {entry.key: entry.labels for entry in listings.read_list(given.path_imglist, label_width)}
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._threads = Threads(min(given.preprocess_threads, cores), "decode")
        self._pass_numbers = itertools.count()

    def one_pass(self) -> Iterator[_Example]:
        number = next(self._pass_numbers)
        return (_Example(place, number) for place in self.source.one_pass(number))

    def read(self, place: Place) -> tuple[int, np.ndarray, bytes]:
        """A record's id, labels and encoded image."""
        record, _ = place.file.read(place.offset)
        try:
            header, encoded = recordio.unpack(record)
            label = header.label if self._listed is None else self._listed.get(header.id)
            require(label is not None, f"{self.given.path_imglist} has no label for the index {header.id}")
        except MXNetError as error:
            raise place.file.error(place.offset, error) from None
        return header.id, np.array(label, np.float32, ndmin=1), encoded

    def _processed(self, example: _Example) -> tuple[int, np.ndarray, np.ndarray, Finish]:
        given, (file, offset) = self.given, example.place
        number, label, encoded = self.read(example.place)
        seed = (given.seed, example.pass_number) if given.seed_aug is None else given.seed_aug
        try:
            image = images.decode(encoded, self._flag)
            if given.data_shape[0] == 4:
                fits = image.shape[2:] == (4,) and image.dtype == np.uint8
                require(fits, f"4 channels of uint8 are needed, but the image is {image.dtype} of shape {image.shape}")
            return number, *given.process(image, label, Random(f"{seed} {number} {offset}"))
        except MXNetError as error:
            raise file.error(offset, f"record {number}: {error}") from None

    def _fill(self, examples: Sequence[_Example], data: np.ndarray, labels: np.ndarray, numbers: np.ndarray) -> None:
        for row, example in enumerate(examples):
            numbers[row], image, label, finish = self._processed(example)
            labels[row, : label.size] = label
            write_planes(image, data[row], self.means, self.given.deviations, finish)

    def _shared_out(self, work: Callable[..., Any], *sequences: Any) -> list[Errand]:
        count = self._threads.count
        shares = ([sequence[start::count] for sequence in sequences] for start in range(count))
        return [self._threads.start(partial(work, *share)) for share in shares]

    def prepare(self, examples: list[_Example]) -> Promise:
        """Have the threads fill a batch. When nobody wants it any more, the work not yet begun is called off."""
        size = self.given.batch_size
        data = nd.NDArray._empty((size, *self.given.data_shape), self.given.dtype, CPU)
        data._data[len(examples) :] = 0
        labels, numbers = np.full((size, self.label_width), self.label_filler, np.float32), np.zeros(size, np.uint64)
        errands = self._shared_out(self._fill, examples, data._data, labels, numbers)

        def finished() -> tuple[Any, Any, Any]:
            for errand in errands:
                errand.result()
            return data, nd.NDArray._wrap(labels.reshape(label_shape(size, labels.shape[1:])), CPU), numbers

        return finished

    def _summed(self, examples: Sequence[_Example]) -> np.ndarray:
        total, planes = np.zeros(self.given.data_shape), np.empty(self.given.data_shape, np.uint8)
        for example in examples:
            _, image, _, _ = self._processed(example)
            write_planes(image, planes, (0,) * 4, (1,) * 4, Finish())
            total += planes
        return total

    def use_mean_image(self) -> None:
        """From its file, which is first made from the augmented images if it is not there."""
        path, shape = self.given.mean_img, self.given.data_shape
        if not os.path.exists(path):
            logging.getLogger(__name__).info("Computing the mean image %s", path)
            total, count, examples = np.zeros(shape), 0, (_Example(place, 0) for place in self.source.in_order())
            while some := list(itertools.islice(examples, 1024)):
                total += sum(errand.result() for errand in self._shared_out(self._summed, some))
                count += len(some)
            require(count, f"{self.given.path_imgrec}: it holds no images")
            nd.save(path, {"mean_img": nd.array(total / count)})
        loaded = nd.load(path)
        shapes = [array.shape for array in (loaded.values() if isinstance(loaded, dict) else loaded)]
        require(shapes == [shape], f"{path}: a mean image is one array of shape {shape}, but it holds {shapes}")
        [array] = loaded.values() if isinstance(loaded, dict) else loaded
        self.means = array.asnumpy().astype(np.float32)


class _RecordIter(MXDataIter):
    def _start(self, loader: _Loader) -> None:
        given = loader.given
        # Bytes are not normalized, and signed bytes only lose the mean.
        unused = [] if given.dtype.kind == "f" else ["std_", "scale", "max_random_illumination"]
        unused += ["mean_"] if given.dtype == np.uint8 else []
        if isinstance(given, _ClassificationOptions) and unused:
            unused.append("max_random_contrast")
        for name, value in vars(given).items():
            if name.startswith(tuple(unused)) and value != getattr(type(given), name):
                warnings.warn(f"{type(self).__name__}: {name} has no effect on {given.dtype} images", stacklevel=3)
        for note in given.idle_options() if isinstance(given, _ClassificationOptions) else ():
            warnings.warn(f"{type(self).__name__}: {note}", stacklevel=3)
        if given.mean_img and given.dtype != np.uint8:
            if any(given.means):
                warnings.warn(f"{type(self).__name__}: mean_img takes the place of mean_r, _g, _b and _a", stacklevel=3)
            loader.use_mean_image()
        data, label = (given.data_shape, given.dtype.type), ((loader.label_width,), np.float32)
        super().__init__(given, given.path_imgrec, loader.one_pass, loader.prepare, data, label, given.prefetch_buffer)


class ImageRecordIter(_RecordIter):
    """Batches of `batch_size` augmented RGB images of `data_shape` from `path_imgrec`. docs/data.md has the options."""

    _fixed_dtype: ClassVar[str | None] = None

    def __init__(self, **kwargs: Any) -> None:
        name = type(self).__name__
        given = parse_options(_ClassificationOptions, {"dtype": self._fixed_dtype} | kwargs, name)
        require(self._fixed_dtype in (None, given.dtype.name), f"{name} gives {self._fixed_dtype}, not {given.dtype}")
        given.check()
        self._start(_Loader(given, given.label_width))


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="uint8"`: the pixels are not normalized."""

    _fixed_dtype = "uint8"


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="int8"`: the pixels less the rounded mean, cut off at -128 and 127."""

    _fixed_dtype = "int8"


class ImageDetRecordIter(_RecordIter):
    """Batches of augmented RGB images with their objects, from `path_imgrec`. docs/data.md has the options.

    A row of labels is the image's channels, height and width, the length of its label, the label, and then
    `label_pad_value` up to the longest label's length, or up to `label_pad_width`.
    """

    def __init__(self, **kwargs: Any) -> None:
        given = parse_options(_DetectionOptions, kwargs, "ImageDetRecordIter")
        given.check()
        loader = _Loader(given, given.label_width if given.label_width > 0 else None)
        # Over all parts, so that every worker's labels have one shape.
        longest = max((loader.read(place)[1].size for place in loader.source.whole_data_set()), default=0)
        roomy = given.label_pad_width <= 0 or given.label_pad_width >= longest
        require(roomy, f"label_pad_width is {given.label_pad_width}, but a label has {longest} numbers")
        loader.label_width = _DETECTION_PREFIX + max(longest, given.label_pad_width)
        loader.label_filler = given.label_pad_value
        self._start(loader)
