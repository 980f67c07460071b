"""The output layers, whose gradient is that of a loss instead of their derivative."""

import numpy as np
from scipy.special import expit, softmax

from support.records import floats, record

LABEL = np.array([2, 0, 1, 1], "float32")
ONE_HOT, KEPT = np.eye(3)[[2, 0, 1, 1]], np.array([1, 1, 0, 0])[:, None]
IGNORING = {"use_ignore": True, "ignore_label": 1}

for attrs, from_error in [
    ({"grad_scale": 3}, lambda error, g: 3 * error),
    ({"normalization": "batch"}, lambda error, g: error / 4),
    (IGNORING | {"normalization": "batch"}, lambda error, g: error * KEPT / 4),
    (IGNORING | {"normalization": "valid"}, lambda error, g: error * KEPT / 2),
    ({"smooth_alpha": 0.2}, lambda error, g: error + ONE_HOT - np.where(ONE_HOT, 0.8, 0.1)),
    ({"out_grad": True}, lambda error, g: error * g),
]:
    record("SoftmaxOutput", lambda x, label: softmax(x, 1), floats(4, 3), LABEL, attrs=attrs,
           gradient=lambda g, x, label, rule=from_error: rule(softmax(x, 1) - ONE_HOT, g[0]))  # fmt: skip

record("SoftmaxOutput", lambda x, label: softmax(x, 1), floats(4, 3), softmax(ONE_HOT, 1),
       gradient=lambda g, x, label: softmax(x, 1) - label)  # fmt: skip
record("SoftmaxOutput", lambda x, label: softmax(x, 1), floats(4, 3, 1, 1), LABEL,
       gradient=lambda g, x, label: softmax(x, 1) - ONE_HOT[..., None, None])  # fmt: skip
record("SoftmaxOutput", lambda x, label: softmax(x, 2), floats(2, 2, 3), LABEL.reshape(2, 2),
       attrs={"preserve_shape": True},
       gradient=lambda g, x, label: softmax(x, 2) - ONE_HOT.reshape(2, 2, 3))  # fmt: skip


def error_by_pixel(divisor):
    return lambda g, x, label: ((softmax(x.reshape(3, 4).T, 1) - ONE_HOT) * KEPT).T.reshape(x.shape) / divisor


for shape, normalization, divisor in [((1, 4), "null", 4), ((1, 2, 2), "valid", 2), ((1, 1, 2, 2), "batch", 4)]:
    record("SoftmaxOutput", lambda x, label: softmax(x, 1), floats(1, 3, 2, 2), LABEL.reshape(shape),
           attrs=IGNORING | {"multi_output": True, "normalization": normalization},
           gradient=error_by_pixel(divisor))  # fmt: skip

TARGET = np.linspace(0, 1, 6).reshape(2, 3)
for name, link, slope in [
    ("LinearRegressionOutput", np.positive, np.positive),
    ("LogisticRegressionOutput", expit, np.positive),
    ("MAERegressionOutput", np.positive, np.sign),
]:
    record(name, lambda x, label, link=link: link(x), floats(2, 3), TARGET, attrs={"grad_scale": 2},
           gradient=lambda g, x, label, link=link, slope=slope: slope(link(x) - label) * 2 / 3)  # fmt: skip

SIDE = 2 * ONE_HOT - 1
for linear, slope in [(True, np.sign), (False, lambda hinge: 2 * hinge)]:
    record("SVMOutput", lambda x, label: x, floats(4, 3), LABEL,
           attrs={"margin": 0.5, "regularization_coefficient": 3, "use_linear": linear},
           gradient=lambda g, x, label, slope=slope: -3 * SIDE * slope(np.maximum(0.5 - SIDE * x, 0)))  # fmt: skip

for normalization, count in {"null": lambda x: 1, "batch": len, "valid": lambda x: (x > 0.5).sum()}.items():
    record("MakeLoss", lambda x: x, floats(4, 3),
           attrs={"grad_scale": 2, "valid_thresh": 0.5, "normalization": normalization},
           gradient=lambda g, x, count=count: np.full(x.shape, 2 / count(x)))  # fmt: skip


def pulled_to_sparseness(g, x, moving):
    mean = 0.9 * moving + 0.1 * x.mean(0)
    return g[0] + 0.5 * (mean - 0.1) / (mean * (1 - mean))


record("IdentityAttachKLSparseReg", lambda x, moving: x, floats(4, 3, low=0, high=1), np.array([0.2, 0.5, 0.05]),
       attrs={"penalty": 0.5}, gradient=pulled_to_sparseness, training=True)  # fmt: skip
