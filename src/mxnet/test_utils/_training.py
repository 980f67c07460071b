"""Checks for optimizers and blocks, and an iterator for timing them."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet import autograd
from mxnet.io import DataIter
from mxnet.test_utils._comparing import assert_almost_equal, compare_ndarray_tuple
from mxnet.test_utils._sparse import rand_ndarray

__all__ = ["DummyIter", "check_gluon_hybridize_consistency", "compare_optimizer"]


class DummyIter(DataIter):
    """The first batch of `real_iter`, for ever: training on it shows the speed without that of loading."""

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.real_iter, self.the_batch = real_iter, next(real_iter)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label

    def next(self) -> Any:
        return self.the_batch


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Fail unless one update by `opt1`, on dense arrays, matches one by `opt2`, on these storage types.

    With a list of shapes, or several tensors, `opt2` gets all of them in one call.
    """
    shapes = shape if isinstance(shape, list) else [shape] * ntensors
    weights = [rand_ndarray(one, w_stype, 1, dtype) for one in shapes]
    gradients = [rand_ndarray(one, g_stype, None, dtype) for one in shapes]
    expected = []
    for index, (weight, gradient) in enumerate(zip(weights, gradients)):
        dense = weight.tostype("default").copy()
        state = opt1.create_state_multi_precision(index, dense)
        opt1.update_multi_precision(index, dense, gradient.tostype("default").copy(), state)
        expected.append((dense, state))
    states = [opt2.create_state_multi_precision(index, weight) for index, weight in enumerate(weights)]
    arguments: list[Any] = [list(range(len(shapes))), weights, gradients, states]
    opt2.update_multi_precision(*(arguments if len(shapes) > 1 else [listed[0] for listed in arguments]))
    for (dense, state), weight, other_state in zip(expected, weights, states):
        assert_almost_equal(dense, weight, rtol, atol, ("opt1's weight", "opt2's"))
        if compare_states:
            compare_ndarray_tuple(state, other_state, rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Fail unless a new block gives the same output and input gradients before and after `hybridize`."""
    net = net_builder()
    net.initialize()

    def observe() -> list[Any]:
        inputs = [array.copy() for array in data_l]
        if not test_grad:
            return [net(*inputs)]
        for array in inputs:
            array.attach_grad()
        with autograd.record():
            output = net(*inputs)
        output.backward()
        return [output, *(array.grad for array in inputs)]

    plain = observe()
    net.hybridize()
    compare_ndarray_tuple(plain, observe(), rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(plain[0], numpy_func(*(array.asnumpy() for array in data_l)), rtol, atol)
