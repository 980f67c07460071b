"""Dense layers, activations, dropout and the softmax family."""

import numpy as np
from scipy import special

from support.records import floats, record

record("FullyConnected", lambda x, w, b: x.reshape(2, -1) @ w.T + b, floats(2, 3, 2), floats(4, 6), floats(4),
       attrs={"num_hidden": 4})  # fmt: skip
record("FullyConnected", lambda x, w: x @ w.T, floats(2, 3, 2), floats(4, 2),
       attrs={"num_hidden": 4, "flatten": False, "no_bias": True})  # fmt: skip

for kind, formula in {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "log_sigmoid": lambda x: -np.logaddexp(-x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}.items():
    record("Activation", formula, floats(3, 4), attrs={"act_type": kind})

for kind, formula in {
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "elu": lambda x: np.where(x > 0, x, 0.1 * np.expm1(x)),
    "selu": lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473766 * np.expm1(x)),
    "gelu": lambda x: x * special.ndtr(x),
    "rrelu": lambda x: [np.maximum(x, 0.2295 * x), np.full(x.shape, 0.2295)],
}.items():
    record("LeakyReLU", formula, floats(3, 4), attrs={"act_type": kind, "slope": 0.1})
for slopes in ((3,), (1,), (2, 3)):
    record("LeakyReLU", lambda x, gamma: np.where(x > 0, x, x * gamma[..., None]), floats(2, 3, 4), floats(*slopes),
           attrs={"act_type": "prelu"})  # fmt: skip


def check_random_slopes(outputs, before, after):
    [x], [y, slopes] = before, outputs
    assert 0.5 <= slopes.min() < 0.55 and 0.7 < slopes.max() <= 0.75
    np.testing.assert_allclose(y, np.where(x > 0, x, x * slopes), rtol=2e-3)


record("LeakyReLU", None, floats(10, 10), attrs={"act_type": "rrelu", "lower_bound": 0.5, "upper_bound": 0.75},
       training=True, check=check_random_slopes)  # fmt: skip


def check_dropped(outputs, before, after):
    kept = outputs[0] != 0
    assert 0.65 < kept.mean() < 0.85
    np.testing.assert_allclose(outputs[0], kept * before[0] / 0.75, rtol=2e-3)


def check_dropped_along_rows(outputs, before, after):
    check_dropped(outputs, before, after)
    assert np.array_equal(outputs[0].any(1), outputs[0].all(1))


record("Dropout", lambda x: x, floats(3, 4))
record("Dropout", None, floats(20, 20), attrs={"p": 0.25}, training=True, check=check_dropped)
record("Dropout", None, floats(300, 2), attrs={"p": 0.25, "mode": "always", "axes": (1,)},
       check=check_dropped_along_rows)  # fmt: skip

record("softmax", lambda x: special.softmax(x, -1), floats(3, 4))
record("softmax", lambda x: special.softmax(x / 2, 0), floats(3, 4), attrs={"axis": 0, "temperature": 2})
record("softmax", lambda x: special.softmax(x, -1), floats(3, 4), attrs={"dtype": "float64"}, result_dtype="float64")
record("log_softmax", lambda x: special.log_softmax(x / 2, 1), floats(2, 3, 2), attrs={"axis": 1, "temperature": 2})
record("softmin", lambda x: special.softmax(-x, -1), floats(3, 4))
record("SoftmaxActivation", lambda x: special.softmax(x, -1), floats(2, 3, 4))
record("SoftmaxActivation", lambda x: special.softmax(x, 1), floats(2, 3, 4), attrs={"mode": "channel"})


def softmax_of_prefixes(x, lengths):
    powers = np.exp(x) * (np.arange(x.shape[1]) < lengths[:, None])
    return powers / np.maximum(powers.sum(1, keepdims=True), 1e-300)


record("softmax", softmax_of_prefixes, floats(3, 4), np.array([2, 0, 4], "int32"), attrs={"use_length": True})
record("softmax_cross_entropy", lambda x, label: -special.log_softmax(x, 1)[range(3), label].sum(),
       floats(3, 4), np.array([2, 0, 3]))  # fmt: skip
