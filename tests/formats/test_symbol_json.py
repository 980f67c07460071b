import copy
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym

FIXTURES = Path(__file__).parent / "fixtures"  # the real MXNet wrote these


def variable(name, **fields):
    return {"op": "null", "name": name, "inputs": [], **fields}


def text_of(*nodes, **fields):
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]], **fields})


def node(op, count, **fields):
    return {"op": op, "name": "n", "inputs": [[index, 0] for index in range(count)], **fields}


def test_control_flow_that_mxnet_wrote():
    graph = sym.load(FIXTURES / "loops-symbol.json")
    x, s, w = np.array([[1.0, 2], [3, 4]]), np.array([1.0, -1]), np.array([2.0, 0.5])
    rows, last = graph.eval(x=nd.array(x), s=nd.array(s), w=nd.array(w))
    assert rows.asnumpy().tolist() == [(x[0] * s).tolist(), (x[1] * (s + x[0] * w)).tolist()]
    assert last.asnumpy().tolist() == ((s + x.sum(0) * w) * w**3 + s).tolist()
    assert json.loads(graph.tojson()) == json.loads((FIXTURES / "loops-symbol.json").read_text())


def test_a_pickle_that_mxnet_wrote():
    assert pickle.loads((FIXTURES / "symbol.pickle").read_bytes()).list_arguments() == ["x", "fc_weight", "fc_bias"]


@pytest.mark.parametrize("section", ["param", "attr", "attrs"])
def test_each_age_of_attributes(section):
    attributes = {"kernel": "(3L, 3L)", "num_filter": "4", "no_bias": "True"}
    graph = sym.load_json(text_of(variable("x"), variable("w"), node("Convolution", 2, **{section: attributes})))
    assert graph.infer_shape(x=(1, 2, 5, 5))[:2] == ([(1, 2, 5, 5), (4, 2, 3, 3)], [(1, 4, 3, 3)])


def test_old_files_leave_out_states_and_annotate_inputs_on_the_operator():
    norm = node("BatchNorm", 3, param={"eps": "0.001"}, attr={"ctx_group": "a", "gamma_lr_mult": "2", "mood": "fine"})
    graph = sym.load_json(text_of(variable("x", attr={"lr_mult": "3"}), variable("g"), variable("b"), norm))
    assert graph.list_auxiliary_states() == ["n_moving_mean", "n_moving_var"]
    found = graph.attr_dict()
    assert (found["x"]["__lr_mult__"], found["g"]["__lr_mult__"], found["n"]["__mood__"]) == ("3", "2", "fine")
    assert found["n_moving_var"]["ctx_group"] == "a"
    assert sym.load_json(graph.tojson()).tojson() == graph.tojson()


def test_argmax_over_minus_one_once_meant_all_axes():
    nodes = variable("x"), node("argmax", 1, attr={"axis": "-1"})
    for version, shape in ((904, (1,)), (905, (2,))):
        graph = sym.load_json(text_of(*nodes, attrs={"mxnet_version": ["int", version]}))
        assert graph.infer_shape(x=(2, 3))[1] == [shape]


def test_unknown_extents_keep_their_meaning_under_numpy_shapes():
    text = sym.var("x", shape=(0, 3)).tojson()
    with mx.np_shape():
        assert sym.load_json(text).infer_shape_partial()[1] == [(-1, 3)]
        assert sym.load_json(sym.var("x", shape=(0, 3)).tojson()).infer_shape()[1] == [(0, 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_that_an_editor_saved(encoding, tmp_path):
    graph = sym.relu(sym.var('größe "1"\n'))
    path = tmp_path / "网络-symbol.json"
    graph.save(path)
    path.write_bytes(("\r\n" + path.read_text("utf-8").replace("\n", "  \r\n")).encode(encoding))
    assert sym.load(path).tojson() == graph.tojson()


def test_amp_casts_are_left_out_unless_asked_for():
    graph = sym.relu(sym.amp_cast(sym.var("x"), dtype="float16"))
    assert "amp_cast" in graph.tojson(remove_amp_cast=False)
    assert [one["op"] for one in json.loads(graph.tojson())["nodes"]] == ["null", "relu"]


def test_attributes_are_never_executed(tmp_path):
    trap = f"open({str(tmp_path / 'trace')!r}, 'w')"
    for nodes in ([variable("x", attrs={"__shape__": trap})], [node("_zeros", 0, attrs={"shape": trap})]):
        with pytest.raises(mx.MXNetError):
            sym.load_json(text_of(*nodes))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"nodes": [\n  {"op": ', "line 2, column 10"),
        ("[" * 100000, "nesting"),
        ("[]", "expected an object"),
        (text_of(node("NoSuchThing", 0)), r"node 0 \('n'\): there is no operator named 'NoSuchThing'"),
        (text_of(node("relu", 1)), "does not name an earlier node"),
        (text_of(variable("x"), node("elemwise_add", 1)), "takes 2 inputs"),
        (text_of(variable("x"), node("Activation", 1, attrs={"act": "relu"})), "no attribute 'act'"),
        (text_of(variable("x"), heads=[[0, 1]]), "an output that 'x' does not have"),
        (text_of(variable("x"), node("SliceChannel", 1, attrs={"num_outputs": "1000000"})), "more than"),
        (text_of(variable("x"), node("Concat", 1, attrs={"num_args": "1000000"})), "more than"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_give_the_path_and_the_place(text, message, tmp_path):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(mx.MXNetError, match=rf"bad\.json: .*{message}"):
        sym.load(tmp_path / "bad.json")


def test_any_damaged_field_is_an_mxnet_error():
    whole, generator = json.loads((FIXTURES / "loops-symbol.json").read_text()), random.Random(0)
    junk = [None, -1, 0, 1, 7, 2.5, "", "-1", "0", "7", "[]", "[0, 0]", "[9]", "null", "_cond", [], [0], [[0, 0]], {}]
    refused = 0
    for _ in range(200):
        graph = copy.deepcopy(whole)
        places, pending = [], [graph]
        while pending:
            holder = pending.pop()
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                places.append((holder, key))
                pending += [holder[key]] if isinstance(holder[key], (dict, list)) else []
        holder, key = generator.choice(places)
        holder[key] = generator.choice(junk)
        try:
            sym.load_json(json.dumps(graph)).infer_shape_partial(x=(2, 2), s=(2,), w=(2,))
        except mx.MXNetError:
            refused += 1
    assert refused > 50
