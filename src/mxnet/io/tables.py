"""Iterators over CSV, LibSVM and MNIST files."""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glueball.backends import CPU
from glueball.core.dtypes import float32
from glueball.core.errors import MXNetError, require
from glueball.formats import mnist, params, tables
from glueball.ops.attributes import DType
from mxnet.io.options import BatchOptions, Count, Extents, FileName, PartOptions, options, parse_options
from mxnet.io.streams import MXDataIter, Promise, label_shape
from mxnet.ndarray import NDArray
from mxnet.ndarray.csr import CSRNDArray


def _labelled(rows: Iterator[Any], labels: Iterator[Any] | None, label_file: str) -> Iterator[tuple[int, Any, Any]]:
    """Each row with its number and its label."""
    for number, row in enumerate(rows):
        label = None if labels is None else next(labels, None)
        if labels is not None and label is None:
            raise MXNetError(f"{label_file}: it has {number} rows, but the data has more")
        yield number, row, label
    if labels is not None and next(labels, None) is not None:
        warnings.warn(f"{label_file} has more rows than the data; check that the two are aligned", stacklevel=2)


def _dense(rows: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
    """The rows, and zeros after them."""
    batch = np.zeros((shape[0], math.prod(shape[1:])), dtype)
    if rows:
        with np.errstate(over="ignore"):
            batch[: len(rows)] = np.reshape(rows, (len(rows), -1))
    return NDArray._wrap(batch.reshape(shape), CPU)


def _numbers(numbers: Sequence[int], batch_size: int) -> np.ndarray:
    return np.array([*numbers, *[0] * (batch_size - len(numbers))], np.uint64)


@options
class _CSVOptions(BatchOptions):
    data_csv: FileName
    data_shape: Extents
    label_csv: FileName = ""
    label_shape: Extents = (1,)
    dtype: DType = float32


class CSVIter(MXDataIter):
    """Batches of `batch_size` rows of `data_csv`, each of the shape `data_shape` and of `dtype`.

    The labels, of `label_shape`, are the rows of `label_csv`, or zeros. The files are read piece by piece.
    """

    def __init__(self, **kwargs: Any) -> None:
        given = parse_options(_CSVOptions, kwargs, "CSVIter")
        size, dtype = given.batch_size, given.dtype
        require(dtype.kind in "iuf", f"CSVIter reads numbers, not {dtype}")

        def passes() -> Iterator[Any]:
            rows = tables.csv_rows(given.data_csv, math.prod(given.data_shape), dtype)
            labels = tables.csv_rows(given.label_csv, math.prod(given.label_shape), dtype) if given.label_csv else None
            return _labelled(rows, labels, given.label_csv)

        def prepare(examples: list[Any]) -> Promise:
            numbers, rows, labels = zip(*examples)
            return lambda: (
                _dense(rows, (size, *given.data_shape), dtype),
                _dense(labels if given.label_csv else (), label_shape(size, given.label_shape), dtype),
                _numbers(numbers, size),
            )

        forms = (given.data_shape, dtype.type), (given.label_shape, dtype.type)
        super().__init__(given, given.data_csv, passes, prepare, *forms)


@options
class _LibSVMOptions(BatchOptions, PartOptions):
    data_libsvm: FileName
    data_shape: Extents
    label_libsvm: FileName = ""
    label_shape: Extents = (1,)
    dtype: DType = float32


def _sparse(rows: Sequence[tables.SparseRow], shape: tuple[int, int], dtype: np.dtype) -> CSRNDArray:
    starts = np.cumsum([0, *(len(row.columns) for row in rows), *[0] * (shape[0] - len(rows))])
    columns = np.concatenate([row.columns for row in rows])
    with np.errstate(over="ignore"):
        values = np.concatenate([row.values for row in rows]).astype(dtype)
    return CSRNDArray._of(params.Sparse("csr", shape, values, (starts, columns)), CPU)


class LibSVMIter(MXDataIter):
    """Batches of `batch_size` rows of `data_libsvm`, as csr matrices with `data_shape[0]` columns, counted from 0.

    The labels are the rows' own, or csr matrices of `label_shape[0]` columns from `label_libsvm`. `num_parts` and
    `part_index` choose a run of consecutive rows.
    """

    def __init__(self, **kwargs: Any) -> None:
        given = parse_options(_LibSVMOptions, kwargs, "LibSVMIter")
        size, dtype, label_file = given.batch_size, given.dtype, given.label_libsvm
        require(len(given.data_shape) == len(given.label_shape) == 1, "LibSVMIter: each shape must have one axis")
        require(dtype.kind == "f", f"LibSVMIter reads floating-point numbers, not {dtype}")
        [width], [label_width] = given.data_shape, given.label_shape
        require(bool(label_file) == (label_width > 1), "LibSVMIter: label_libsvm and a label_shape above 1 go together")
        given.check_part()
        part = given.part_of(sum(1 for _ in tables.libsvm_lines(given.data_libsvm))) if given.num_parts > 1 else None

        def passes() -> Iterator[Any]:
            labels = tables.libsvm_lines(label_file) if label_file else None
            lines = _labelled(tables.libsvm_lines(given.data_libsvm), labels, label_file)
            for number, line, label in lines if part is None else itertools.islice(lines, part.start, part.stop):
                row = tables.libsvm_row(line, width)
                yield number, row, tables.libsvm_row(label, label_width) if label_file else row.label

        def prepare(examples: list[Any]) -> Promise:
            numbers, rows, labels = zip(*examples)
            return lambda: (
                _sparse(rows, (size, width), dtype),
                _sparse(labels, (size, label_width), dtype) if label_file else _dense(labels, (size,), dtype),
                _numbers(numbers, size),
            )

        forms = (given.data_shape, dtype.type), (given.label_shape, dtype.type)
        super().__init__(given, given.data_libsvm, passes, prepare, *forms)


@options
class _MNISTOptions(BatchOptions, PartOptions):
    image: FileName = "./train-images-idx3-ubyte"
    label: FileName = "./train-labels-idx1-ubyte"
    batch_size: Count = 128
    shuffle: bool = True
    flat: bool = False
    seed: int = 0
    silent: bool = False
    dtype: DType = float32


class MNISTIter(MXDataIter):
    """Batches from the IDX files `image` and `label`, with pixels divided by 256. A short last batch is dropped.

    An image has the shape (1, height, width), or is a vector if `flat`. `shuffle` chooses one order for all epochs.
    """

    def __init__(self, **kwargs: Any) -> None:
        given = parse_options(_MNISTOptions, kwargs, "MNISTIter")
        size, dtype = given.batch_size, given.dtype
        require(dtype.kind == "f", f"MNISTIter gives floating-point numbers, not {dtype}")
        images, labels = mnist.read(given.image, 3), mnist.read(given.label, 1)
        require(len(images) == len(labels), f"{given.label}: it has {len(labels)} labels for {len(images)} images")
        images = images.reshape(len(images), -1) if given.flat else images[:, None]
        order = np.array(given.part_of(len(images)), np.uint64)
        require(len(order) >= size, f"MNISTIter: {len(order)} images do not fill a batch of {size}")
        if given.shuffle:
            np.random.default_rng(given.seed % 2**64).shuffle(order)
        kept = order[: len(order) // size * size].tolist()

        def prepare(rows: list[int]) -> Promise:
            return lambda: (
                NDArray._wrap(np.divide(images[rows], 256, dtype=dtype), CPU),
                NDArray._wrap(labels[rows].astype(dtype), CPU),
                _numbers(rows, size),
            )

        super().__init__(given, given.image, kept.__iter__, prepare, (images.shape[1:], dtype.type), ((1,), dtype.type))
