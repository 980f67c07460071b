import copy
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym


def network():
    hidden = sym.BatchNorm(sym.FullyConnected(sym.var("x"), num_hidden=4, name="fc"), name="bn")
    return sym.relu(hidden, name="out")


def test_names_follow_mxnet():
    x = sym.var("x")
    made = [x + x, x + 1, 2 - x, -x, sym.maximum(x, 0), sym.power(2, x), sym.zeros((1,)), sym.split(x, 2)]
    names = ["_plus0", "_plusscalar0", "_rminusscalar0", "_mulscalar0", "_maximumscalar0", "_rpowerscalar0", "_zeros0"]
    assert [one.name for one in made] == [*names, "split0"]
    assert made[-1].list_outputs() == ["split0_output0", "split0_output1"]
    assert (sym.maximum(2, 3), sym.hypot(3, 4), sym.Group(made).name) == (3, 5, None)


def test_walking_a_graph():
    graph = network()
    assert graph.list_arguments() == ["x", "fc_weight", "fc_bias", "bn_gamma", "bn_beta"]
    assert graph.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert graph.get_internals()["fc_output"].get_children().list_outputs() == ["x", "fc_weight", "fc_bias"]
    assert sym.var("x").get_children() is None
    with pytest.raises(ValueError, match="0 outputs named 'nothing'"):
        graph.get_internals()["nothing"]


def test_composition_leaves_both_parts_alone():
    outer, inner = sym.var("a") - sym.var("b"), sym.exp(sym.var("x"), name="inner")
    composed = outer(b=inner, name="both")
    assert (composed.name, composed.list_arguments(), outer.list_arguments()) == ("both", ["a", "x"], ["a", "b"])
    assert composed.eval(a=nd.array([5]), x=nd.zeros(1))[0].asscalar() == 4
    assert outer(inner).list_arguments() == ["x", "b"]
    with pytest.raises(mx.MXNetError, match="no variable named c; its variables are: a, b"):
        outer(c=inner)


def test_annotations_reach_the_weights():
    with mx.AttrScope(ctx_group="left"):
        layer = sym.FullyConnected(sym.var("x", wd_mult=0), num_hidden=2, lr_mult=3, name="fc")
    assert (layer.attr("lr_mult"), layer.attr("__ctx_group__"), layer.attr("nothing")) == ("3", "left", None)
    assert layer.attr_dict()["fc_bias"]["__lr_mult__"] == "3"
    assert layer.list_attr()["num_hidden"] == "2"
    with pytest.raises(mx.MXNetError, match="no attribute 'slope'"):
        sym.Activation(layer, act_type="relu", slope=2)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))])
def test_copies_are_equal_and_separate(duplicate):
    graph = network()
    twin = duplicate(graph)
    assert twin.tojson() == graph.tojson()
    twin._set_attr(lr_mult="2")
    assert graph.attr("lr_mult") is None


def test_a_symbol_has_no_values():
    for use in (bool, sym.Symbol.asnumpy):
        with pytest.raises(mx.base.NotImplementedForSymbol, match="a Symbol has no values"):
            use(sym.var("x"))


def test_shapes_flow_both_ways():
    graph = sym.FullyConnected(sym.var("x", shape=(0, 3)), num_hidden=4, name="fc") + sym.var("y")
    assert graph.infer_shape(y=(7, 4)) == ([(7, 3), (4, 3), (4,), (7, 4)], [(7, 4)], [])
    assert graph.infer_shape((2, 3))[1] == [(2, 4)]
    assert graph.infer_shape_partial()[1] == [(0, 4)]
    with pytest.warns(UserWarning, match="cannot infer the shapes of x, y"):
        assert graph.infer_shape() == (None, None, None)
    with pytest.raises(mx.MXNetError, match=r"'fc'.*'fc_weight' must be \(4, 3\), but it is \(4, 9\)"):
        graph.infer_shape(fc_weight=(4, 9))


@pytest.mark.parametrize("unknown", [0, -1])
def test_constants_take_their_shape_from_their_use(unknown):
    graph = sym.var("x") + sym.transpose(sym.ones((3, unknown)))
    assert graph.eval(x=nd.ones((2, 3)))[0].asnumpy().tolist() == [[2, 2, 2]] * 2


def test_dtypes_flow_without_shapes():
    half, single = np.float16, np.float32
    assert network().infer_type(x=half) == ([half, half, half, single, single], [half], [single, single])
    assert sym.cast(sym.var("x"), "int32").infer_type_partial() == ([None], [np.int32], [])
    picked = sym.take(sym.var("table"), sym.var("rows", dtype="int32"))
    assert picked.infer_type_partial()[0] == [None, np.int32]


def test_lengths_say_nothing_of_the_data():
    for data in (sym.var("x"), sym.swapaxes(sym.var("x", dtype="float16"), 0, 0)):
        graph = sym.softmax(data, sym.var("n", dtype="int32"), use_length=True)
        assert graph.infer_shape(x=(2, 3), n=(2,))[1] == [(2, 3)]
    assert graph.infer_type()[1] == [np.float16]


def test_a_long_chain_needs_no_recursion():
    graph = sym.var("x")
    for _ in range(5000):
        graph = -graph
    graph = copy.deepcopy(sym.load_json((graph + sym.var("y")).tojson()))
    assert graph.infer_shape(y=(2,))[0] == [(2,), (2,)]
    assert graph.infer_type(y="float64")[0] == [np.float64] * 2


def test_a_wide_node_hears_its_consumers_together(monkeypatch):
    from glueball.graph.inference import Inference

    visited, visit = [], Inference._visit_shapes
    monkeypatch.setattr(Inference, "_visit_shapes", lambda *args: (visited.append(args[1].name), visit(*args)))
    parts = sym.split(sym.var("x", shape=(0, 200)), 200, name="wide")
    graph = sym.Group([part + sym.var(f"v{index}", shape=(3, 1)) for index, part in enumerate(parts)])
    assert graph.infer_shape()[0][0] == (3, 200)
    assert visited.count("wide") < 5


def test_automatic_weights_carry_their_operators_attributes():
    attributes = sym.FullyConnected(sym.var("x"), num_hidden=3, name="fc", attr={"__note__": "a"}).attr_dict()
    assert attributes["fc_weight"] == attributes["fc"] == {"num_hidden": "3", "__note__": "a"}


def test_an_input_to_an_operator_without_any_only_warns():
    with pytest.warns(UserWarning, match="has no inputs, so 'data' has no effect"):
        noise = sym.random.randn(2, 3, data=sym.var("unused"))
    assert noise.infer_shape() == ([], [(2, 3)], [])
