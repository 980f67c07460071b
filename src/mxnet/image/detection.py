"""An iterator over images with labelled objects."""

import logging
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glueball.core.errors import MXNetError, require
from glueball.formats.files import Path
from glueball.ops.image import boxes
from mxnet.image import box_augmenters
from mxnet.image.augmenters import IMAGENET_MEAN, IMAGENET_STD, channel_values
from mxnet.image.box_augmenters import *  # noqa: F403  (programs import them from this module)
from mxnet.image.iterator import ImageIter
from mxnet.io.io import DataDesc

__all__ = ["ImageDetIter", *box_augmenters.__all__]


class ImageDetIter(ImageIter):
    """`ImageIter` for detection. Other keywords go to `CreateDetAugmenter`.

    A stored label is the header's width, an object's width, the rest of the header, and then the objects. A batch's
    has the shape (batch, most objects, object's width), and is filled up with -1. An image without objects is left out.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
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
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        sources = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts
        super().__init__(batch_size, data_shape, 1, *sources, [], imglist, data_name, label_name, "float32",
                         last_batch_handle)  # fmt: skip
        self.auglist = self._steps(aug_list, box_augmenters.CreateDetAugmenter, kwargs)
        shapes = {self._parse_label(label).shape for label, _ in self._samples()}
        widths = sorted({width for _, width in shapes})
        source = path_imgrec or path_imglist or "imglist"
        require(any(count for count, _ in shapes), f"{source}: no image has an object")
        require(len(widths) == 1, f"{source}: the objects of the images have different widths: {widths}")
        self.label_shape: tuple[int, ...] = max(shapes)
        self.provide_label = [DataDesc(label_name, (batch_size, *self.label_shape))]
        self.reset()

    def _samples(self) -> Iterator[tuple[Any, bytes]]:
        return iter(self.next_sample, None)  # ends on StopIteration

    def _parse_label(self, label: Any) -> np.ndarray:
        try:
            return boxes.split_label(np.ravel(np.asarray(label)))[1]
        except MXNetError as error:
            raise MXNetError(f"{self._place}: {error}") from None

    def augmentation_transform(self, data: Any, label: np.ndarray) -> tuple[Any, np.ndarray]:  # type: ignore[override]
        """The image and its objects after all steps."""
        pair = data, label
        for step in self.auglist:
            pair = step(*pair)
        return pair

    def _augmented(self, image: Any, label: Any) -> tuple[Any, Any] | None:
        objects = self._parse_label(label)
        try:
            self.check_valid_image([image])
        except RuntimeError as error:
            self._leave_out(error)
            return None
        if len(objects):
            image, objects = self.augmentation_transform(image, objects)
        if not ((objects[:, 0] >= 0) & (boxes.areas(objects[:, boxes.CORNERS]) > 0)).any():
            self._leave_out(MXNetError("it has no object"))
            return None
        return image, objects

    def _stacked_labels(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        stacked = np.full(self.provide_label[0][1], -1, np.float32)
        for rows, objects in zip(stacked, labels):
            rows[: len(objects)] = objects
        return stacked

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Raise ValueError unless labels of that shape have room for the objects."""
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise ValueError(f"label_shape must be ({count} or more, {width}), not {label_shape}")

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change the shapes of one example. The steps in `auglist` must give the new `data_shape`."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
        self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *self.data_shape))]
        self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *self.label_shape))]

    def sync_label_shape(self, it: "ImageDetIter", verbose: bool = False) -> "ImageDetIter":
        """Give this iterator and `it` the larger of their label shapes, and return `it`."""
        if not isinstance(it, ImageDetIter):
            raise TypeError(f"sync_label_shape takes an ImageDetIter, not {type(it).__name__}")
        larger = max(self.label_shape, it.label_shape)
        for iterator in (self, it):
            iterator.check_label_shape(larger)
        for iterator in (self, it):
            iterator.reshape(label_shape=larger)
        if verbose:
            logging.getLogger(__name__).info("Both iterators now have the label shape %s", larger)
        return it

    def draw_next(
        self,
        color: Sequence[int] | None = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Any = None,
    ) -> Iterator[np.ndarray]:
        """Each augmented image as BGR bytes, with its objects framed in the RGB `color`, or in random ones.

        `mean` and `std` undo a normalization, and `id2labels` names the classes. With `waitKey`, each image is also
        shown for that many milliseconds, which needs an OpenCV that has windows.
        """
        import cv2

        mean, std = channel_values(mean, IMAGENET_MEAN), channel_values(std, IMAGENET_STD)
        for label, encoded in self._samples():
            if (pair := self._augmented(self.imdecode(encoded), label)) is None:
                continue
            values = np.asarray(pair[0]) * (1 if std is None else std) + (0 if mean is None else mean)
            picture = np.ascontiguousarray((values.clip(0, 255) if clip else values)[:, :, ::-1], np.uint8)
            for row in pair[1][pair[1][:, 1] >= 0]:
                left, top, right, bottom = map(int, row[boxes.CORNERS] * (picture.shape[1::-1] * 2))
                shade = [random.randrange(256) for _ in range(3)] if color is None else list(map(int, color))[::-1]
                cv2.rectangle(picture, (left, top), (right, bottom), shade, thickness)
                if id2labels is not None and int(row[0]) in id2labels:
                    name = str(id2labels[int(row[0])])
                    cv2.putText(picture, name, (left + 5, top + 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 2)
            if waitKey is not None:
                cv2.imshow(window_name, picture)
                cv2.waitKey(waitKey)
            yield picture
