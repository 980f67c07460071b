"""Rules for the primitives that move elements: views, joins, gathers and scatters."""

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.extents import Dim, Extent, Shape, is_known
from glueball.core.primitives.movement import BROADCAST, RESHAPE
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import PRIMITIVE_RULES, computed, flat, native, roomy, vector

rule = PRIMITIVE_RULES.add

Ints = tuple[int, ...]


@rule("iota")
def _iota(out: Tensor, count: Extent) -> Tensor:
    return native("Range", [p.constant(bound, int64) for bound in (0, count, 1)], out.type)


@rule("reshape")
def _reshape(out: Tensor, x: Tensor, shape: Shape) -> Tensor:
    while x.primitive is RESHAPE:
        [x] = x.inputs
    if x.shape == shape:
        return x
    if 0 in shape or sum(isinstance(extent, Dim) for extent in shape) > 1:
        return native("Reshape", [x, vector(shape)], out.type, allowzero=1)
    return native("Reshape", [x, vector(extent if is_known(extent) else -1 for extent in shape)], out.type)


@rule("transpose")
def _transpose(out: Tensor, x: Tensor, axes: Ints) -> Tensor:
    return native("Transpose", [x], out.type, perm=axes)


@rule("broadcast")
def _broadcast(out: Tensor, x: Tensor, shape: Shape) -> Tensor:
    return native("Expand", [x, vector(1 if old == new else new for old, new in zip(x.shape, shape))], out.type)


@rule("concatenate")
def _concatenate(out: Tensor, *parts: Tensor, axis: int) -> Tensor:
    return native("Concat", parts, out.type, axis=axis)


@rule("slice")
def _slice(out: Tensor, x: Tensor, starts: Shape, shape: Shape, steps: Ints) -> Tensor:
    axes = [axis for axis in range(x.ndim) if (starts[axis], shape[axis], steps[axis]) != (0, x.shape[axis], 1)]
    begins = vector(starts[axis] for axis in axes)
    ends = vector(starts[axis] + shape[axis] * steps[axis] for axis in axes)
    if any(is_known(step) and step < 0 for step in steps):  # a negative end would count from the back
        ends = p.where((ends < 0) & (ends < begins), np.iinfo(int64).min, ends)
    operands = [x, begins, ends, vector(axes), vector(steps[axis] for axis in axes)]
    return native("Slice", operands, out.type)


def _filling(x: Tensor) -> Tensor | None:
    """The scalar that `x` repeats, if it is made of one."""
    while x.primitive in (BROADCAST, RESHAPE):
        [x] = x.inputs
    return None if x.ndim else x


@rule("overwrite")
def _overwrite(out: Tensor, base: Tensor, patch: Tensor, starts: Shape, steps: Ints) -> Tensor:
    if 0 in patch.shape:
        return base
    if set(steps) == {1} and (filling := _filling(base)) is not None:
        after = [whole - start - count for whole, start, count in zip(base.shape, starts, patch.shape)]
        return computed("Pad", out, patch, vector([*starts, *after]), roomy(filling))
    places = p.strided_slice(p.reshape(p.iota(base.size), base.shape), starts, patch.shape, steps)
    return p.reshape(native("ScatterElements", [flat(base), flat(places), flat(patch)], flat(base).type), base.shape)


@rule("gather")
def _gather(out: Tensor, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    if all(extent == 1 for other, extent in enumerate(indices.shape) if other != axis):
        return native("Gather", [x, flat(indices)], out.type, axis=axis)
    whole = p.broadcast_to(x, (*out.shape[:axis], x.shape[axis], *out.shape[axis + 1 :]))
    return native("GatherElements", [whole, p.broadcast_to(indices, out.shape)], out.type, axis=axis)


@rule("scatter_add")
def _scatter_add(out: Tensor, updates: Tensor, indices: Tensor, axis: int, extent: Extent) -> Tensor:
    zeros, indices = p.zeros_like(out), p.broadcast_to(indices, updates.shape)
    return computed("ScatterElements", out, zeros, indices, roomy(updates), axis=axis, reduction="add")


@rule("scatter_rows")
def _scatter_rows(out: Tensor, values: Tensor, rows: Tensor, height: Extent) -> Tensor:
    return p.scatter_add(values, p.reshape(rows, (rows.size, *[1] * (values.ndim - 1))), 0, height)


def last_writers(rows: Tensor, extent: Extent) -> Tensor:
    """For each of `extent` rows, the last position at which `rows` names it, or -1."""
    nobody = p.full((extent,), -1, int64)
    return native("ScatterElements", [nobody, rows, p.iota(rows.shape[0])], nobody.type, reduction="max")


@rule("assign_rows")
def _assign_rows(out: Tensor, base: Tensor, values: Tensor, rows: Tensor) -> Tensor:
    """ONNX leaves open which of several values for one row stays, so that is settled first."""
    writers, height = last_writers(rows, base.shape[0]), base.shape[0]
    return p.take(p.concatenate([base, values], 0), p.where(writers < 0, p.iota(height), writers + height), 0)


@rule("mix_rows")
def _mix_rows(out: Tensor, table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return p.squeeze(p.matmul(p.expand_dims(weights, 1), p.take(table, indices, 0)), 1)
