"""Rules for what the engine leaves to NumPy: checks of values, shapes that depend on values, and transforms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float64, int64
from glueball.core.extents import Dim, Extent, size_of
from glueball.core.primitives.loop import scan
from glueball.core.primitives.ordering import argsort
from glueball.core.tensor import Tensor, Type
from glueball.formats.onnx.export.movement import last_writers
from glueball.formats.onnx.export.native import (
    HOST_RULES,
    OPERATOR_RULES,
    PRIMITIVE_RULES,
    NoConversion,
    computed,
    flat,
    native,
    natives,
    roomy,
    vector,
)
from glueball.ops.contrib import indexing, sketching
from glueball.ops.guards import guard, refuse_unless
from glueball.ops.numpy import editing
from glueball.ops.tensor.shapes import along

Types = Sequence[Type]


@PRIMITIVE_RULES.add("host_call")
def _host_call(out: Tensor, *inputs: Tensor, function: Callable[..., Any], **_: Any) -> list[Tensor]:
    call = function if isinstance(function, functools.partial) else functools.partial(function)
    if call.func not in HOST_RULES:
        raise NoConversion("it runs Python code, for which ONNX has no counterpart")
    return HOST_RULES[call.func](out.results, *inputs, **call.keywords)


@HOST_RULES.add(refuse_unless)
def _guard(types: Types, holds: Tensor, message: str) -> list[Tensor]:
    """ONNX has no assertion, but an index out of range is an error, which names the node."""
    return [p.take(p.constant(np.array([True])), p.reduce_sum(p.cast(~p.cast(holds, boolean), int64)), 0)]


def _coordinates(x: Tensor) -> Tensor:
    """(axes, count): where the elements lie that are not 0."""
    return native("NonZero", [p.cast(x if x.ndim else flat(x), boolean)], ((max(x.ndim, 1), Dim.named()), int64))


@HOST_RULES.add(np.flatnonzero)
def _flat_nonzero(types: Types, x: Tensor) -> list[Tensor]:
    return [flat(_coordinates(flat(x)))]


@OPERATOR_RULES.add("_npx_nonzero")
def _nonzero(at: Any, outputs: list[Tensor], x: Tensor) -> Tensor:
    return p.transpose(_coordinates(x), (1, 0))


@OPERATOR_RULES.add("_npi_unique")
def _unique(at: Any, outputs: list[Tensor], data: Tensor) -> list[Tensor]:
    x, axis = along(data, at.axis)
    x, count = p.widen(x) if x.dtype.kind == "f" else p.cast(x, int64), Dim.named()
    extras = [((extent,), int64) for extent in (count, x.shape[axis], count)]
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    values, *found = natives("Unique", [x], [(shape, x.dtype), *extras], **({"axis": axis} if x.ndim > 1 else {}))
    wanted = (at.return_index, at.return_inverse, at.return_counts)
    return [p.cast(values, data.dtype), *(one for one, chosen in zip(found, wanted) if chosen)]


@OPERATOR_RULES.add("_npi_bincount")
def _bincount(at: Any, outputs: list[Tensor], data: Tensor, weights: Tensor | None = None) -> Tensor:
    bins = p.where(guard(data >= 0, "a bin cannot be negative"), p.cast(data, int64), 0)
    count = p.reduce_max(p.concatenate([bins + 1, vector([at.minlength])], 0))
    numbers = native("Range", [p.constant(0, int64), count, p.constant(1, int64)], ((Dim.named(),), int64))
    weights = p.full(data.shape, 1, outputs[0].dtype) if weights is None else weights
    zeros = p.cast(numbers * 0, weights.dtype)
    return computed("ScatterElements", zeros, p.widen(zeros), bins, roomy(p.widen(weights)), reduction="add")


@OPERATOR_RULES.add("_histogram")
def _histogram(at: Any, outputs: list[Tensor], data: Tensor, bins: Tensor | None = None) -> list[Tensor]:
    if bins is None:
        bins = p.constant(np.histogram_bin_edges([], at.bin_cnt, at.range))
    values, edges = p.cast(flat(data), float64), p.expand_dims(p.cast(bins, float64), 1)
    count = edges.shape[0] - 1
    is_last = p.equal(p.positions(edges.shape, 0), count)  # the last edge belongs to the bin below it
    beyond = p.reduce_sum(p.cast(p.where(is_last, values > edges, values >= edges), int64), 1)
    return [p.slice_axis(beyond, 0, 0, count) - p.slice_axis(beyond, 0, 1, count), outputs[1]]


@HOST_RULES.add(indexing.last_writers)
def _last_writers(types: Types, indices: Tensor, extent: Extent) -> list[Tensor]:
    return [last_writers(p.where(indices < 0, extent, indices), extent)]  # ONNX would count those from the end


@HOST_RULES.add(editing.surviving_positions)
def _surviving_positions(types: Types, doomed: Tensor, extent: Extent) -> list[Tensor]:
    if doomed.dtype != boolean:
        doomed = (
            p.reduce_sum(p.cast(p.equal(p.expand_dims(p.iota(extent), 1), p.cast(flat(doomed), int64)), int64), 1) > 0
        )
    return [flat(_coordinates(~doomed))]


@HOST_RULES.add(editing.merged_order)
def _merged_order(types: Types, places: Tensor, extent: Extent, count: Extent) -> list[Tensor]:
    places = p.broadcast_to(p.cast(flat(places), int64), (count,))
    inside = guard((places >= -extent) & (places <= extent), "a position is out of range")
    places = p.where(inside & (places < 0), places + extent, places)
    return [argsort(p.concatenate([2 * p.iota(extent) + 1, 2 * places], 0), 0)]


@HOST_RULES.add(np.lcm)
def _least_common_multiple(types: Types, a: Tensor, b: Tensor) -> list[Tensor]:
    def euclid(pair: list[Tensor], *_: Any) -> tuple[list[Tensor], list[Tensor]]:
        return [p.where(p.equal(pair[1], 0), *pair), pair[0] % pair[1]], []

    [(shape, dtype)] = types
    a, b = (p.broadcast_to(p.absolute(roomy(x)), shape) for x in (a, b))
    (divisor, _), _ = scan(euclid, [a, b], [p.iota(12 * dtype.itemsize)])  # Euclid takes under 1.5 steps for each bit
    return [p.cast(a / p.maximum(divisor, 1) * b, dtype)]


def _fourier(x: Tensor, factors: list[int]) -> Tensor:
    """(rows, length, real and imaginary part). The last axis has a number for each of `factors` in each element."""
    signals = p.reshape(x, (size_of(x.shape[:-1]), x.shape[-1] // len(factors), len(factors)))
    return native("DFT", [signals * p.constant(factors, x.dtype)], ((*signals.shape[:2], 2), x.dtype), axis=1)


@HOST_RULES.add(sketching.spectrum_of)
def _spectrum(types: Types, signal: Tensor) -> list[Tensor]:
    return [p.reshape(_fourier(signal, [1]), types[0].shape)]


@HOST_RULES.add(sketching.signal_of)
def _signal(types: Types, spectrum: Tensor) -> list[Tensor]:
    """The transform of the conjugate has the real part of the inverse, and is not divided by the length."""
    return [p.reshape(p.slice_axis(_fourier(spectrum, [1, -1]), 2, 0, 1), types[0].shape)]
