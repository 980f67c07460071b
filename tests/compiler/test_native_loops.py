"""Loops that the native driver repeats, against the interpreter."""

import numpy as np
import pytest

from glueball.backends.cpu import BACKEND, runner
from glueball.backends.interface import Conventions
from glueball.compiler.simplify import simplify
from glueball.core import primitives as p
from glueball.core.dtypes import float32, int64
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.primitives.cumulative import cumsum
from glueball.core.primitives.loop import scan
from glueball.core.tensor import placeholder


def compiled(function, *arrays):
    inputs = [placeholder(x.shape, x.dtype) for x in arrays]
    graph = simplify(Graph(inputs, function(*inputs)))
    return BACKEND.compile(graph, Conventions()), BACKEND.interpret(graph, Conventions())


def check(function, *shapes):
    arrays = [np.random.uniform(-1, 1, shape).astype(float32) for shape in shapes]
    native, interpreted = compiled(function, *arrays)
    for found, expected in zip(native(arrays), interpreted(arrays), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.fixture
def no_host_steps(monkeypatch):
    monkeypatch.setattr(runner, "host_step", lambda launch, _: pytest.fail(f"{launch.node} ran in Python"))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 4, 5])
def test_carries_that_change_places_and_strided_operands(no_host_steps, length, reverse):
    def step(carries, items, constants):
        (a, b), (x, position) = carries, items
        return [b, p.tanh(a + x * p.exp(constants[0]))], [a, x + p.cast(position, float32)]

    def function(first, xs, scale):
        sequences = [p.transpose(xs, (1, 0)), p.iota(length)]
        finals, stacks = scan(step, [first, p.zeros_like(first)], sequences, [scale], reverse)
        return [*finals, *stacks]

    check(function, (19,), (19, length), (19,))


def test_a_loop_inside_a_loop(no_host_steps):
    def inner(carries, items, constants):
        return [carries[0] * constants[0] + items[0]], [carries[0] * 2]

    def outer(carries, items, constants):
        [last], [stack] = scan(inner, carries, items, [p.sigmoid(constants[0])], reverse=True)
        return [last / 2], [stack]

    def function(first, xs, scale):
        finals, stacks = scan(outer, [first], [xs], [scale])
        return [*finals, *stacks]

    check(function, (7,), (3, 4, 7), (7,))


@pytest.mark.parametrize("length", [0, 3])
def test_a_step_with_a_product_and_a_primitive_that_has_no_kernel(length):
    def step(carries, items, constants):
        mixed = p.matmul(carries[0], p.transpose(constants[0], (1, 0))) + items[0]
        return [cumsum(mixed, 1) / 4], [mixed]

    def function(first, xs, weight):
        finals, stacks = scan(step, [first], [xs], [weight])
        return [*finals, *stacks]

    check(function, (2, 6), (length, 2, 6), (6, 6))


def test_an_error_in_a_late_step_is_raised(no_host_steps):
    def function(first, divisors):
        return scan(lambda carries, items, _: ([carries[0] / items[0]], []), [first], [divisors])[0]

    first = np.array([48], int64)
    native, _ = compiled(function, first, np.ones((3, 1), int64))
    with pytest.raises(MXNetError, match="division by zero"):
        native([first, np.array([[2], [0], [3]])])
    assert native([first, np.array([[2], [4], [3]])])[0] == 2
