"""`glueball inspect`, `predict`, `convert`, `explain` and `doctor`."""

import dataclasses
import io
import json
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.numpy

import mxnet as mx
from glueball.cli import main
from glueball.cli.models import conversions

MARKUP = '<img src=x onerror="1">&amp;\x1b[2J'
SHAPE = "--shape data=2,3,8,8"


@pytest.fixture(autouse=True)
def predict(tmp_path, monkeypatch):
    """Saves the checkpoint `net` in the working folder, and gives its prediction as a function."""
    monkeypatch.chdir(tmp_path)
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    x = mx.sym.Activation(mx.sym.BatchNorm(x, name="norm"), "tanh", name=MARKUP)
    symbol = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=3, name="dense"), name="softmax")
    module = mx.mod.Module(symbol)
    module.bind([("data", (2, 3, 8, 8))], [("softmax_label", (2,))], for_training=False)
    mx.random.seed(0)
    module.init_params(mx.init.Normal(0.1))
    arguments, states = module.get_params()
    arguments["norm_gamma"][:] = 3  # which `fix_gamma` ignores
    mx.model.save_checkpoint("net", 7, symbol, arguments, states)
    return lambda data: module.predict(mx.nd.array(data)).asnumpy()


@pytest.fixture
def ask(capsys):
    def run(line, status=0):
        assert main([*line.split(), "--json"]) == status, capsys.readouterr()
        return json.loads(capsys.readouterr().out)

    return run


def test_inspect_a_checkpoint(ask, capsys):
    facts = ask(f"inspect net {SHAPE}")
    assert facts["layers"][0] == {
        "name": "conv",
        "operator": "Convolution",
        "shapes": [[2, 4, 6, 6]],
        "parameters": 112,
    }
    assert (facts["parameters"], facts["bytes"], [x["name"] for x in facts["inputs"]]) == (563, 2252, ["data"])
    assert main(["inspect", "net-0007.params"]) == 0
    text = capsys.readouterr().out
    assert "563 parameters" in text and "\x1b" not in text
    os.unlink("net-0007.params")
    assert ask(f"inspect net {SHAPE}")["parameters"] == 563


def test_names_that_the_output_cannot_encode(monkeypatch):
    mx.sym.exp(mx.sym.var("data"), name="größe").save("wide-symbol.json")
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["inspect", "wide"]) == 0 and rb"gr\xf6\xdfe" in output.buffer.getvalue()


def test_inspect_records(ask):
    writer = mx.recordio.MXRecordIO("set.rec", "w")
    writer.write(mx.recordio.pack_img(mx.recordio.IRHeader(0, 4.0, 9, 0), np.zeros((5, 6, 3), "uint8")))
    for _ in range(3):
        writer.write(b"text")
    writer.close()
    facts = ask("inspect set.rec --records 2")
    assert facts["count"] == 4
    assert [(x["id"], x["label"], x["image"]) for x in facts["records"]] == [(9, 4, [5, 6, 3]), (None, None, None)]


def test_predict_on_images(ask, predict):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), "uint8")
    for name, image in zip("ab", pixels):
        cv2.imwrite(f"{name}.png", image[..., ::-1])
    Path("names").write_text("cat\ndog\nowl\n")
    [output] = ask("predict net --input a.png --input data=b.png --mean 1,20,90 --std 64 --labels names")["outputs"]
    expected = predict(((pixels - [1, 20, 90]) / 64).transpose(0, 3, 1, 2))
    np.testing.assert_allclose(output["values"], expected, rtol=1e-4)
    assert [row[0]["label"] for row in output["top"]] == [["cat", "dog", "owl"][at] for at in expected.argmax(1)]


def test_conversions_keep_the_prediction(ask, predict):
    np.save("x.npy", data := np.random.default_rng(0).normal(size=(2, 3, 8, 8)))
    assert len(ask(f"convert net a.onnx {SHAPE} --free-batch")["checks"]) == 2
    assert ask("convert a.onnx b-0000.params")["written"] == ["b-symbol.json", "b-0000.params"]
    assert "gamma" in ask("convert net c.safetensors")["notes"][0]
    assert (safetensors.numpy.load_file("c.safetensors")["norm_gamma"] == 1).all()
    ask("convert c.safetensors d-0001.params")
    assert sorted(mx.model.load_checkpoint("d", 1)[2]) == ["norm_moving_mean", "norm_moving_var"]
    for model in "net", "a.onnx", "b", "c.safetensors", "d":
        ask(f"predict {model} --input x.npy --output out.npz")
        [result] = np.load("out.npz").values()
        np.testing.assert_allclose(result, predict(data), rtol=1e-4)


def test_a_label_that_is_reshaped_is_no_input(ask):
    label = mx.sym.var("words").reshape((-1,))
    mx.sym.SoftmaxOutput(mx.sym.var("data").reshape((-1, 3)), label, name="head").save("steps-symbol.json")
    np.save("x.npy", np.zeros((2, 4, 3)))
    assert [x["name"] for x in ask("inspect steps")["inputs"]] == ["data"]
    for label_flags in "", "--shape words=2,4":
        assert ask(f"convert steps a.onnx --shape data=2,4,3 {label_flags} --free-batch")["verified"]
    np.testing.assert_allclose(ask("predict steps --input x.npy")["outputs"][0]["values"], np.full((8, 3), 1 / 3))


def test_missing_weights_do_not_become_inputs(ask):
    block = mx.gluon.nn.Dense(2, in_units=3, prefix="dense_")
    block.initialize()
    block(mx.sym.var("data")).save("block-symbol.json")
    block.save_parameters("block-0000.params")
    assert "not of `save_parameters`" in ask("convert block a.onnx --shape 1,3", status=1)["error"]
    mx.nd.save("block-0000.params", {"arg:dense_weight": block.weight.data()})
    assert "no array for dense_bias" in ask("convert block a.onnx --shape 1,3", status=1)["error"]
    assert ask("convert block a.onnx --shape data=1,3 --shape dense_bias=2")["verified"]


def test_the_graph_of_other_epochs_is_kept(ask):
    for epoch in "0001", "0002":
        ask(f"convert net copy-{epoch}.params")
    ask(f"convert net a.onnx {SHAPE}")
    before = Path("copy-symbol.json").read_bytes()
    assert "that of copy-0001.params" in ask("convert a.onnx copy-0002.params", status=1)["error"]
    assert Path("copy-symbol.json").read_bytes() == before


def test_a_batch_that_cannot_be_free_and_outputs_that_show_nothing(ask):
    mx.sym.log(-mx.sym.var("data").reshape((2, 3))).save("rigid-symbol.json")
    assert "without --free-batch" in ask("convert rigid a.onnx --shape 2,3 --free-batch", status=1)["error"]
    assert "shows little" in ask("convert rigid a.onnx --shape 2,3")["notes"][0]


def test_a_wrong_conversion_is_not_written(ask, monkeypatch):
    def careless(model, path, *others):
        arrays = model.arrays | {"dense_bias": np.float32([1, 0, 0])}
        conversions._write_onnx(dataclasses.replace(model, arrays=arrays), path, *others)

    monkeypatch.setitem(conversions.WRITERS, ".onnx", careless)
    Path("a.onnx").write_text("earlier")
    assert not ask(f"convert net a.onnx {SHAPE}", status=3)["verified"]
    assert Path("a.onnx").read_text() == "earlier" and len(os.listdir()) == 3


def test_the_page_is_whole_and_keeps_names_as_text(ask):
    steps = ask(f"explain net {SHAPE} --html plan.html")["steps"]
    assert {"conv", "dense", "softmax"} <= {node["name"] for step in steps for node in step["nodes"]}
    assert all(step["milliseconds"] > 0 for step in steps) and steps[-1]["after"]
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, attrs: tags.append((tag, dict(attrs))), texts.append
    parser.feed(Path("plan.html").read_text())
    assert MARKUP.replace("\x1b", r"\x1b") in "".join(texts)
    assert not any(tag in ("img", "script", "link") or attrs.get("href", "#")[0] != "#" for tag, attrs in tags)


def test_the_page_of_an_unrolled_network_stays_narrow_and_loses_no_edge(ask):
    outputs, _ = mx.rnn.LSTMCell(4).unroll(40, mx.sym.var("data"), merge_outputs=True)
    outputs.save("long-symbol.json")
    steps = ask("explain long --shape 2,40,3 --html plan.html --repeat 1")["steps"]
    rows = Path("plan.html").read_text().split('<div class="step ')[1:]
    assert len(rows) == len(steps) and int(re.search(r'"lanes" style="width:(\d+)px', rows[0])[1]) < 200
    named = [len(re.findall(r'<a href="#step\d+">\d+</a>', row)) for row in rows]
    assert [row.count("<path") + far for row, far in zip(rows, named)] == [len(step["after"]) for step in steps]
    assert 0 < sum(named) <= 40  # only the lines to the final join are too long


def test_data_with_a_learning_rate_is_still_an_input(ask):
    with mx.AttrScope(__lr_mult__="0.2"):
        data = mx.sym.var("data")
    (data * mx.gluon.Parameter("scale", shape=(1, 3)).var()).save("scoped-symbol.json")
    assert [x["name"] for x in ask("inspect scoped")["inputs"]] == ["data"]
    assert ask("explain scoped --shape 1,3")["inputs"][0]["shape"] == [1, 3]


def test_random_outputs_are_compared_by_shape_and_the_others_by_value(ask, monkeypatch):
    mean = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, no_bias=True, name="mean")
    drawn = mx.sym.elemwise_add(mean, mx.sym.random.normal_like(mean), name="drawn")
    mx.model.save_checkpoint("noisy", 0, mx.sym.Group([mean, drawn]), {"mean_weight": mx.nd.ones((3, 2))}, {})
    for line in "noisy a.onnx --shape 2,2 --free-batch", "a.onnx b.params", "noisy c.safetensors --shape 2,2":
        [note] = ask(f"convert {line}")["notes"]
        assert "only their shapes" in note and "," not in note.split(":")[1]

    def careless(model, path, *others):
        arrays = {"mean_weight": np.zeros((3, 2), "float32")}
        conversions._write_onnx(dataclasses.replace(model, arrays=arrays), path, *others)

    monkeypatch.setitem(conversions.WRITERS, ".onnx", careless)
    assert not ask("convert noisy d.onnx --shape 2,2", status=3)["verified"]


def test_a_graph_converts_without_the_back_end_that_partitioned_it(ask):
    symbol = mx.sym.exp(mx.sym.var("data")).optimize_for("onnxruntime", shape_dict={"data": (2, 3)})
    Path("part-symbol.json").write_text(symbol.tojson().replace("onnxruntime", "elsewhere"))
    assert "no backend 'elsewhere'" in ask("explain part --shape 2,3", status=1)["error"]
    assert ask("convert part a.onnx --shape 2,3")["verified"]


def test_an_output_that_depends_on_state_is_not_excused_as_random(ask, monkeypatch):
    mx.sym.sgd_mom_update(*map(mx.sym.var, "wgm"), lr=0.1, momentum=0.9).save("step-symbol.json")
    monkeypatch.setattr(conversions, "_in_onnx_runtime", lambda *_: [np.zeros(2, "float32")])
    assert not ask("convert step a.onnx --shape w=2 --shape g=2 --shape m=2", status=3)["notes"]


def test_arguments_that_do_not_parse_and_the_version(capsys):
    for line, status in ("inspect net --json --shape wide", 2), ("--version", 0):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        assert ended.value.code == status
    error, version = capsys.readouterr().out.splitlines()
    assert "'wide' is not a shape" in json.loads(error)["error"] and version.startswith("glueball ")


def test_the_advice_on_shapes_fits_the_inputs(ask):
    (mx.sym.var("ids", shape=(0, 0)) + mx.sym.var("mask", shape=(4, 0))).save("text-symbol.json")
    assert ask("explain text", status=1)["error"].endswith("--shape ids=N,N --shape mask=4,N")


def test_a_folder_that_cannot_be_written_is_named_by_the_target(ask, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("os.mkdir", refuse)
    assert ask("convert net a.params", status=1)["error"] == "a.params: cannot be written: Permission denied"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inspect nothing", "no such file"),
        ("inspect .", "a model in it, such as ./custom, ./net"),
        ("inspect custom", "copy custom-0000.params away"),
        ("predict net --input scalar.npy --input scalar.npy", "one has no axis"),
        ("inspect junk", "junk"),
        ("inspect junk.rec", "junk.rec"),
        ("inspect net --epoch 2", "its epochs are: 7"),
        ("inspect net --shape data=1,5,8,8", "conv"),
        ("inspect net --dtype real", "dtype 'real'"),
        ("predict net", "give --input"),
        ("predict net --input image=junk", "no input 'image'"),
        ("predict net --input junk", "junk: the image cannot be decoded"),
        ("predict net --input junk.npy", "not a .npy file"),
        ("predict net --input junk.npy --mean 1", "apply to images"),
        ("convert net a.onnx", "--shape data="),
        ("predict net --input large.png", "give a --shape"),
        ("inspect junk.safetensors", "not a list of names"),
        (f"explain net {SHAPE} --device gpu:99", "gpu(99)"),
        ("convert net a.params --tolerance nan", "0 or more"),
        ("convert net a.pt", "must end in"),
        ("convert net away/a.safetensors", "no such folder"),
        ("convert net net-0007.params", "a file of the source"),
        ("convert junk.onnx a.params", "not an ONNX model"),
        (f"explain net {SHAPE} --html away/a.html", "cannot be written"),
    ],
)
def test_errors_name_their_cause_and_leave_no_file(ask, line, cause):
    for suffix in "", ".rec", ".npy", ".onnx":
        Path(f"junk{suffix}").write_text("neither this nor that")
    cv2.imwrite("large.png", np.zeros((9, 12, 3), "uint8"))
    safetensors.numpy.save_file({"x": np.ones(1)}, "junk.safetensors", {"mxnet_auxiliary_states": "{"})
    np.save("scalar.npy", 1.0)
    mx.nd.save("custom-0000.params", {"arg:x": mx.nd.ones(1)})
    Path("custom-symbol.json").write_text(mx.sym.exp(mx.sym.var("x")).tojson().replace('"exp"', '"Unheard"'))
    before = sorted(os.listdir())
    assert cause in ask(line, status=1)["error"]
    assert sorted(os.listdir()) == before


def test_doctor_finds_a_real_mxnet_and_a_bad_cache(ask, tmp_path, monkeypatch):
    assert ask("doctor")["checks"]["cpu"]["status"] == "ok"
    (tmp_path / "mxnet_cu112-1.9.1.dist-info").mkdir()
    (tmp_path / "mxnet_cu112-1.9.1.dist-info/METADATA").write_text("Name: mxnet-cu112\nVersion: 1.9.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GLUEBALL_CACHE", "net-symbol.json/cache")
    checks = ask("doctor", status=1)["checks"]
    assert "pip uninstall mxnet-cu112" in checks["mxnet"]["details"] and checks["cache"]["status"] == "warning"


def test_doctor_accepts_our_own_mxnet_distribution(ask, tmp_path, monkeypatch):
    (tmp_path / "mxnet-1.9.1+glueball.dist-info").mkdir()
    (tmp_path / "mxnet-1.9.1+glueball.dist-info/METADATA").write_text("Name: mxnet\nVersion: 1.9.1+glueball\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert ask("doctor")["checks"]["mxnet"]["status"] == "ok"
