"""A graph that runs operator by operator behaves as its compiled form does."""

import numpy as np
import pytest

import mxnet as mx


class Masking(mx.gluon.HybridBlock):
    """The mask's result has a shape that depends on values, so no plan can hold this."""

    def hybrid_forward(self, F, x, mask):
        shifted = x + F.ones((0, 3))
        return F.contrib.boolean_mask(shifted, mask), x, shifted, shifted


def masked(x):
    block = Masking()
    block.hybridize()
    return block(x, mx.nd.arange(len(x)))


@pytest.mark.parametrize("batch", [2, 5])
def test_consumers_tell_an_unknown_extent(batch):
    np.testing.assert_array_equal(masked(mx.nd.ones((batch, 3)))[0].asnumpy(), np.full((batch - 1, 3), 2))


def test_consumers_tell_an_unknown_extent_under_a_hook():
    block = mx.gluon.nn.HybridLambda(lambda F, x: x + F.ones((0, 3)))
    block.hybridize()
    block.register_op_hook(lambda *_: None)
    for batch in (2, 5):
        np.testing.assert_array_equal(block(mx.nd.ones((batch, 3))).asnumpy(), np.full((batch, 3), 2))


def test_results_share_no_memory_with_inputs_or_each_other():
    x = mx.nd.ones((2, 3))
    _, passed, first, second = masked(x)
    passed[:], first[:] = 7, 7
    assert (x.sum().asscalar(), second.sum().asscalar()) == (6, 12)


def test_gradients_pass_through_such_copies():
    x = mx.nd.ones((2, 3))
    x.attach_grad()
    with mx.autograd.record():
        results = masked(x)
    mx.autograd.backward(results[1:])
    np.testing.assert_array_equal(x.grad.asnumpy(), np.full((2, 3), 3))


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_a_sparse_input_that_is_passed_on_is_copied(stype):
    block = mx.gluon.nn.HybridLambda(lambda F, x: (x, x * 2))
    block.hybridize()
    x = mx.nd.ones((2, 2)).tostype(stype)
    passed, _ = block(x)
    passed *= 3
    assert (passed.stype, passed.asnumpy().sum(), x.asnumpy().sum()) == (stype, 12, 4)
