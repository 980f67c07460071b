import json
import random

import numpy as np
import pytest

import glueball
import mxnet as mx
from support.partitioners import Gather, Outside, nodes_of, operators_of

S = mx.sym


def outcome(symbol, arrays, is_train=False):
    """The outputs, then the gradients and the states by name."""
    executor = symbol.simple_bind(mx.cpu(), **{name: x.shape for name, x in arrays.items()})
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = arrays[name]
    outputs = [output.asnumpy() for output in executor.forward(is_train)]
    executor.backward([mx.nd.ones(x.shape) * (1 + index) for index, x in enumerate(outputs)], is_train=is_train)
    return outputs + [x.asnumpy() for _, x in sorted((executor.grad_dict | executor.aux_dict).items())]


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def arrays_for(symbol, **shapes):
    arguments, _, states = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    return {name: np.random.uniform(0.1, 1, shape) for name, shape in zip(names, arguments + states)}


def random_graph(rng, size):
    values = [S.var("x", shape=(3, 4)), S.var("y", shape=(3, 4))]
    makers = [
        lambda a, b: [S.tanh(a)],
        lambda a, b: [S.sin(a) * 0.5],
        lambda a, b: [a + b],
        lambda a, b: [a * S.sigmoid(b)],
        lambda a, b: [S.FullyConnected(a, num_hidden=4)],
        lambda a, b: [S.BatchNorm(a, fix_gamma=False, eps=0.5)],
        lambda a, b: list(S.split(S.concat(a, b), 2)),
    ]
    for _ in range(size):
        values += rng.choice(makers)(rng.choice(values[-4:]), rng.choice(values))
    return S.Group([values[-1], *rng.choices(values[2:], k=2)])


def flat_names(symbol):
    """The names of the operators inside subgraphs, and of those outside."""
    inside = [x for node in nodes_of(symbol) for graph in node.get("subgraphs", ()) for x in graph["nodes"]]
    outside = [node["name"] for node in nodes_of(symbol) if "subgraphs" not in node]
    return sorted(x["name"] for x in inside if x["op"] != "null"), sorted(outside)


@pytest.mark.parametrize("seed", range(60))
def test_random_partitions_hold_each_operator_once_and_have_no_cycle(seed):
    rng = random.Random(seed)
    graph = random_graph(rng, 60)
    names = sorted(node["name"] for node in nodes_of(graph))
    chosen = sorted(rng.sample(names, rng.randrange(len(names) + 1)))
    parted = S.load_json(graph.optimize_for("gather", names=chosen).tojson())  # a node may only name earlier ones
    assert flat_names(parted) == (chosen, [name for name in names if name not in chosen])
    assert sorted(parted.list_arguments()) == sorted(graph.list_arguments())
    assert sorted(parted.list_auxiliary_states()) == sorted(graph.list_auxiliary_states())


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("backend", ["gather", "outside"])
def test_random_partitions_keep_values_gradients_and_states(backend, seed):
    rng = random.Random(seed)
    graph = random_graph(rng, 12)
    chosen = [node["name"] for node in nodes_of(graph) if rng.random() < 0.7]
    parted, arrays = S.load_json(graph.optimize_for(backend, names=chosen).tojson()), arrays_for(graph)
    for is_train in (False, True):
        assert_same(outcome(parted, arrays, is_train), outcome(graph, arrays, is_train))


def test_neighbours_are_gathered_unless_a_path_leaves_and_comes_back():
    first = S.exp(S.sin(S.var("x")))
    graph = S.tanh(first + S.cos(first))
    assert operators_of(graph.get_backend_symbol("gather")) == [["sin", "exp", "cos", "elemwise_add", "tanh"]]
    parted = graph.optimize_for("gather", names=["sin", "exp", "elemwise_add", "tanh"])
    assert operators_of(parted) == [["sin", "exp"], "cos", ["elemwise_add", "tanh"]]
    assert len(nodes_of(graph)) == 5


def test_two_merges_that_are_each_legal_do_not_close_a_cycle_together():
    a, b = S.exp(S.var("x")), S.exp(S.var("y"))
    graph = S.Group([a + S.cos(b), b + S.cos(a)])
    parted = graph.optimize_for("gather", names=["exp", "elemwise_add"])
    assert operators_of(parted).count(["exp", "elemwise_add"]) == 1
    arrays = arrays_for(graph, x=(2,), y=(2,))
    assert_same(outcome(parted, arrays), outcome(graph, arrays))


def test_a_long_chain_becomes_one_subgraph():
    graph = S.var("x")
    for _ in range(3000):
        graph = S.sin(graph)
    assert operators_of(graph.get_backend_symbol("gather")) == [["sin"] * 3000]


def test_a_partitioner_sees_attributes_shapes_and_dtypes():
    seen = []

    @glueball.register_partitioner("watch")
    class Watch:
        def supports(self, node):
            seen.append((node.op, node.attrs["num_hidden"], node.input_shapes, node.output_shapes, node.output_dtypes))
            return False

    graph = S.FullyConnected(S.var("x"), num_hidden=2, no_bias=True)
    graph.optimize_for("watch", {"x": mx.nd.ones((5, 3), dtype="float64")})
    graph.optimize_for("watch", shape_dict={"x": (0, 3)}, type_dict={"x": "float16"})
    graph.optimize_for("watch", {"x": mx.nd.ones((5, 3))}, skip_infer=True)
    assert seen == [
        ("FullyConnected", 2, [(5, 3), (2, 3)], [(5, 2)], [np.float64]),
        ("FullyConnected", 2, [(None, 3), (2, 3)], [(None, 2)], [np.float16]),
        ("FullyConnected", 2, [None, None], [None], [None]),
    ]


def test_a_subgraph_that_is_turned_down_stays_as_it_was():
    @glueball.register_partitioner("pairs")
    class Pairs(Gather):
        def accepts(self, subgraph):
            return len(nodes_of(subgraph)) > 1

    graph = S.sin(S.exp(S.sin(S.sin(S.var("x")))))
    assert operators_of(graph.optimize_for("pairs", names=["sin"])) == [["sin", "sin"], "exp", "sin"]


def test_what_cannot_move_into_a_subgraph_is_not_offered():
    x = S.var("x")
    masked = S.exp(S.contrib.boolean_mask(S.sin(x), S.var("mask")))
    assert operators_of(masked.get_backend_symbol("gather")) == [["sin"], "_contrib_boolean_mask", ["exp"]]
    assert operators_of((x + S.zeros((0, 2))).get_backend_symbol("gather")) == ["_zeros", ["elemwise_add"]]
    product = S.exp(S.dot(x, S.var("w")))
    assert operators_of(product.optimize_for("gather", stype_dict={"x": "csr"})) == ["dot", ["exp"]]
    rows = S.exp(S.Embedding(x, input_dim=3, output_dim=2, sparse_grad=True))
    assert operators_of(rows.get_backend_symbol("gather")) == ["Embedding", ["exp"]]


def test_context_groups_stay_apart():
    with mx.AttrScope(ctx_group="one"):
        graph = S.exp(S.sin(S.var("x")))
    parted = S.cos(graph).get_backend_symbol("gather")
    assert operators_of(parted) == [["sin", "exp"], ["cos"]]
    assert parted.get_children().attr("ctx_group") == "one"


def test_dtypes_are_inferred_through_a_subgraph():
    graph = S.BatchNorm(S.FullyConnected(S.cast(S.var("x"), "float16"), num_hidden=2))
    assert graph.get_backend_symbol("gather").infer_type(x="float32") == graph.infer_type(x="float32")


def test_loops_and_earlier_subgraphs_are_taken_whole():
    outputs, _ = S.contrib.foreach(lambda item, total: (item + total, item + total), S.sin(S.var("x")), S.var("start"))
    graph = S.exp(outputs)
    parted = graph.optimize_for("gather", names=["sin"]).get_backend_symbol("gather")
    assert operators_of(parted) == [["_CachedOp", "_foreach", "exp"]]
    arrays = arrays_for(graph, x=(3, 2), start=(2,))
    assert_same(outcome(parted, arrays), outcome(graph, arrays))


def test_the_compiled_function_predicts_with_the_saved_options():
    Outside.compiled.clear()
    parted = S.load_json(S.relu(S.var("x")).optimize_for("outside", offset=10).tojson())
    executor = parted.bind(mx.cpu(), {"x": mx.nd.ones(2)})
    assert not Outside.compiled
    assert [executor.forward(is_train)[0][0].asscalar() for is_train in (False, True, False)] == [11, 1, 11]
    assert Outside.compiled == [{"x": (2,)}]


def test_a_graph_whose_backend_is_missing_loads_and_says_so_when_it_runs():
    text = S.relu(S.var("x")).get_backend_symbol("outside").tojson().replace('"outside"', '"absent"')
    graph = S.load_json(text)
    assert graph.infer_shape(x=(2,))[1] == [(2,)]
    with pytest.raises(mx.MXNetError, match="no backend 'absent'"):
        graph.eval(x=mx.nd.ones(2))


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: [x, x], "2 outputs, not 1"), (lambda x: x[:1], r"shape \(1,\)"), (lambda x: x.fill(7), "read-only")],
)
def test_a_compiled_function_that_misbehaves_is_caught(function, message, route):
    @glueball.register_partitioner("faulty")
    class Faulty(Gather):
        def compile(self, subgraph, shapes, dtypes):
            return function

    x = mx.nd.ones(2)
    with pytest.raises((mx.MXNetError, ValueError), match=message):
        S.relu(S.var("x")).get_backend_symbol("faulty").eval(x=x)
    assert x.asnumpy().tolist() == [1, 1]


def test_the_environment_partitions_executors(monkeypatch):
    @glueball.register_partitioner("sevens")
    class Sevens:
        def supports(self, node):
            return node.op == "relu"

        def compile(self, subgraph, shapes, dtypes):
            return lambda x: np.full_like(x, 7)

    graph, x = S.relu(S.var("x")) + 1, mx.nd.ones(1)
    for name, expected in (("sevens", 8), ("NONE", 2), ("MKLDNN", 2), ("", 2)):
        monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", name)
        executor = graph.bind(mx.cpu(), [x])
        assert executor.forward()[0].asscalar() == expected
        assert executor.reshape(x=(1,)).forward()[0].asscalar() == expected
        assert list(executor.output_dict) == graph.list_outputs()
    for name, message in (("nonesuch", "MXNET_SUBGRAPH_BACKEND.*nonesuch.*onnxruntime"), ("fold_norms", "partitioner")):
        monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", name)
        with pytest.raises(mx.MXNetError, match=message):
            graph.bind(mx.cpu(), [x])


def test_a_module_trains_alike_under_a_partitioner(monkeypatch):
    data, labels = np.random.normal(size=(16, 4)), np.arange(16) % 2
    graph = S.SoftmaxOutput(S.FullyConnected(S.BatchNorm(S.var("data")), num_hidden=2), name="softmax")
    learnt = []
    for name in ("NONE", "gather"):
        monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", name)
        mx.random.seed(1)
        module = mx.mod.Module(graph)
        module.fit(mx.io.NDArrayIter(data, labels, 8), num_epoch=2)
        learnt.append([x.asnumpy() for arrays in module.get_params() for x in arrays.values()])
    assert_same(*learnt)


def test_bad_requests_are_explained():
    graph = S.relu(S.var("x"))
    with pytest.raises(mx.MXNetError, match=r"no backend 'TensorRT'; the known ones are MKLDNN, .*ONEDNN.*gather"):
        graph.optimize_for("TensorRT")
    with pytest.raises(TypeError, match=r"'colour'.*its options are: names"):
        graph.optimize_for("gather", colour=1)
    with pytest.raises(TypeError, match="colour"):
        graph.optimize_for("MKLDNN", colour=1)
    with pytest.raises(TypeError, match="JSON"):
        graph.optimize_for("outside", names={"relu"})
    with pytest.raises(TypeError, match="args must be a dict"):
        graph.optimize_for("gather", [mx.nd.ones(1)])
    with pytest.raises(ValueError, match="built in"):
        glueball.register_pass("MKLDNN")
    with pytest.raises(TypeError, match="supports"):
        glueball.register_partitioner("empty")(object)
    with pytest.raises(TypeError, match="name must be a string"):
        glueball.register_partitioner(Gather)


def test_the_saved_form_of_a_delegated_subgraph():
    [node] = nodes_of(S.relu(S.var("x")).optimize_for("outside", offset=2))
    assert (node["op"], node["attrs"]["backend"]) == ("_delegated", "outside")
    assert json.loads(node["attrs"]["options"]) == {"offset": 2}
