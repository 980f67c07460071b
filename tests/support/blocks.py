"""Blocks made from a function, for tests of the compiler."""

import mxnet as mx
from support.routes import forced_route


class Formula(mx.gluon.HybridBlock):
    """`function(F, *inputs)` as a Gluon 1 block."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *inputs):
        return self.function(F, *inputs)


def listed(result):
    return list(result) if isinstance(result, (list, tuple)) else [result]


def run_on(route, function, *values, gradients=False):
    """The outputs of `function` as a hybridized block, and then the inputs' gradients, as NumPy arrays."""
    with forced_route(route):
        mx.random.seed(1)
        block = Formula(function)
        block.hybridize()
        arrays = [mx.nd.array(value, dtype=value.dtype) for value in values]
        if not gradients:
            return [output.asnumpy() for output in listed(block(*arrays))]
        for array in arrays:
            array.attach_grad()
        with mx.autograd.record():
            outputs = listed(block(*arrays))
        mx.autograd.backward(outputs, [mx.nd.random.uniform(shape=x.shape, dtype=x.dtype) for x in outputs])
        return [array.asnumpy() for array in (*outputs, *[array.grad for array in arrays])]
