"""Running one function on the CPU and on the GPU."""

import numpy as np

import mxnet as mx
from support.blocks import run_on

TOLERANCE = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-9}


def assert_same(on_gpu, on_cpu, dtype=None):
    """Lists of NumPy arrays. `dtype` is what they were computed in, if that is coarser than their own."""
    for got, want in zip(on_gpu, on_cpu, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if got.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        tolerance = max(TOLERANCE[got.dtype.name], TOLERANCE.get(dtype, 0))
        scale = np.abs(want[np.isfinite(want)].astype("float64")).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)


def check(compute, dtype=None):
    """`compute()` gives a list of arrays, on the current context or from NumPy."""
    found = []
    for context in (mx.gpu(), mx.cpu()):
        mx.random.seed(5)
        np.random.seed(5)
        with context, mx.name.NameManager():
            found.append([np.asarray(array) for array in compute()])
    assert_same(*found, dtype)


def check_block(function, *values, gradients=True):
    check(lambda: run_on("auto", function, *values, gradients=gradients), values[0].dtype.name)


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)
