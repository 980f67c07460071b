"""Gradients of the rules behind imported ONNX nodes, at the places where a composed one would be wrong."""

import numpy as np

import mxnet as mx
from glueball.ops.onnx.programs import Program, Step, to_text


def test_softplus_has_the_slope_of_the_sigmoid_at_zero_too():
    program = to_text(Program(["x"], [Step("Softplus", 17, ["x"], ["y"], {})], ["y"]))
    x = mx.nd.array([-1, 0, 1])
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd._internal._onnx(x, program=program)
    y.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), 1 / (1 + np.exp(-x.asnumpy())), rtol=1e-6)
