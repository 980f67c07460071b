"""Operators that slide a window: convolutions, pooling, patches and correlation."""

import functools
import itertools
import math

import numpy as np

from support.records import floats, record


def meetings(space, kernel, stride=None, dilate=None, pad=None, **_):
    """A 0/1 array of (*kernel, *places, *space): which element each tap meets at each place."""
    rank = len(space)
    stride, dilate, pad = (
        np.array(given or [default] * rank) for given, default in [(stride, 1), (dilate, 1), (pad, 0)]
    )
    places = (space + 2 * pad - dilate * (np.array(kernel) - 1) - 1) // stride + 1
    meets = np.zeros((*kernel, *places, *space))
    for tap, place in itertools.product(np.ndindex(*kernel), np.ndindex(*places)):
        element = tap * dilate + place * stride - pad
        if (element >= 0).all() and (element < space).all():
            meets[(*tap, *place, *element)] = 1
    return meets.reshape(math.prod(kernel), math.prod(places), math.prod(space)), tuple(places)


def convolved(x, weight, bias=None, num_group=1, **attrs):
    meets, places = meetings(x.shape[2:], **attrs)
    groups = x.reshape(len(x), num_group, weight.shape[1], -1)
    y = np.einsum("bgce,tpe,gfct->bgfp", groups, meets, weight.reshape(num_group, -1, weight.shape[1], len(meets)))
    y = y.reshape(len(x), len(weight), -1) + (0 if bias is None else bias[:, None])
    return y.reshape(*y.shape[:2], *places)


def deconvolved(x, weight, bias=None, *, space, num_group=1, **attrs):
    meets, _ = meetings(space, **attrs)
    groups = x.reshape(len(x), num_group, len(weight) // num_group, -1)
    y = np.einsum("bgcp,tpe,gcft->bgfe", groups, meets, weight.reshape(num_group, -1, weight.shape[1], len(meets)))
    y = y.reshape(len(x), num_group * weight.shape[1], -1) + (0 if bias is None else bias[:, None])
    return y.reshape(*y.shape[:2], *space)


def channels_last(formula):
    return lambda *inputs: np.moveaxis(formula(*(np.moveaxis(x, -1, 1) if x.ndim > 1 else x for x in inputs)), 1, -1)


for places, space, attrs in [
    ((3,), (7,), {"kernel": (3,), "stride": (2,)}),
    ((3, 3), (5, 4), {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0), "num_group": 2}),
    ((3, 3), (5, 5), {"kernel": (3, 2), "dilate": (2, 2), "pad": (1, 0), "num_group": 4}),
    ((2, 3, 2), (3, 2, 4), {"kernel": (2, 2, 2), "stride": (1, 1, 2), "pad": (0, 1, 0)}),
]:
    weight = floats(4, 4 // attrs.get("num_group", 1), *attrs["kernel"])
    attrs |= {"num_filter": 4, "no_bias": False}
    record("Convolution", functools.partial(convolved, **attrs), floats(2, 4, *space), weight, floats(4), attrs=attrs)
    record("Deconvolution", functools.partial(deconvolved, space=space, **attrs),
           floats(2, 4, *places), weight, floats(4), attrs=attrs)  # fmt: skip

attrs = {"kernel": (3, 2), "stride": (2, 2), "num_filter": 2, "no_bias": True}
record("Convolution", channels_last(functools.partial(convolved, **attrs)), floats(2, 5, 4, 3), floats(2, 3, 2, 3),
       attrs=attrs | {"layout": "NHWC"})  # fmt: skip
record("Deconvolution", channels_last(functools.partial(deconvolved, space=(6, 4), **attrs)),
       floats(2, 2, 2, 3), floats(3, 3, 2, 2), attrs=attrs | {"layout": "NHWC", "adj": (1, 0)})  # fmt: skip
record("Deconvolution", functools.partial(deconvolved, space=(6, 4), pad=(1, 1), **attrs),
       floats(2, 3, 3, 3), floats(3, 2, 3, 2), attrs=attrs | {"target_shape": (6, 4)})  # fmt: skip

PATCHES = {"kernel": (2, 3), "stride": (2, 1), "dilate": (2, 1), "pad": (1, 1)}
MEETS, _ = meetings((5, 3), **PATCHES)
record("im2col", lambda x: np.einsum("bce,tpe->bctp", x.reshape(2, 2, 15), MEETS).reshape(2, 12, 9),
       floats(2, 2, 5, 3), attrs=PATCHES)  # fmt: skip
record("col2im", lambda x: np.einsum("bctp,tpe->bce", x.reshape(2, 2, 6, 9), MEETS).reshape(2, 2, 5, 3),
       floats(2, 12, 9), attrs=PATCHES | {"output_size": (5, 3)})  # fmt: skip
record("im2col", lambda x: np.stack([x[..., :-1], x[..., 1:]], 2).reshape(2, 6, 3), floats(2, 3, 4),
       attrs={"kernel": (2,)})  # fmt: skip


def pooled(fold, places, kernel, stride, pad, fill):
    """`fold` over each window of the data padded with `fill`. NaN stands for what does not count."""

    def formula(x):
        x = np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * len(places), constant_values=fill)
        y = np.empty(x.shape[:2] + places)
        for place in np.ndindex(*places):
            window = x[(..., *(slice(index * stride, index * stride + kernel) for index in place))]
            y[(..., *place)] = fold(window.reshape(*x.shape[:2], -1), axis=-1)
        return y

    return formula


for name, fold, fill, space, places, (kernel, stride, pad), attrs in [
    ("Pooling", np.nanmax, np.nan, (5, 4), (3, 2), (3, 2, 1), {}),
    ("Pooling", np.nanmax, np.nan, (5, 4), (3, 2), (2, 2, 0), {"pooling_convention": "full"}),
    ("Pooling", np.nanmax, np.nan, (7,), (4,), (4, 2, 0), {"pooling_convention": "same"}),
    ("Pooling", np.mean, 0, (5, 4), (3, 3), (3, 2, 1), {"pool_type": "avg", "pooling_convention": "full"}),
    ("Pooling", np.nanmean, np.nan, (5, 4), (3, 2), (3, 2, 1), {"pool_type": "avg", "count_include_pad": False}),
    ("Pooling", np.sum, 0, (3, 2, 4), (2, 1, 3), (2, 1, 0), {"pool_type": "sum"}),
    ("Pooling", np.linalg.norm, 0, (6,), (3,), (3, 2, 1), {"pool_type": "lp", "p_value": 2}),
    ("Pooling", lambda x, axis: np.cbrt((x**3).sum(axis)), 0, (6,), (2,), (3, 3, 0), {"pool_type": "lp", "p_value": 3}),
    ("Pooling_v1", np.max, 0, (4, 4), (3, 3), (2, 2, 1), {}),
    ("Pooling_v1", lambda x, axis: x.sum(axis) / 4, 0, (5, 4), (3, 2), (2, 2, 0),
     {"pool_type": "avg", "pooling_convention": "full"}),
]:  # fmt: skip
    geometry = {"kernel": (kernel,) * len(space), "stride": (stride,) * len(space), "pad": (pad,) * len(space)}
    record(name, pooled(fold, places, kernel, stride, pad, fill), floats(2, 2, *space), attrs=attrs | geometry)

record("Pooling", pooled(np.max, (3,), 2, 2, 0, 0), floats(2, 2, 5),
       attrs={"kernel": 2, "stride": 2, "pad": (0, 0, 0), "pooling_convention": "same"})  # fmt: skip
record("Pooling", channels_last(pooled(np.max, (2, 3), 2, 1, 0, 0)), floats(2, 3, 4, 2),
       attrs={"kernel": (2, 2), "layout": "NHWC"})  # fmt: skip
for kind, fold in {"max": np.max, "avg": np.mean, "sum": np.sum}.items():
    record("Pooling", functools.partial(fold, axis=(2, 3), keepdims=True), floats(2, 3, 2, 3),
           attrs={"global_pool": True, "pool_type": kind})  # fmt: skip


def correlated(compare):
    """For 3 by 3 patches 2 apart, displacements of -2, 0 and 2, and a padding of 2."""

    def formula(a, b):
        a, b = (np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)]) for x in (a, b))
        y = np.empty((len(a), 3, 3, 2, 2))
        for down, across, row, column in np.ndindex(y.shape[1:]):
            here, there = a[..., 2 * row + 2 :, 2 * column + 2 :], b[..., 2 * (row + down) :, 2 * (column + across) :]
            y[:, down, across, row, column] = compare(here[..., :3, :3], there[..., :3, :3]).mean((1, 2, 3))
        return y.reshape(len(a), 9, 2, 2)

    return formula


attrs = {"kernel_size": 3, "max_displacement": 2, "stride1": 2, "stride2": 2, "pad_size": 2}
record("Correlation", correlated(np.multiply), floats(2, 2, 5, 6), floats(2, 2, 5, 6), attrs=attrs)
record("Correlation", correlated(lambda a, b: abs(a - b)), floats(2, 2, 5, 6), floats(2, 2, 5, 6),
       attrs=attrs | {"is_multiply": False})  # fmt: skip
