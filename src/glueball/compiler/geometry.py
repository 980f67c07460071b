"""Turns a domain and its operands' strides into the axes of a kernel's loops. Each back end cuts them up itself."""

from collections.abc import Sequence

from glueball.compiler.domain import Domain
from glueball.compiler.loops import Axis
from glueball.compiler.strides import Strides


def merged_axes(domain: Domain, axes: Sequence[int], strides: Sequence[Strides]) -> list[Axis]:
    """Loop axes for some of the domain's, with neighbours merged where every operand allows it."""
    merged: list[Axis] = []
    for axis in axes:
        extent, own = domain.shape[axis], tuple(one[axis] for one in strides)
        if merged and merged[-1].strides == tuple(stride * extent for stride in own):
            merged[-1] = Axis(merged[-1].extent * extent, own)
        else:
            merged.append(Axis(extent, own))
    return merged


def tiles_of(inner: Axis, tile: int) -> list[Axis]:
    count = -(-inner.extent // tile)
    return [Axis(count, tuple(stride * tile for stride in inner.strides), inner_start=tile)] if count > 1 else []
