import json
import warnings

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import gluon, np, npx


class Running(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function, self.dense = function, gluon.nn.Dense(3, flatten=False)

    def forward(self, x):
        return self.function(self.dense, x)


def scanning(dense, x):
    outputs, [last] = npx.foreach(lambda row, states: (row * states[0], [np.tanh(dense(row) + states[0])]), x, [x[0]])
    return outputs + last


def shrinking(dense, x):
    outputs, last = npx.while_loop(lambda y: (y * y).sum() > 0.01, lambda y: (dense(y), y / 2), x, max_iterations=12)
    return outputs.sum(0) + last


def choosing(dense, x):
    return npx.cond(lambda y: y.sum() > 0, dense, lambda y: y * y, x)


def nested(dense, x):
    return npx.foreach(lambda row, _: (choosing(dense, row), []), x, [])[0]


def results(net, x):
    x.attach_grad()
    with mx.autograd.record():
        y = net(x)
    y.backward()
    return [one.asnumpy() for one in (y, x.grad)]


def block_for(function):
    npx.set_np()
    net = Running(function)
    net.initialize()
    return net, np.array(onp.float32([[1, 2, 3], [-4, 1, 0], [0.5, 0, 1]]))


@pytest.mark.parametrize(
    ("function", "operator"),
    [(scanning, "_foreach"), (shrinking, "_while_loop"), (choosing, "_cond"), (nested, "_foreach")],
)
def test_a_recorded_loop_or_branch_is_one_node_that_follows_the_values(function, operator, tmp_path):
    net, x = block_for(function)
    net.dense(x)
    inputs = [x, -x / 8]
    expected = [results(net, one) for one in inputs]
    net.hybridize()
    with warnings.catch_warnings(action="error"):
        assert_allclose([results(net, one) for one in inputs], expected, rtol=1e-5, atol=1e-6)
    graph, arrays = net.export(tmp_path / "net")
    with open(graph) as file:
        assert [node["op"] for node in json.load(file)["nodes"]].count(operator) == 1
    assert_allclose(gluon.SymbolBlock.imports(graph, "data", arrays)(x).asnumpy(), expected[0][0], rtol=1e-5, atol=1e-6)


def accumulating(dense, x):
    total = x[0] * 0

    def add(row, states):
        total.__iadd__(row)
        return row, states

    npx.foreach(add, x, [])
    return total


def growing(dense, x):
    return npx.foreach(lambda row, state: ([], np.concatenate([state, row])), x, x[0])[1]


def unequal(dense, x):
    return npx.cond(lambda y: y.sum() > 0, lambda y: y[0], lambda y: y, x)


@pytest.mark.parametrize(
    ("function", "reason"),
    [(accumulating, "from outside it"), (growing, "changes the shape"), (unequal, "other shapes or dtypes")],
)
def test_what_a_subgraph_cannot_hold_runs_as_python(function, reason):
    net, x = block_for(function)
    expected = net(x).asnumpy()
    net.hybridize()
    with pytest.warns(UserWarning, match=reason):
        assert_allclose(net(x).asnumpy(), expected)


def test_the_rows_of_a_vector_are_numbers_without_set_np():
    outputs, total = npx.foreach(lambda item, so_far: (so_far, so_far + item), np.arange(4), np.array(0))
    assert (outputs.tolist(), total.shape, total.item()) == ([0, 0, 1, 3], (), 6)
