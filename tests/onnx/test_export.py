"""`export_model`: its arguments, its files and its errors."""

import numpy as np
import pytest

import mxnet as mx
import onnx
from glueball.formats.onnx.export import writing
from glueball.graph.roles import LOSS_HEADS
from support.onnx_runs import predict, run, session_of, uniform, worst_error

DATA = mx.sym.var("data")
DENSE = mx.sym.FullyConnected(DATA, num_hidden=40, name="fc")
WEIGHTS = {"fc_weight": uniform(40, 30), "fc_bias": uniform(40)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def declared(path):
    return [(one.name, one.shape) for one in session_of(path).get_inputs()]


def assert_is_dense(path):
    x = uniform(2, 30)
    assert worst_error(run(session_of(path), x), [x @ WEIGHTS["fc_weight"].T + WEIGHTS["fc_bias"]]) < 1e-5


def test_a_gluon_export_converts_from_its_files(tmp_path, path):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Conv2D(4, 3), mx.gluon.nn.BatchNorm(), mx.gluon.nn.Dropout(0.5), mx.gluon.nn.Dense(3))
    net.initialize()
    net.hybridize()
    wanted = net(mx.nd.array(x := uniform(2, 3, 6, 6))).asnumpy()
    net.export(str(tmp_path / "net"))
    files = tmp_path / "net-symbol.json", str(tmp_path / "net-0000.params")
    with mx.autograd.train_mode():  # what is exported is the prediction all the same
        assert mx.contrib.onnx.export_model(*files, [x.shape], np.float32, path) == path
    assert worst_error(run(session_of(path), x), [wanted]) < 1e-5


@pytest.mark.parametrize(
    "params",
    [
        {f"arg:{name}": mx.nd.array(value) for name, value in WEIGHTS.items()},
        [{"fc_weight": WEIGHTS["fc_weight"]}, {"fc_bias": WEIGHTS["fc_bias"]}],
        {name: mx.nd.array(value).tostype("row_sparse") for name, value in WEIGHTS.items()},
        WEIGHTS | {"unrelated": uniform(3)},
    ],
)
def test_forms_of_the_parameters(params, path):
    mx.onnx.export_model(DENSE, params, input_shape=[(2, 30)], input_type="float32", onnx_file_path=path)
    assert {one.name for one in onnx.load(path).graph.initializer} == set(WEIGHTS)
    assert_is_dense(path)


@pytest.mark.parametrize("head", LOSS_HEADS)
@pytest.mark.parametrize("shapes", [[(2, 30)], [(2, 30), (2,)]])
def test_a_loss_head_has_no_label_input(head, shapes, path):
    net = getattr(mx.sym, head)(DENSE, mx.sym.var("target") + 1, name="head")
    mx.onnx.export_model(net, WEIGHTS, shapes, onnx_file_path=path)
    assert declared(path) == [("data", [2, 30])]
    x = uniform(2, 30)
    assert worst_error(run(session_of(path), x), predict(net, WEIGHTS | {"data": x})) < 1e-5


def test_the_parameters_of_a_block(path):
    net = mx.gluon.nn.Dense(40, in_units=30, prefix="fc_")
    net.collect_params().load_dict({name: mx.nd.array(value) for name, value in WEIGHTS.items()})
    mx.onnx.export_model(net(DATA), net.collect_params(), [(2, 30)], onnx_file_path=path)
    assert_is_dense(path)


def test_a_file_saved_with_numpy_shapes_is_exported_with_them(tmp_path, path):
    with mx.np_shape():
        mx.sym.sum(DATA).save(str(tmp_path / "sum.json"))
    mx.onnx.export_model(tmp_path / "sum.json", {}, [(2, 3)], onnx_file_path=path)
    assert session_of(path).get_outputs()[0].shape == []


def test_outputs_keep_their_order_even_if_repeated_or_passed_through(path):
    halves = mx.sym.split(DATA, 2, name="cut")
    net = mx.sym.Group([halves[1], DATA, halves[0], halves[1], mx.sym.var("kept")])
    mx.onnx.export_model(net, {"kept": (kept := uniform(2))}, [(1, 4)], onnx_file_path=path)
    session, x = session_of(path), uniform(1, 4)
    assert [one.name for one in session.get_outputs()] == ["cut1", "data_output", "cut0", "cut1_output", "kept_output"]
    assert worst_error(run(session, x), [x[:, 2:], x, x[:, :2], x[:, 2:], kept]) == 0


@pytest.mark.parametrize("backend", ["onnxruntime", "MKLDNN"])
def test_a_partitioned_graph_exports_as_the_original(backend, path):
    mx.onnx.export_model(
        DENSE.optimize_for(backend, shape_dict={"data": (2, 30)}), WEIGHTS, [(2, 30)], onnx_file_path=path
    )
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Gemm"]
    assert_is_dense(path)


def test_nodes_may_share_a_name(path):
    net = mx.sym.exp(mx.sym.exp(mx.sym.exp(DATA, name="data"), name="data"), name="data")
    mx.onnx.export_model(net, {}, [(3,)], onnx_file_path=path)
    x = uniform(3)
    assert worst_error(run(session_of(path), x), [np.exp(np.exp(np.exp(x)))]) < 1e-5


def test_each_input_has_its_dtype(path):
    net = mx.sym.take(DATA, mx.sym.var("rows"))
    mx.onnx.export_model(net, {}, [(4, 2), (3,)], [np.float16, np.int32], path)
    x, rows = uniform(4, 2).astype("float16"), np.array([3, 0, 9], "int32")
    assert worst_error(run(session_of(path), x, rows), [x[[3, 0, 3]]]) == 0


def test_dynamic_frees_all_axes_that_the_weights_leave(path):
    mx.onnx.export_model(DENSE, WEIGHTS, [(2, 30)], onnx_file_path=path, dynamic=True)
    assert declared(path) == [("data", ["data_axis0", 30])]
    assert session_of(path).get_outputs()[0].shape == ["data_axis0", 40]


def test_an_axis_that_cannot_be_free_is_reported(path):
    with pytest.warns(UserWarning, match=r"admits only the shape \(rows, 30\) for the input 'data'"):
        mx.onnx.export_model(DENSE, WEIGHTS, [(2, 30)], "float32", path, False, True, [("rows", None)])
    assert declared(path) == [("data", ["rows", 30])]


def test_shape_inference_and_verbose(path, capsys):
    mx.onnx.export_model(DENSE.exp(), WEIGHTS, [(2, 30)], onnx_file_path=path, run_shape_inference=True, verbose=True)
    [between] = onnx.load(path).graph.value_info
    assert [one.dim_value for one in between.type.tensor_type.shape.dim] == [2, 40]
    assert "input data: float32 (2, 30)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"in_shapes": None}, "in_shapes has 0 entries.*: data"),
        ({"in_shapes": {"data": (2, 30)}}, "in_shapes must be a list with a shape for each of: data"),
        ({"in_shapes": 3}, "in_shapes must be a list"),
        ({"params": {}}, "in_shapes has 1 entries.*: data, fc_weight, fc_bias"),
        ({"in_shapes": [(None, 30)]}, "must be a tuple of sizes"),
        ({"in_shapes": [(2, 31)]}, r"FullyConnected \(node 'fc'\)"),
        ({"in_types": ["float32"] * 2}, "in_types has 2 entries"),
        ({"in_types": "complex64"}, "not supported"),
        ({"dynamic_input_shapes": [(None, 30)]}, "dynamic=True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None,)]}, "which has 2 axes"),
        ({"params": 3}, "params must be"),
        ({"params": "nowhere.params"}, "nowhere.params"),
        ({"sym": 3}, "sym must be"),
        ({"sym": mx.sym.squeeze(DATA, name="s"), "dynamic": True}, r"squeeze \(node 's'\).*free extent \(data_axis0\)"),
    ],
)
def test_bad_arguments(arguments, message, path):
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export_model(
            **{"sym": DENSE, "params": WEIGHTS, "in_shapes": [(2, 30)], **arguments}, onnx_file_path=path
        )
    assert not list(path.parent.iterdir())


@mx.operator.register("for_onnx")
class Handmade(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return mx.operator.CustomOp()


def test_an_operator_that_cannot_convert_is_named_and_the_old_file_stays(path):
    path.write_bytes(b"earlier")
    inner = mx.sym.contrib.foreach(lambda x, _: (mx.sym.Custom(x, op_type="for_onnx", name="inner"), []), DATA, [])[0]
    for net, named in ((mx.sym.Custom(DATA, op_type="for_onnx", name="mine"), r"Custom \(node 'mine'\)"),
                       (inner, r"Custom \(node 'inner'\)")):  # fmt: skip
        with pytest.raises(mx.MXNetError, match=named):
            mx.onnx.export_model(net.exp(), {}, [(2, 3, 3)], onnx_file_path=path)
    assert [one.read_bytes() for one in path.parent.iterdir()] == [b"earlier"]


def test_state_is_an_input_and_an_output_but_no_parameter(path):
    momentum = mx.sym.var("momentum")
    net = mx.sym.sgd_mom_update(DATA, mx.sym.var("gradient"), momentum, lr=0.5, momentum=0.25, name="step")
    mx.onnx.export_model(net, {}, [(3,)] * 3, onnx_file_path=path)
    session, (x, gradient, before) = session_of(path), uniform(3, 3)
    assert [one.name for one in session.get_outputs()] == ["step", "momentum_updated"]
    after = 0.25 * before - 0.5 * gradient
    assert worst_error(run(session, x, gradient, before), [x + after, after]) < 1e-6
    with pytest.raises(mx.MXNetError, match=r"\(node 'step'\).*changes 'momentum' in place"):
        mx.onnx.export_model(net, {"momentum": before}, [(3,)] * 2, onnx_file_path=path)


def test_batch_norm_in_a_loop_is_no_state(path):
    norm = mx.gluon.nn.BatchNorm(in_channels=2)
    norm.initialize()
    net = mx.sym.contrib.foreach(lambda x, _: (norm(x), []), DATA, [])[0]
    mx.onnx.export_model(net, norm.collect_params(), [(4, 3, 2)], onnx_file_path=path)
    assert worst_error(run(session_of(path), x := uniform(4, 3, 2)), [x]) < 1e-4


def test_operator_support():
    assert {"Convolution", "_contrib_MultiBoxDetection", "_foreach"} <= set(mx.onnx.get_operator_support())
    assert "Custom" not in mx.onnx.get_operator_support(21)
    assert mx.onnx.get_operator_support(13) == []


def test_weights_that_do_not_fit_lie_beside_the_model(path, monkeypatch):
    monkeypatch.setattr(writing, "LARGEST_EMBEDDED_BYTES", 2000)
    mx.onnx.export_model(DENSE, WEIGHTS, [(2, 30)], onnx_file_path=path, run_shape_inference=True)
    assert path.with_name("model.onnx.data").stat().st_size == WEIGHTS["fc_weight"].nbytes
    assert_is_dense(path)


def test_a_failure_while_writing_leaves_nothing(path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writing, "LARGEST_EMBEDDED_BYTES", 2000)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(mx.MXNetError, match="No space left"):
        mx.onnx.export_model(DENSE, WEIGHTS, [(2, 30)], onnx_file_path=path)
    assert not list(path.parent.iterdir())


@pytest.mark.slow
def test_a_model_over_2_gb(path):
    table = np.zeros((rows := 2**19 + 2**10, 1024), "float32")
    table[-1] = uniform(1024)
    net = mx.sym.Embedding(DATA, input_dim=rows, output_dim=1024, name="words")
    mx.onnx.export_model(net, {"words_weight": table}, [(2,)], "int32", path)
    assert worst_error(run(session_of(path), np.array([rows - 1, 0], "int32")), [table[[-1, 0]]]) == 0
    path.with_name("model.onnx.data").unlink()
