"""Operators on the patches of images: unfolding them, folding them back and comparing them."""

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, is_known, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Ints
from glueball.ops.nn.checks import real, require_images
from glueball.ops.nn.convolution import window_of
from glueball.ops.record import operator


def _patch_indices(window: p.Window, space: Shape) -> Tensor:
    """(taps, places): where each tap of the kernel lies in a padded channel, flattened."""
    rank, padded, places = len(space), window.padded_space(space), window.places(space)
    grid = (*window.kernel, *places)
    flat = p.full((), 0, int64)
    for axis in range(rank):
        tap, place = p.positions(grid, axis), p.positions(grid, rank + axis)
        flat = flat * padded[axis] + tap * window.dilation[axis] + place * window.stride[axis]
    return p.reshape(flat, (size_of(window.kernel), size_of(places)))


@operator("im2col")
def im2col(data: Tensor, *, kernel: Ints, stride: Ints = (), dilate: Ints = (), pad: Ints = ()) -> Tensor:
    """The patches that a convolution would see, as (batch, channels * taps of the kernel, places)."""
    window = window_of(kernel, stride, dilate, pad)
    indices = _patch_indices(window, data.shape[2:])
    padded = p.pad(data, [(0, 0), (0, 0), *zip(window.before, window.after)])
    patches = p.take(p.reshape(padded, (*data.shape[:2], size_of(padded.shape[2:]))), indices, 2)
    return p.reshape(patches, (data.shape[0], data.shape[1] * indices.shape[0], indices.shape[1]))


@operator("col2im")
def col2im(
    data: Tensor, *, output_size: Ints, kernel: Ints, stride: Ints = (), dilate: Ints = (), pad: Ints = ()
) -> Tensor:
    """The transpose of `im2col`: images of `output_size`, to which each patch is added at its place."""
    window = window_of(kernel, stride, dilate, pad)
    indices, padded = _patch_indices(window, output_size), window.padded_space(output_size)
    taps, places = indices.shape
    require(data.ndim == 3, "the data must be (batch, channels * taps of the kernel, places)")
    require(not is_known(data.shape[1]) or data.shape[1] % taps == 0, f"axis 1 must be a multiple of the {taps} taps")
    agree(data.shape[2], places, f"axis 2 must have an element for each place of the kernel in {output_size}")
    leading = (data.shape[0], data.shape[1] // taps)
    patches = p.reshape(data, (*leading, indices.size))
    summed = p.scatter_add(patches, p.reshape(indices, (1, 1, indices.size)), 2, size_of(padded))
    images = p.reshape(summed, (*leading, *padded))
    return p.strided_slice(images, (0, 0, *window.before), (*leading, *output_size), (1,) * images.ndim)


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """|a - b|, whose slope at a tie is 1 in MXNet's correlation."""
    return p.where(a >= b, a - b, b - a)


@operator("Correlation", sizes=lambda at, data1, data2: {"data2": data1})
def correlation(
    data1: Tensor,
    data2: Tensor,
    *,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
) -> Tensor:
    """Compare the patches of `data1`, `stride1` apart, with displaced ones of `data2`, as in FlowNet.

    There is one output channel for each displacement up to `max_displacement` in steps of `stride2`, row by row.
    It holds the patches' mean product, or their mean absolute difference if `is_multiply` is off.
    """
    require_images(data1, data2)
    batch, channels, *space = agree_shapes(data1.shape, data2.shape, "the two inputs must have one shape")
    require(kernel_size > 0 and kernel_size % 2, f"kernel_size must be odd and positive, not {kernel_size}")
    require(min(stride1, stride2) > 0, "the strides must be positive")
    require(min(max_displacement, pad_size) >= 0, "max_displacement and pad_size cannot be negative")
    core = [extent + 2 * (pad_size - max_displacement) for extent in space]
    require(not is_known(*core) or min(core) >= kernel_size, "the kernel and displacements must fit the padded data")
    first, second = (p.pad(real(x), [(0, 0)] * 2 + [(pad_size, pad_size)] * 2) for x in (data1, data2))

    def region(x: Tensor, down: int, across: int) -> Tensor:
        corner = (0, 0, max_displacement + down, max_displacement + across)
        return p.strided_slice(x, corner, (batch, channels, *core), (1, 1, 1, 1))

    reach = max_displacement // stride2 * stride2
    shifts, fixed = range(-reach, reach + 1, stride2), region(first, 0, 0)
    moved = (region(second, down, across) for down in shifts for across in shifts)
    scores = [p.mean(fixed * x if is_multiply else _distance(fixed, x), 1, keepdims=True) for x in moved]
    window = window_of((kernel_size,) * 2, (stride1,) * 2, (), ())
    return p.cast(p.sum_pool(p.concatenate(scores, 1), window) / kernel_size**2, data1.dtype)
