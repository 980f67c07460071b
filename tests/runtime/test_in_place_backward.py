"""Backward adds to gradients and moves BatchNorm's statistics inside its own plan, unless memory is shared."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from support.blocks import Formula

pytestmark = pytest.mark.usefixtures("route")


def drawn(*shape):
    return nd.random.uniform(-1, 1, shape)


def test_gradients_add_up_over_several_passes():
    x, weight, bias = drawn(5, 7), drawn(3, 7), drawn(3)
    weight.attach_grad("add")
    bias.attach_grad("add")
    for _ in range(3):
        with autograd.record():
            y = nd.FullyConnected(x, weight, bias, num_hidden=3)
        y.backward()
    np.testing.assert_allclose(weight.grad.asnumpy(), np.tile(3 * x.asnumpy().sum(0), (3, 1)), atol=1e-5)
    np.testing.assert_array_equal(bias.grad.asnumpy(), [15, 15, 15])


def test_two_variables_add_to_one_buffer():
    a, b, total = drawn(40), drawn(40), nd.ones(40)
    autograd.mark_variables([a, b], [total, total], "add")
    with autograd.record():
        y = a * b
    y.backward()
    np.testing.assert_allclose(total.asnumpy(), 1 + a.asnumpy() + b.asnumpy(), atol=1e-6)


def test_two_variables_that_write_to_one_buffer_do_not_spoil_the_gradient_of_a_third():
    net = Formula(lambda F, a, b, c, w: F.dot(F.dot(a + F.dot(b + F.dot(c, w), w), w), w) + F.dot(c, w))
    net.hybridize()
    (a, b, c, w), both, own = (drawn(8, 8) for _ in range(4)), nd.zeros((8, 8)), nd.zeros((8, 8))
    autograd.mark_variables([a, b, c], [both, both, own])
    with autograd.record():
        y = net(a, b, c, w)
    y.backward()
    back = w.asnumpy().T
    np.testing.assert_allclose(own.asnumpy(), np.ones((8, 8)) @ (np.linalg.matrix_power(back, 4) + back), atol=1e-4)


def test_a_gradient_is_added_to_the_buffer_that_is_also_the_head_gradient():
    x = drawn(40)
    x.attach_grad("add")
    x.grad[:] = 2
    with autograd.record():
        y = x * 3
    y.backward(x.grad)
    np.testing.assert_array_equal(x.grad.asnumpy(), np.full(40, 8))


def test_one_program_serves_both_requests():
    for request, expected in (("add", 6), ("write", 3), ("add", 6)):
        x = drawn(40)
        x.attach_grad(request)
        for _ in range(2):
            with autograd.record():
                y = x * 3
            y.backward()
        np.testing.assert_array_equal(x.grad.asnumpy(), np.full(40, expected))


@pytest.mark.parametrize("variance_is_gamma", [False, True])
def test_batch_norm_moves_its_statistics_after_the_gradient_has_read_them(variance_is_gamma):
    def gradient_and_statistics(shared):
        mx.random.seed(1)
        x, head, gamma, mean = drawn(6, 20), drawn(6, 20), drawn(20) + 2, nd.zeros(20)
        variance = gamma if shared else gamma.copy()
        expected = [0.5 * x.asnumpy().mean(0), 0.5 * (variance.asnumpy() + x.asnumpy().var(0))]
        x.attach_grad()
        with autograd.record():
            y = nd.BatchNorm(x, gamma, nd.zeros(20), mean, variance, momentum=0.5, fix_gamma=False)
        y.backward(head)
        np.testing.assert_allclose([mean.asnumpy(), variance.asnumpy()], expected, atol=1e-6)
        return x.grad.asnumpy()

    np.testing.assert_array_equal(gradient_and_statistics(variance_is_gamma), gradient_and_statistics(False))
