"""Convolution in its three forms, which are each other's gradients.

Data is (batch, channels, *space) and weights are (filters, channels / groups, *kernel).
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from glueball.core.dtypes import DType, float64, halves_in_float32, int8, int32, uint8
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, is_known, size_of
from glueball.core.primitives.elementwise import CAST, cast
from glueball.core.tensor import Primitive, Tensor

Ints = tuple[int, ...]


class Window(NamedTuple):
    """How a kernel slides over the spatial axes, with the padding before and after each."""

    kernel: Ints
    stride: Ints
    dilation: Ints
    before: Ints
    after: Ints

    def places(self, space: Shape) -> Shape:
        """How many times the kernel fits along each axis."""
        require(len(space) == len(self.kernel), f"kernel {self.kernel} needs data of {len(self.kernel) + 2} dimensions")
        positive = all(value > 0 for value in (*self.kernel, *self.stride, *self.dilation) if is_known(value))
        require(positive, "the kernel, stride and dilation must be positive")
        counts = []
        for extent, kernel, stride, dilation, before, after in zip(space, *self, strict=True):
            require(not is_known(before, after) or min(before, after) >= 0, "the padding cannot be negative")
            room = extent + before + after - dilation * (kernel - 1) - 1
            require(not is_known(room) or room >= 0, f"kernel {self.kernel} is larger than the padded input {space}")
            counts.append(room // stride + 1)
        return tuple(counts)

    def padded(self, x: np.ndarray, fill: Any = 0) -> np.ndarray:
        if not any(self.before + self.after):
            return x
        result = np.full(x.shape[:2] + self.padded_space(x.shape[2:]), fill, x.dtype)
        result[self.interior(x.shape[2:])] = x
        return result

    def padded_space(self, space: Ints) -> Ints:
        return tuple(map(sum, zip(space, self.before, self.after)))

    def interior(self, space: Ints) -> tuple[Any, ...]:
        """The key that takes the data back out of its padding."""
        return (..., *(slice(before, before + extent) for before, extent in zip(self.before, space)))

    def taps(self, places: Ints) -> Iterator[tuple[Any, ...]]:
        """For each element of the kernel, in row-major order, the key to what it meets in the padded data."""
        for tap in itertools.product(*map(range, self.kernel)):
            starts = (index * dilation for index, dilation in zip(tap, self.dilation))
            yield (..., *(slice(a, a + (n - 1) * step + 1, step) for a, n, step in zip(starts, places, self.stride)))


def _columns(x: np.ndarray, window: Window, groups: int) -> np.ndarray:
    """The patches as matrices: (batch, groups, channels / groups * taps, places)."""
    places, padded = window.places(x.shape[2:]), window.padded(x)
    columns = np.stack([padded[key] for key in window.taps(places)], axis=2)
    return columns.reshape(len(x), groups, x.shape[1] // groups * size_of(window.kernel), size_of(places))


def _grouped(array: np.ndarray, axis: int, groups: int) -> np.ndarray:
    """`array` with `axis` split by group and the axes after it merged."""
    return array.reshape(*array.shape[:axis], groups, array.shape[axis] // groups, size_of(array.shape[axis + 1 :]))


@halves_in_float32
def _forward(x: np.ndarray, weight: np.ndarray, window: Window, groups: int) -> np.ndarray:
    product = np.matmul(_grouped(weight, 0, groups), _columns(x, window, groups))
    return product.reshape(len(x), len(weight), *window.places(x.shape[2:]))


@halves_in_float32
def _data_gradient(g: np.ndarray, weight: np.ndarray, window: Window, groups: int, space: Ints) -> np.ndarray:
    leading = (len(g), weight.shape[1] * groups)
    columns = np.matmul(_grouped(weight, 0, groups).swapaxes(1, 2), _grouped(g, 1, groups))
    columns = columns.reshape(*leading, size_of(window.kernel), *g.shape[2:])
    padded = np.zeros(leading + window.padded_space(space), g.dtype)
    for tap, key in enumerate(window.taps(g.shape[2:])):
        padded[key] += columns[:, :, tap]
    return padded[window.interior(space)]


@halves_in_float32
def _weight_gradient(x: np.ndarray, g: np.ndarray, window: Window, groups: int) -> np.ndarray:
    columns, rows = _columns(x, window, groups), _grouped(g, 1, groups)
    # (groups, filters, batch * places) by (groups, batch * places, patch): the batch joins the contraction.
    depth = len(x) * rows.shape[-1]
    rows = rows.transpose(1, 2, 0, 3).reshape(groups, rows.shape[2], depth)
    columns = columns.transpose(1, 2, 0, 3).reshape(groups, columns.shape[2], depth)
    return np.matmul(rows, columns.swapaxes(1, 2)).reshape(g.shape[1], x.shape[1] // groups, *window.kernel)


def _check_weight(data: Tensor, weight: Tensor, window: Window, groups: int) -> None:
    require(data.dtype == weight.dtype, f"data and weight must have one dtype, but {data.dtype} meets {weight.dtype}")
    require(data.ndim == len(window.kernel) + 2, f"kernel {window.kernel} needs {len(window.kernel) + 2}-d data")
    agree_shapes(weight.shape[2:], window.kernel, "the weight must end in the kernel's shape")
    filters = weight.shape[0]
    require(groups > 0 and (not is_known(filters) or filters % groups == 0), f"{groups} groups must divide the filters")


def _forward_type(x: Tensor, weight: Tensor, window: Window, groups: int) -> tuple[Shape, DType]:
    _check_weight(x, weight, window, groups)
    agree(x.shape[1], weight.shape[1] * groups, "the data must have the weight's input channels times the groups")
    return (x.shape[0], weight.shape[0], *window.places(x.shape[2:])), x.dtype


def _data_type(g: Tensor, weight: Tensor, window: Window, groups: int, space: Shape) -> tuple[Shape, DType]:
    _check_weight(g, weight, window, groups)
    agree(g.shape[1], weight.shape[0], "the data must have as many channels as the weight's first axis")
    agree_shapes(g.shape[2:], window.places(space), "the data must have one element for each place of the kernel")
    return (g.shape[0], weight.shape[1] * groups, *space), g.dtype


CONVOLUTION = Primitive(
    "convolution",
    _forward_type,
    _forward,
    lambda g, out, x, weight, window, groups: (
        convolution_data_gradient(g, weight, window, groups, x.shape[2:]),
        convolution_weight_gradient(x, g, window, groups),
    ),
)
CONVOLUTION_DATA_GRADIENT = Primitive(
    "convolution_data_gradient",
    _data_type,
    _data_gradient,
    lambda t, out, g, weight, window, groups, space: (
        convolution(t, weight, window, groups),
        convolution_weight_gradient(t, g, window, groups),
    ),
)
CONVOLUTION_WEIGHT_GRADIENT = Primitive(
    "convolution_weight_gradient",
    lambda x, g, window, groups: ((g.shape[1], x.shape[1] // groups, *window.kernel), x.dtype),
    _weight_gradient,
    lambda t, out, x, g, window, groups: (
        convolution_data_gradient(g, t, window, groups, x.shape[2:]),
        convolution(x, t, window, groups),
    ),
)


def convolution(x: Tensor, weight: Tensor, window: Window, groups: int = 1) -> Tensor:
    """Cross-correlation, as every framework's convolution is."""
    return CONVOLUTION.bind(x, weight, window=window, groups=groups)


def convolution_data_gradient(g: Tensor, weight: Tensor, window: Window, groups: int, space: Shape) -> Tensor:
    """The transposed convolution, onto spatial extents `space`."""
    return CONVOLUTION_DATA_GRADIENT.bind(g, weight, window=window, groups=groups, space=tuple(space))


def convolution_weight_gradient(x: Tensor, g: Tensor, window: Window, groups: int) -> Tensor:
    return CONVOLUTION_WEIGHT_GRADIENT.bind(x, g, window=window, groups=groups)


def byte_convolution(x: Tensor, weight: Tensor, window: Window, groups: int = 1) -> Tensor:
    """The int32 sums of bytes with int8 weights. float64 holds them exactly, and every device has a library for it."""
    return cast(convolution(cast(x, float64), cast(weight, float64), window, groups), int32)


def is_byte_convolution(node: Tensor) -> bool:
    """Whether `byte_convolution` gave this, for those who have a faster way."""
    if node.primitive is not CAST or node.dtype != int32:
        return False
    [sums] = node.inputs
    if sums.primitive is not CONVOLUTION or sums.dtype != float64:
        return False
    sources = [x.inputs[0].dtype for x in sums.inputs if x.primitive is CAST and x.size != 0]
    return sources in ([uint8, int8], [int8, int8])
