"""Operators that make tensors or move their elements."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int64
from glueball.core.errors import require
from glueball.core.extents import broadcast_shapes, is_known, normalize_axes, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops.onnx.element_types import dtype_of
from glueball.ops.onnx.rules import Value, ints, rule

rule("Constant")(lambda *, value: p.constant(value, value.dtype))
rule("Size")(lambda x: p.constant(x.size, int64))
rule("Concat")(lambda *parts, axis=1: p.concatenate(parts, axis))
rule("Transpose")(lambda x, *, perm=None: p.transpose(x, range(x.ndim)[::-1] if perm is None else perm))


@rule("Shape")
def _shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    extents = x.shape[start:end]
    if is_known(*extents):
        return p.constant(np.array(extents, int64), int64)
    return p.concatenate([p.reshape(p.constant(extent, int64), (1,)) for extent in extents], 0)


@rule("ConstantOfShape")
def _constant_of_shape(shape: Value, *, value: Any = None) -> Tensor:
    value = np.zeros((), float32) if value is None else value.reshape(())
    return p.broadcast_to(p.constant(value, value.dtype), ints(shape))


@rule("Range")
def _range(start: Value, limit: Value, delta: Value, *, stash_type: Literal[1] = 1) -> Tensor:
    first, step = start.item(), delta.item()
    count = -((first - limit.item()) // step) if start.dtype.kind in "iu" else math.ceil((limit.item() - first) / step)
    return p.cast(p.cast(p.iota(max(count, 0)), np.asarray(first).dtype) * step + first, start.dtype)


@rule("EyeLike")
def _eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    ones = p.equal(p.positions(x.shape, 1) - p.positions(x.shape, 0), k)
    return p.broadcast_to(p.cast(ones, dtype_of(dtype) if dtype else x.dtype), x.shape)


@rule("Trilu")
def _trilu(x: Tensor, k: Any = None, *, upper: int = 1) -> Tensor:
    offsets = p.positions(x.shape, x.ndim - 1) - p.positions(x.shape, x.ndim - 2) - (0 if k is None else k)
    return p.where(offsets >= 0 if upper else offsets <= 0, x, p.zeros_like(x))


@rule("Reshape")
def _reshape(x: Tensor, shape: Value, *, allowzero: int = 0) -> Tensor:
    extents = [x.shape[at] if extent == 0 and not allowzero else extent for at, extent in enumerate(ints(shape))]
    if -1 in extents:
        rest = size_of(extent for extent in extents if extent != -1)
        extents[extents.index(-1)] = x.size // rest if rest != 0 else 0
    return p.reshape(x, extents)


@rule("Flatten")
def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return p.reshape(x, (size_of(x.shape[:axis]), size_of(x.shape[axis:])))


@rule("Squeeze")
def _squeeze(x: Tensor, axes: Value = None) -> Tensor:
    return p.squeeze(x, [at for at, extent in enumerate(x.shape) if int(extent) == 1] if axes is None else ints(axes))


@rule("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Value) -> Tensor:
    rank, extents = x.ndim + axes.size, iter(x.shape)
    added = normalize_axes(ints(axes), rank)
    return p.reshape(x, [1 if axis in added else next(extents) for axis in range(rank)])


@rule("Expand")
def _expand(x: Tensor, shape: Value) -> Tensor:
    return p.broadcast_to(x, broadcast_shapes(x.shape, tuple(ints(shape))))


@rule("Tile")
def _tile(x: Tensor, repeats: Value) -> Tensor:
    pairs = list(zip(ints(repeats), x.shape, strict=True))
    spaced = p.reshape(x, itertools.chain(*((1, extent) for extent in x.shape)))
    return p.reshape(p.broadcast_to(spaced, itertools.chain(*pairs)), map(size_of, pairs))


@rule("Slice")
def _slice(x: Tensor, starts: Value, ends: Value, axes: Value = None, steps: Value = None) -> Tensor:
    chosen = normalize_axes(range(starts.size) if axes is None else ints(axes), x.ndim)
    for axis, start, end, step in zip(chosen, ints(starts), ints(ends), [1] * x.ndim if steps is None else ints(steps)):
        extent = int(x.shape[axis])
        kept = range(extent)[max(start, -extent) : end : step]  # unlike Python, ONNX starts no earlier than at 0
        x = p.slice_axis(x, axis, kept.start if kept else 0, len(kept), step if len(kept) > 1 else 1)
    return x


@rule("Split")
def _split(x: Tensor, split: Value = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> list[Tensor]:
    if split is not None and split.size:
        return p.split(x, ints(split), normalize_axis(axis, x.ndim))
    count, extent = num_outputs or outputs, int(x.shape[axis])
    bounds = [min(-(-extent // count) * index, extent) for index in range(count + 1)]
    return p.split(x, ints(np.diff(bounds)), normalize_axis(axis, x.ndim))


@rule("Pad")
def _pad(
    x: Tensor,
    pads: Value,
    value: Any = None,
    axes: Value = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    chosen, widths = normalize_axes(None if axes is None else ints(axes), x.ndim), ints(pads)
    require(len(widths) == 2 * len(chosen), "it needs two widths for each axis")
    for axis, before, after in zip(chosen, widths, widths[len(chosen) :]):
        extent = x.shape[axis]
        if mode != "constant" and (before or after):
            kept = np.arange(max(-before, 0), int(extent) + min(after, 0))
            x = p.take(x, p.constant(np.pad(kept, (max(before, 0), max(after, 0)), mode), int64), axis)
        elif before or after:
            filler = p.reshape(value, ()) if isinstance(value, Tensor) else p.constant(value or 0, x.dtype)
            first, last = (
                [p.broadcast_to(filler, (*x.shape[:axis], width, *x.shape[axis + 1 :]))] if width > 0 else []
                for width in (before, after)
            )
            x = p.slice_axis(p.concatenate([*first, x, *last], axis), axis, max(-before, 0), extent + before + after)
    return x


@rule("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (batch, depth, height, width), side = x.shape, blocksize
    channels = depth // side**2
    if mode == "DCR":
        x = p.transpose(p.reshape(x, (batch, side, side, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        x = p.transpose(p.reshape(x, (batch, channels, side, side, height, width)), (0, 1, 4, 2, 5, 3))
    return p.reshape(x, (batch, channels, height * side, width * side))


@rule("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (batch, channels, height, width), side = x.shape, blocksize
    x = p.reshape(x, (batch, channels, height // side, side, width // side, side))
    x = p.transpose(x, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return p.reshape(x, (batch, channels * side**2, height // side, width // side))
