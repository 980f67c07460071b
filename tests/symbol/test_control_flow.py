"""Each program is written once over `F`, and must give the same values and gradients on arrays and as a graph."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd, sym


def running_product(F, x, s, w):
    rows, last = F.contrib.foreach(lambda row, state: (F.tanh(row * state), row * state + w), x, s)
    return [rows, last]


def nested_lists_and_an_outer_value(F, x, s, w):
    doubled = w * 2

    def body(rows, states):
        a, [b] = rows
        return [a * doubled, [b]], [states[1] + a, states[0] * b]

    (first, [second]), states = F.contrib.foreach(body, [x, [F.sin(x)]], [s, s])
    return [first, second, *states]


def unused_data_and_state(F, x, s, w):
    rows, states = F.contrib.foreach(lambda _, states: (states[0] * w, [states[0] + w, w]), x, [s, s])
    return [rows + x, *states]


def loop_over_vectors_in_a_loop(F, x, s, w):
    def outer(row, total):
        _, inner = F.contrib.foreach(lambda item, acc: ([], F.sin(acc) + item), row * w, F.sum(total))
        return inner, F.broadcast_add(total, inner)

    return list(F.contrib.foreach(outer, x, s))


def loop_that_ends_early(F, x, s, w, limit=9):
    def step(i, state):
        row = F.take(x, i).reshape((-1,))
        return state * row, (i + 1, F.tanh(state * w + row))

    rows, (_, last) = F.contrib.while_loop(lambda i, _: i < 3, step, (F.zeros((1,)), s), max_iterations=limit)
    return [rows, last]


def loop_of_blocks(F, x, s, w):
    return loop_that_ends_early(F, x, s, w, limit=5000)


def loop_that_reaches_its_limit(F, x, s, w):
    rows, last = F.contrib.while_loop(
        lambda v: F.sum(v * v) >= 0, lambda v: (v, 0.9 * v + 0.1 * F.cos(w + F.sum(x, axis=0))), s, max_iterations=67
    )
    return [rows, last]


def branch_in_a_loop(F, x, s, w):
    def body(row, state):
        state = F.contrib.cond(F.sum(row) > 0, lambda: state * row, lambda: state + w)
        return state, state

    return list(F.contrib.foreach(body, x, s))


def loop_in_a_branch(F, x, s, w):
    return [F.contrib.cond(F.sum(w * w) > 0, lambda: running_product(F, x, s, w)[1], lambda: s)]


PROGRAMS = [
    running_product,
    nested_lists_and_an_outer_value,
    unused_data_and_state,
    loop_over_vectors_in_a_loop,
    loop_that_ends_early,
    loop_of_blocks,
    loop_that_reaches_its_limit,
    branch_in_a_loop,
    loop_in_a_branch,
]


def draw():
    x = np.array([[0.5, 1.0, -0.2], [-1.0, 0.3, 0.1], [0.7, 0.2, 0.9], [-0.4, -0.6, 0.2]])
    return {"x": nd.array(x), "s": nd.array([0.3, -0.8, 1.1]), "w": nd.array([0.9, 0.4, -0.5])}


def graph_of(program):
    return sym.Group(program(sym, *map(sym.var, "xsw")))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_saved_graph_agrees_with_arrays(program, route):
    arrays = draw()
    for array in arrays.values():
        array.attach_grad()
    with mx.autograd.record():
        expected = program(nd, *arrays.values())
    seeds = [nd.array(np.random.uniform(-1, 1, one.shape)) for one in expected]
    mx.autograd.backward(expected, seeds)

    graph = sym.load_json(graph_of(program).tojson())
    assert graph.infer_shape(x=(4, 3), s=(3,), w=(3,))[1] == [one.shape for one in expected]
    executor = graph.bind(mx.cpu(), arrays, {name: nd.ones(array.shape) for name, array in arrays.items()})
    for found, wanted in zip(executor.forward(is_train=True), expected, strict=True):
        assert_allclose(found.asnumpy(), wanted.asnumpy(), rtol=1e-5, atol=1e-6)
    executor.backward(seeds)
    for name, array in arrays.items():
        assert_allclose(executor.grad_dict[name].asnumpy(), array.grad.asnumpy(), rtol=1e-4, atol=1e-5)


def test_foreach_gives_running_sums():
    values = np.arange(12.0).reshape(4, 3)
    rows, last = nd.contrib.foreach(lambda row, total: (total + row,) * 2, nd.array(values), nd.zeros(3))
    assert_array_equal(rows.asnumpy(), values.cumsum(0))
    assert_array_equal(last.asnumpy(), values.sum(0))


def test_while_loop_pads_with_zeros():
    rows, last = nd.contrib.while_loop(lambda i: i < 3, lambda i: (i * 10, i + 1), nd.ones(1), max_iterations=4)
    assert rows.asnumpy().tolist() == [[10], [20], [0], [0]]
    assert last.asscalar() == 3


@pytest.mark.parametrize("program", [running_product, loop_that_ends_early, branch_in_a_loop])
def test_second_derivatives_agree(program):
    block = mx.gluon.SymbolBlock(graph_of(program), [sym.var(name) for name in "xsw"])
    found = []
    for run in (block, lambda *arrays: program(nd, *arrays)):
        x, s, w = draw().values()
        x.attach_grad()
        with mx.autograd.record():
            [first] = mx.autograd.grad(sum(nd.sum(y * y) for y in run(x, s, w)), x, create_graph=True)
            loss = first * first
        loss.backward()
        found.append(x.grad.asnumpy())
    assert np.abs(found[1]).max() > 1e-3
    assert_allclose(*found, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("program", [running_product, branch_in_a_loop])
def test_inside_hybridized_blocks(program):
    class Traced(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x, s, w):
            return program(F, x, s, w)[0]

    class Recorded(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.child = mx.gluon.SymbolBlock(graph_of(program)[0], [sym.var(name) for name in "xsw"])

        def forward(self, x, s, w):
            return self.child(x, s, w) + nd.contrib.foreach(lambda row, _: (row * 0, []), x, [])[0]

    arrays = draw().values()
    for block in (Traced(), Recorded()):
        block.hybridize()
        with warnings.catch_warnings(action="error"):
            assert_allclose(block(*arrays).asnumpy(), program(nd, *arrays)[0].asnumpy(), rtol=1e-5)


def test_numpy_arrays_keep_their_class_and_lose_an_axis():
    class Sums(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x, total):
            return F.contrib.foreach(lambda item, total: (total + item,) * 2, x, total)[0]

    mx.npx.set_np()
    for hybridized in (False, True):
        block = Sums()
        block.hybridize(hybridized)
        found = block(mx.np.array([1, 2, 3]), mx.np.array(0))
        assert isinstance(found, mx.np.ndarray) and found.tolist() == [1, 3, 6]


def test_the_branch_not_taken_poisons_nothing(route):
    x = sym.var("x")
    graph = sym.contrib.cond(x > 0, lambda: sym.sqrt(x) + sym.take(x, x * 100, mode="raise"), lambda: x * 3)
    executor = graph.bind(mx.cpu(), [nd.array([-4])], [nd.zeros(1)])
    assert executor.forward(is_train=True)[0].asscalar() == -12
    executor.backward()
    assert executor.grad_arrays[0].asscalar() == 3


def test_an_enormous_limit_costs_nothing():
    _, last = sym.contrib.while_loop(lambda v: v < 100, lambda v: (None, v * 2), sym.var("v"), max_iterations=2**40)
    executor = last.bind(mx.cpu(), [nd.ones(1)], [nd.zeros(1)])
    assert executor.forward(is_train=True)[0].asscalar() == 128
    executor.backward()
    assert executor.grad_arrays[0].asscalar() == 128


def test_a_loop_that_never_runs_returns_its_variables():
    rows, last = sym.contrib.while_loop(lambda v: v < 0, lambda v: (v, v + 1), sym.var("v"), max_iterations=2)
    assert [one.asnumpy().tolist() for one in sym.Group([rows, last]).eval(v=nd.ones(1))] == [[[0], [0]], [1]]


def test_a_long_foreach_is_one_step_of_the_tape_for_its_rows():
    data = nd.ones((2000, 2))
    data.attach_grad()
    with mx.autograd.record():
        rows = []
        _, total = nd.contrib.foreach(lambda row, total: (rows.append(row), total + row), data, nd.zeros(2))
    assert len({row._entry[0] for row in rows}) == 1
    total.backward()
    assert_array_equal(data.grad.asnumpy(), np.ones((2000, 2)))


def test_each_step_draws_its_own_mask_and_backward_reuses_it(route):
    rows, _ = sym.contrib.foreach(lambda row, _: (sym.Dropout(row, p=0.5), []), sym.var("x"), [])
    executor = rows.bind(mx.cpu(), [nd.ones((3, 64))], [nd.zeros((3, 64))])
    masks = executor.forward(is_train=True)[0].asnumpy()
    executor.backward()
    assert len({row.tobytes() for row in masks}) == 3
    assert_array_equal(executor.grad_arrays[0].asnumpy(), masks)


def test_batch_norm_moves_its_statistics_in_each_step():
    rows, _ = sym.contrib.foreach(lambda row, _: (sym.BatchNorm(row, momentum=0.5, name="bn"), []), sym.var("x"), [])
    executor = rows.simple_bind(mx.cpu(), x=(2, 4, 1))
    executor.forward(is_train=False, x=np.full((2, 4, 1), 8.0))
    assert executor.arg_dict["bn_moving_mean"].asscalar() == 0
    executor.forward(is_train=True)
    executor.backward()
    assert executor.arg_dict["bn_moving_mean"].asscalar() == 6


def test_weights_and_an_open_batch_are_inferred_through_a_loop():
    def cell(row, state):
        state = sym.FullyConnected(row, num_hidden=5, name="i") + sym.FullyConnected(state, num_hidden=5, name="h")
        return state + sym.zeros((0, 5)), state

    rows, _ = sym.contrib.foreach(cell, sym.var("x"), sym.zeros((0, 5)))
    arguments, outputs, _ = rows.infer_shape(x=(7, 2, 3))
    assert dict(zip(rows.list_arguments(), arguments))["h_weight"] == (5, 5)
    assert outputs == [(7, 2, 5)]
    assert rows.infer_shape_partial(x=(0, 2, 3))[1] == [(0, 2, 5)]
    assert rows.simple_bind(mx.cpu(), x=(7, 2, 3)).forward()[0].shape == (7, 2, 5)


def test_values_made_before_a_loop_stay_outside_it():
    outside = sym.exp(sym.var("w"), name="outside")
    rows, _ = sym.contrib.foreach(lambda row, _: (row * outside, []), sym.var("x"), [])
    *outer, loop = json.loads(rows.tojson())["nodes"]
    assert [node["op"] for node in outer] == ["null", "null", "exp"]
    assert [node["op"] for node in loop["subgraphs"][0]["nodes"]] == ["null", "null", "elemwise_mul"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: sym.contrib.cond(x, lambda: x, lambda: x), "must have one element"),
        (lambda x: sym.contrib.cond(sym.sum(x), lambda: x, lambda: sym.sum(x)), "same shapes"),
        (lambda x: sym.contrib.cond(sym.sum(x), lambda: x, lambda: x.astype("int32")), "same dtypes"),
        (lambda x: sym.contrib.foreach(lambda r, s: (r, sym.concat(s, s, dim=0)), x, x)[0], "shape"),
        (lambda x: sym.contrib.foreach(lambda r, s: (r[0], s), [x, sym.concat(x, x, dim=0)], [])[0], "one length"),
    ],
)
def test_misfits_are_refused(build, message):
    with pytest.raises(mx.MXNetError, match=message):
        build(sym.var("x")).eval(x=nd.ones(3))


@pytest.mark.parametrize(("F", "x"), [(nd, nd.ones(3)), (sym, sym.var("x"))])
def test_misuse_is_refused(F, x):
    with pytest.raises(ValueError, match="max_iterations"):
        F.contrib.while_loop(lambda v: v, lambda v: (v, v), x)
    with pytest.raises(ValueError, match="given 1 states, but returned 2"):
        F.contrib.foreach(lambda row, state: (row, [state, state]), x, x)
    with pytest.raises(TypeError, match="must return a pair"):
        F.contrib.foreach(lambda row, state: row, x, x)


@pytest.mark.parametrize("name", ["_CachedOp", "_CachedOpThreadSafe"])
def test_a_graph_as_one_operator(name):
    inner = sym.BatchNorm(sym.var("a") * sym.var("b"), name="bn")
    outer = getattr(sym._internal, name)(*map(sym.var, inner.list_inputs()), subgraph=inner.tojson())
    assert outer.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    values = {"a": np.random.rand(4, 3), "b": np.random.rand(4, 3)}
    found = [one.simple_bind(mx.cpu(), a=(4, 3)).forward(True, **values)[0].asnumpy() for one in (inner, outer)]
    assert_allclose(*found, atol=1e-5)


def test_finiteness():
    x = nd.array([1, np.inf, -np.inf, np.nan], dtype="float16")
    assert nd.contrib.isinf(x).asnumpy().tolist() == [0, 1, 1, 0]
    assert nd.contrib.isnan(x).asnumpy().tolist() == [0, 0, 0, 1]
    assert nd.contrib.isfinite(x).asnumpy().tolist() == [1, 0, 0, 0]
    assert nd.contrib.isfinite(nd.zeros(1, dtype="int32")).asscalar() == 1


def test_zipfian_draws_match_their_expected_counts():
    classes = nd.arange(4)
    graph = sym.Group(sym.contrib.rand_zipfian(sym.var("c"), 20000, 4))
    for drawn, expected, of_drawn in (nd.contrib.rand_zipfian(classes, 20000, 4), graph.eval(c=classes)):
        assert_allclose(expected.asnumpy(), 20000 * np.log(np.arange(2, 6) / np.arange(1, 5)) / np.log(5))
        assert_allclose(np.bincount(drawn.asnumpy()), expected.asnumpy(), rtol=0.06)
        assert_allclose(of_drawn.asnumpy(), expected.asnumpy()[drawn.asnumpy()])


def test_outputs_must_keep_their_shape_from_step_to_step():
    with pytest.raises(mx.MXNetError, match=r"\(1,\) float32 in the first step, but \(2,\) float32 in step 1"):
        nd.contrib.foreach(lambda _, state: (state, nd.tile(state, 2)), nd.ones(2), nd.ones(1))
