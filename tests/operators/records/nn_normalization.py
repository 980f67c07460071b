"""Batch, layer, instance, group, L2 and local response normalization."""

import numpy as np

from support.records import floats, positive, record

MEAN, VARIANCE = np.array([0.5, -1, 0], "float32"), np.array([1, 0.25, 4], "float32")


def standardize(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def by_batch(x, gamma, beta, mean, variance):
    return standardize(x, (0, 2), 1e-3) * gamma[:, None] + beta[:, None]


def by_moving(x, gamma, beta, mean, variance):
    return (x - mean[:, None]) / np.sqrt(variance.astype("float64") + 1e-3)[:, None] * gamma[:, None] + beta[:, None]


def batch_record(name, formula, training=True, order=2, **attrs):
    record(name, formula, floats(4, 3, 3), positive(3), floats(3), MEAN, VARIANCE,
           attrs={"fix_gamma": False} | attrs, training=training, order=order)  # fmt: skip


def with_statistics(spread):
    return lambda x, *others: [by_batch(x, *others), x.mean((0, 2)), spread(x.var((0, 2)))]


batch_record("BatchNorm", by_batch)
batch_record("BatchNorm", by_moving, training=False)
batch_record("BatchNorm", by_moving, use_global_stats=True)
batch_record("BatchNorm", lambda x, gamma, beta, *_: standardize(x, (0, 1), 1e-3) + beta, axis=-1, fix_gamma=True)
batch_record("BatchNorm", with_statistics(lambda variance: (variance + 1e-3) ** -0.5), order=0, output_mean_var=True)
batch_record("BatchNorm_v1", with_statistics(lambda variance: variance), order=0, output_mean_var=True)
batch_record("_contrib_BatchNormWithReLU", lambda *inputs: np.maximum(by_batch(*inputs), 0))
batch_record("_contrib_SyncBatchNorm", by_batch, key="layer")
batch_record("_contrib_SyncBatchNorm", by_moving, training=False, key="layer", ndev=4)

record("LayerNorm", lambda x, gamma, beta: standardize(x, -1, 1e-5) * gamma + beta, floats(3, 5), floats(5), floats(5))
record(
    "LayerNorm",
    lambda x, gamma, beta: [
        standardize(x, 1, 0.1) * gamma[:, None] + beta[:, None],
        x.mean(1, keepdims=True),
        np.sqrt(x.var(1, keepdims=True) + 0.1),
    ],
    *(floats(2, 3, 4), floats(3), floats(3)),
    attrs={"axis": 1, "eps": 0.1, "output_mean_var": True},
    order=0,
)
record("InstanceNorm", lambda x, gamma, beta: standardize(x, (2, 3), 1e-3) * gamma[:, None, None] + beta[:, None, None],
       floats(2, 3, 2, 3), floats(3), floats(3))  # fmt: skip


def by_group(x, gamma, beta):
    gamma, beta = (np.repeat(one, 6 // len(one))[:, None] for one in (gamma, beta))
    return np.concatenate([standardize(half, (1, 2), 1e-5) for half in np.split(x, 2, 1)], 1) * gamma + beta


for count in (2, 6):
    record("GroupNorm", by_group, floats(2, 6, 3), floats(count), floats(count), attrs={"num_groups": 2})
record(
    "GroupNorm",
    lambda x, *others: [by_group(x, *others), x.reshape(2, 2, 9).mean(2), np.sqrt(x.reshape(2, 2, 9).var(2) + 1e-5)],
    *(floats(2, 6, 3), floats(2), floats(2)),
    attrs={"num_groups": 2, "output_mean_var": True},
    order=0,
)

for mode, axes in {"instance": (1, 2, 3), "channel": 1, "spatial": (2, 3)}.items():
    record("L2Normalization", lambda x, axes=axes: x / np.sqrt((x**2).sum(axes, keepdims=True) + 0.1),
           floats(2, 3, 2, 2), attrs={"mode": mode, "eps": 0.1})  # fmt: skip

for size in (3, 4):
    near = abs(np.arange(5) - np.arange(5)[:, None]) <= 1
    record("LRN", lambda x, n=size, near=near: x / (2 + 0.6 / n * np.einsum("ij,bjyx->biyx", near, x**2)) ** 0.75,
           floats(2, 5, 2, 2), attrs={"nsize": size, "alpha": 0.6})  # fmt: skip
record("LRN", lambda x: x / (2 + 0.6 * x**2) ** 0.4, floats(2, 3, 2, 2), attrs={"nsize": 1, "alpha": 0.6, "beta": 0.4})
