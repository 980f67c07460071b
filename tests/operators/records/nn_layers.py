import numpy as np

from support.records import floats, positive, record

record("FullyConnected", lambda x, w, b: x.reshape(2, -1) @ w.T + b, floats(2, 3, 2), floats(4, 6), floats(4),
       attrs={"num_hidden": 4})  # fmt: skip


def standardize(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


record("LayerNorm", lambda x, gamma, beta: standardize(x, -1, 1e-5) * gamma + beta, floats(3, 5), floats(5), floats(5))
record("BatchNorm", lambda x, gamma, beta, mean, var: standardize(x, 0, 1e-3) * gamma + beta,
       floats(6, 3), positive(3), floats(3), np.zeros(3, "float32"), np.ones(3, "float32"),
       attrs={"fix_gamma": False}, training=True)  # fmt: skip
