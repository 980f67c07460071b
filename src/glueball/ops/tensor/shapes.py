"""Operators that change only the shape, or the order of the axes."""

from collections.abc import Sequence

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Extent, Shape, agree, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import Ints
from glueball.ops.record import operator

KEEP, INFER, REST, MERGE, SPLIT = 0, -1, -2, -3, -4


def flat(x: Tensor) -> Tensor:
    return p.reshape(x, (x.size,))


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """The array and a non-negative axis, where None (or any axis of a scalar) stands for the flattened array."""
    if axis is None or not x.ndim:
        return flat(x), normalize_axis(axis or 0, 1)
    return x, normalize_axis(axis, x.ndim)


def resolve_codes(shape: Shape, codes: Sequence[int]) -> list[Extent]:
    """Spell out `reshape`'s codes against `shape`. A -1 stays for the element count to decide."""
    left, pending, result = list(shape), list(codes), []

    def next_extent() -> Extent:
        require(left, f"the codes {tuple(codes)} use more axes than the input has")
        return left.pop(0)

    while pending:
        code = pending.pop(0)
        if code == KEEP:
            result.append(next_extent())
        elif code == REST:
            result, left = result + left, []
        elif code == MERGE:
            result.append(next_extent() * next_extent())
        elif code == SPLIT:
            parts, pending, whole = pending[:2], pending[2:], next_extent()
            require(len(parts) == 2 and min(parts) >= INFER and max(parts) > 0 and 0 not in parts,
                    "-4 must be followed by two extents, of which one may be -1")  # fmt: skip
            pair = [whole // max(parts) if part == INFER else part for part in parts]
            agree(size_of(pair), whole, "the two extents after -4 must multiply to the axis that they split")
            result += pair
        else:
            result.append(code)
            left = left[1:]
    return result


@operator("Reshape", "reshape")
def reshape(
    data: Tensor, *, shape: Ints = (), reverse: bool = False, target_shape: Ints = (), keep_highest: bool = False
) -> Tensor:
    """The same elements in another shape.

    In `shape`, 0 keeps an axis, -1 is inferred, -2 keeps all remaining axes, -3 merges two, and -4 splits one
    into the two extents that follow. With `reverse`, the codes are matched from the right. The older
    `target_shape` infers its 0, and takes its first extent from the data if `keep_highest` is set.
    """
    require(shape or target_shape or context.is_np_shape(), "give the new shape")
    if target_shape and not shape:
        extents = [INFER if extent == 0 else extent for extent in target_shape]
        return p.reshape(data, [data.shape[0], *extents[1:]] if keep_highest else extents)
    order = -1 if reverse else 1
    return p.reshape(data, resolve_codes(data.shape[::order], shape[::order])[::order])


@operator("Flatten", "flatten", "_npx_batch_flatten")
def flatten(data: Tensor) -> Tensor:
    """A matrix with one row for each index of the first axis."""
    require(data.ndim, "a scalar has no first axis")
    return p.reshape(data, (data.shape[0], size_of(data.shape[1:])))


@operator("transpose")
def transpose(data: Tensor, *, axes: Ints = ()) -> Tensor:
    """The axes in the given order, or reversed."""
    return p.transpose(data, axes or reversed(range(data.ndim)))


@operator("expand_dims", "_npi_expand_dims")
def expand_dims(data: Tensor, *, axis: int) -> Tensor:
    """The array with a new axis of extent 1."""
    return p.expand_dims(data, axis)


@operator("reshape_like", "_npx_reshape_like")
def reshape_like(
    lhs: Tensor,
    rhs: Tensor,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Tensor:
    """`lhs` in the shape of `rhs`; or with only a range of its axes replaced by a range of the other's."""
    shape = list(lhs.shape)
    shape[lhs_begin:lhs_end] = rhs.shape[rhs_begin:rhs_end]
    return p.reshape(lhs, shape)


@operator("SwapAxis", "swapaxes", "_npi_swapaxes")
def swap_axes(data: Tensor, *, dim1: int = 0, dim2: int = 0) -> Tensor:
    """The array with two axes exchanged."""
    return p.swap_axes(data, dim1, dim2)


@operator("squeeze")
def squeeze(data: Tensor, *, axis: Ints | None = None) -> Tensor:
    """The array without the given axes of extent 1, or without all of them."""
    return p.squeeze(data, [at for at, extent in enumerate(data.shape) if int(extent) == 1] if axis is None else axis)


def _check_blocks(data: Tensor, block_size: int) -> None:
    require(data.ndim == 4, "the data must be (batch, channels, height, width)")
    require(context.is_np_shape() or 0 not in data.shape, "the data is empty, which needs NumPy shapes")
    require(block_size > 0, "block_size must be positive")


def _divided(extent: Extent, divisor: int, what: str) -> Extent:
    agree(extent // divisor * divisor, extent, f"{what} must be a multiple of {divisor}")
    return extent // divisor


@operator("depth_to_space")
def depth_to_space(data: Tensor, *, block_size: int) -> Tensor:
    """Spread channels over square blocks of pixels. The channels are read as (block row, block column, channel)."""
    _check_blocks(data, block_size)
    batch, channels, height, width = data.shape
    channels = _divided(channels, block_size**2, "the number of channels")
    blocks = p.transpose(p.reshape(data, (batch, block_size, block_size, channels, height, width)), (0, 3, 4, 1, 5, 2))
    return p.reshape(blocks, (batch, channels, height * block_size, width * block_size))


@operator("space_to_depth")
def space_to_depth(data: Tensor, *, block_size: int) -> Tensor:
    """Fold square blocks of pixels into channels: the inverse of `depth_to_space`."""
    _check_blocks(data, block_size)
    batch, channels = data.shape[:2]
    height, width = (_divided(extent, block_size, "each of height and width") for extent in data.shape[2:])
    blocks = p.transpose(p.reshape(data, (batch, channels, height, block_size, width, block_size)), (0, 3, 5, 1, 2, 4))
    return p.reshape(blocks, (batch, channels * block_size**2, height, width))
