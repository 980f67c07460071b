"""Loads the records, and calls an operator as its record says."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet._frontend.imperative import apply
from support.blocks import listed
from support.records import RECORDS, Varying

for path in sorted((Path(__file__).parents[1] / "operators/records").glob("*.py")):
    runpy.run_path(str(path))

TOLERANCE = {"float16": 1e-2, "float32": 2e-5, "float64": 1e-9}


def each(condition=lambda record: True):
    return pytest.mark.parametrize("record", [one for one in RECORDS if condition(one)], ids=lambda one: one.name)


def is_numpy(record):
    return record.name.startswith("_np")


def draw(record, dtype):
    generator = np.random.default_rng(1)
    return [one.draw(generator, dtype) if isinstance(one, Varying) else np.asarray(one) for one in record.inputs]


def varying(record):
    return [index for index, one in enumerate(record.inputs) if isinstance(one, Varying)]


def to_arrays(values):
    with mx.np_shape():
        return [mx.nd.array(value, dtype=value.dtype) for value in values]


def call(record, arrays):
    mx.random.seed(3)
    with mx.np_shape(is_numpy(record)), mx.autograd.train_mode() if record.training else mx.autograd.predict_mode():
        return listed(apply(record.name, mx.nd.NDArray, *arrays, **record.attrs))


def assert_close(got, want, dtype, slack=1):
    tolerance = TOLERANCE.get(np.dtype(dtype).name, 0) * slack
    want = np.asarray(want)
    scale = np.abs(want[np.isfinite(want)].astype("float64")).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)


def weights_like(arrays, seed):
    generator = np.random.default_rng(seed)
    return [generator.uniform(0.5, 1.5, array.shape).astype(array.dtype) for array in arrays]


def derivatives(record, values, order):
    """A weighted sum of the (order - 1)th derivatives, and its gradient for each varying input."""
    arrays = to_arrays(values)
    variables = [arrays[index] for index in varying(record)]
    for variable in variables:
        variable.attach_grad()
    with mx.np_shape(), mx.autograd.record():
        heads = [head for head in call(record, arrays) if np.dtype(head.dtype).kind == "f"]
        if order == 2:
            heads = mx.autograd.grad(heads, variables, to_arrays(weights_like(heads, 5)), create_graph=True)
    weights = weights_like(heads, 4)
    total = sum((head.asnumpy() * weight).sum() for head, weight in zip(heads, weights))
    tracked = [(head, weight) for head, weight in zip(heads, to_arrays(weights)) if head._entry]
    if tracked:
        mx.autograd.backward(*zip(*tracked))
    return total, [variable.grad.asnumpy() for variable in variables]
