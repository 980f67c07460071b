"""The loop primitive that recurrent layers and the CTC loss are made of."""

import numpy as np
import pytest

from glueball.backends.cpu.interpreter import interpret
from glueball.backends.interface import Conventions
from glueball.compiler.simplify import simplify
from glueball.core import primitives as p
from glueball.core.autodiff import gradients
from glueball.core.dtypes import float64
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.primitives.loop import SCAN, scan
from glueball.core.primitives.matmul import MATMUL
from glueball.core.tensor import placeholder


def step(carries, items, constants):
    (state, count), [item], (weight, scale) = carries, items, constants
    state = p.tanh(p.matmul(state, weight) * scale + item)
    return [state, count + 1], [state * p.cast(count, float64), item]


def unrolled(step, carries, sequences, constants, reverse, keep):
    rows = {}
    for index in range(sequences[0].shape[0])[:: -1 if reverse else 1]:
        items = [p.squeeze(p.slice_axis(sequence, 0, index, 1), 0) for sequence in sequences]
        carries, rows[index] = step(carries, items, constants)
    columns = zip(*(rows[index] for index in sorted(rows)))
    return carries, [p.concatenate([p.expand_dims(x, 0) for x in column], 0) for column in columns]


def derivatives(loop, length, order, reverse=False, keep=True):
    """A graph that gives a loss and, for each order, the gradients of the squares of the results before."""
    inputs = state, sequence, *constants = [
        placeholder(shape, float64) for shape in [(2, 3), (length, 2, 3), (3, 3), (3,)]
    ]
    (last, _), stacks = loop(step, [state, p.constant(np.array(0))], [sequence], constants, reverse, keep)
    latest = [last, *stacks]
    results = list(latest)
    for _ in range(order):
        latest = gradients(latest, latest, inputs)
        results += latest
    return simplify(Graph(inputs, results))


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_three_orders_of_gradients_equal_the_unrolled_ones(reverse, keep):
    graphs = [derivatives(loop, 3, 3, reverse, keep) for loop in (scan, unrolled)]
    values = [np.random.randn(*x.shape) / 2 for x in graphs[0].inputs]
    for looped, expected in zip(*(interpret(graph, Conventions())(values) for graph in graphs), strict=True):
        np.testing.assert_allclose(looped, expected, rtol=1e-9)


def test_the_graph_does_not_grow_with_the_length():
    assert len(derivatives(scan, 1000, 1).nodes) == len(derivatives(scan, 3, 1).nodes)


def test_each_pass_of_training_has_one_product_in_its_step():
    loops = [node.params["loop"] for node in derivatives(scan, 5, 1).nodes if node.primitive is SCAN]
    assert [sum(node.primitive is MATMUL for node in loop.step.nodes) for loop in loops] == [1, 1]


def test_a_step_must_keep_the_shape_of_its_carry():
    with pytest.raises(MXNetError, match="keep the shape"):
        scan(lambda carries, items, _: (items, []), [placeholder((2,), float64)], [placeholder((4, 3), float64)])
